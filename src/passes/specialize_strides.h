#pragma once

#include <vector>

#include "tilewright/program.h"

namespace tilewright {

/// What a call knows about the strides of one tensor.
enum class Contiguity : unsigned char {
  dense,  ///< row-major with no gaps
  rows,   ///< the last dimension has stride 1
  none,
};

/// Replaces the run-time strides that `contiguity`, given per Program::tensors(), makes known.
/// The program keeps its symbols, so it takes the same Frame.
Program specialize_strides(Program program, const std::vector<Contiguity>& contiguity);

}  // namespace tilewright
