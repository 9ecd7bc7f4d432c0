#pragma once

#include "passes/passes.h"
#include "tilewright/gemm.h"

namespace tilewright::gemm {

DType sum_type(const Operation& operation);

/// Whether the output is just the sums, converted.
inline bool is_bare(const Operation& operation) {
  return !operation.bias && !operation.scale && !operation.token_scale &&
         operation.activation == Activation::none;
}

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

/// Whether, if one step is enough, a CPU lets the sums go straight to the output while it computes
/// the next. With few rows it visits them too often for that.
inline bool may_write_directly(const Operation& operation, const Schedule& schedule) {
  return is_bare(operation) && operation.out == sum_type(operation) &&
         operation.form != Form::grouped_rows && !has_few_rows(schedule.strategy);
}

/// How the CPU at hand multiplies matrices of this dtype.
PackedFormat cpu_format(DType dtype);

/// A CPU cuts the output into multiples of these, which suit its micro-kernels. A narrower tile has
/// a program of its own.
inline constexpr std::int64_t kRowUnit = 6;
inline constexpr std::int64_t kColumnUnit = 64;

/// The least multiple of `unit` that cuts `extent` into as few tiles as `most` does.
inline std::int64_t even_tile(std::int64_t extent, std::int64_t most, std::int64_t unit) {
  if (extent <= 0 || most <= 0) return unit;
  const std::int64_t tiles = (extent - 1) / most + 1;
  return ((extent - 1) / (tiles * unit) + 1) * unit;
}

}  // namespace tilewright::gemm
