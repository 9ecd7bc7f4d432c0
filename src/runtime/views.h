#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "tilewright/tensor.h"

namespace tilewright {

inline std::span<const std::int64_t> shape_of(const TensorView& view) {
  return {view.shape.data(), static_cast<std::size_t>(view.rank)};
}

/// As a tuple: "(3, 4)".
std::string format_shape(std::span<const std::int64_t> shape);

/// The addresses from a view's first byte up to just after its last. All zero if it is empty.
struct Span {
  std::intptr_t begin;
  std::intptr_t end;

  [[nodiscard]] bool meets(const Span& other) const {
    return begin < other.end && other.begin < end;
  }
};

Span span_of(const TensorView& view);

/// Whether both put every element at the same address.
bool identical(const TensorView& a, const TensorView& b);

/// Whether they share a byte, and whether two elements of one view do. Both are exact, unless the
/// strides are so irregular that a bounded search cannot tell; the answer is then true.
bool overlaps(const TensorView& a, const TensorView& b);
bool overlaps_itself(const TensorView& view);

/// Between views of the same shape and dtype, at any alignment.
void copy_elements(const TensorView& from, const TensorView& to);

}  // namespace tilewright
