#pragma once

#include <utility>
#include <vector>

#include "tilewright/program.h"

namespace tilewright {

/// The pairs (read, written) of indices into Program::tensors() such that each cell of the first
/// is read only just before the same cell of the second is written. Takes a vectorised program.
std::vector<std::pair<int, int>> in_place_pairs(const Program& program);

}  // namespace tilewright
