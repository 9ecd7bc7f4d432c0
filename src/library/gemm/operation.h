#pragma once

#include "passes/passes.h"
#include "tilewright/gemm.h"

namespace tilewright::gemm {

DType sum_type(const Operation& operation);

/// Whether its elements are found by strides alone.
inline bool is_strided(Order order) { return order == Order::row || order == Order::column; }

inline bool repacks_a(Strategy strategy) {
  return strategy == Strategy::repack_a || strategy == Strategy::repack_ab;
}
inline bool repacks_b(Strategy strategy) {
  return strategy == Strategy::repack_b || strategy == Strategy::repack_ab;
}
inline bool has_few_rows(Strategy strategy) {
  return strategy == Strategy::small_m || strategy == Strategy::split_k;
}

/// How the CPU at hand multiplies matrices of this dtype.
PackedFormat cpu_format(DType dtype);

/// On a CPU, a tile with fewer columns than this has a program of its own.
inline constexpr std::int64_t kNarrow = 64;
/// A CPU cuts the rows into multiples of its micro-kernels' height.
inline constexpr std::int64_t kRowUnit = 6;

/// The least multiple of `unit` that cuts `extent` into as few tiles as `most` does.
template <class Size>
Size even_tile(const Size& extent, const Size& most, std::int64_t unit) {
  using std::max;
  const auto divide_up = [](const Size& a, const Size& b) {
    if constexpr (std::is_same_v<Size, Expr>) {
      return ceildiv(a, b);
    } else {
      return (a + b - 1) / b;
    }
  };
  const Size tiles = max(divide_up(extent, max(most, Size{1})), Size{1});
  return max(divide_up(extent, tiles * unit), Size{1}) * unit;
}

}  // namespace tilewright::gemm
