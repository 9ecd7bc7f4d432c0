#pragma once

#include <vector>

#include "support/testing.h"

namespace tilewright::test {

/// How to make one argument.
struct Recipe {
  DType dtype = float32;
  Shape shape;
  /// Whether its elements must be whole numbers from -4 to 4.
  bool small = false;
  bool written = false;
  /// Set for a scalar.
  std::optional<Argument> scalar;
};

/// A program whose results depend neither on the order of its blocks nor on that of its sums, so
/// that all targets must agree exactly. A few index out of range on purpose.
struct RandomProgram {
  Program program;
  std::vector<Recipe> arguments;
};

RandomProgram random_program(unsigned seed);

}  // namespace tilewright::test
