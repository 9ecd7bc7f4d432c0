#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tilewright/tensor.h"

namespace tilewright::tune {

/// An element matches within atol + rtol * |expected|; an integer within atol. NaN matches NaN.
struct Tolerance {
  double rtol = 1e-2;
  double atol = 1e-2;
  /// The share of the elements that may miss, each by up to `max_miss` times what is allowed.
  /// Rounding gives a few narrow misses, while a wrong tail gives a few wide ones.
  double max_mismatched_ratio = 0.01;
  double max_miss = 4;
};

struct Comparison {
  /// What is wrong and where; empty if they agree.
  std::string problem;
  /// The row-major places that hold zero where the expected value does not round to it.
  std::vector<std::int64_t> zeros;
};

/// The dtypes may differ, and the shapes by extents of 1.
Comparison compare(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance = {});

/// A row-major copy.
Tensor copy_of(const TensorView& view);

/// The indices of a row-major place, as "[3, 4]".
std::string format_place(const TensorView& view, std::int64_t place);

}  // namespace tilewright::tune
