#pragma once

#include <cstdint>

#include "tilewright/expr.h"

namespace tilewright::cuda {

inline constexpr int kWarpSize = 32;
/// The side of the square of sums that a warp multiplies at a time.
inline constexpr int kPiece = 16;

/// Some bits of a thread's number: it has `count` values, and they lie `stride` threads apart.
struct ThreadField {
  int count = 1;
  int stride = 1;

  [[nodiscard]] int bits() const { return (count - 1) * stride; }
  friend bool operator==(const ThreadField& a, const ThreadField& b) {
    return a.bits() == b.bits();
  }
};

/// How the indices of a loop, or of one dimension of a tile, are dealt out to threads.
///
/// From the least significant, the digits of an index are: its place in a run, the `low` field of
/// its thread, a repeat, the `high` field, and a round. A thread's indices, in order, are its
/// slots. Threads that differ only in bits which no enclosing loop uses are replicas of each other.
struct Spread {
  int run = 1;
  ThreadField low;
  int repeats = 1;
  ThreadField high;

  [[nodiscard]] int bits() const { return low.bits() | high.bits(); }
  /// The indices of one round.
  [[nodiscard]] std::int64_t period() const { return run * low.count * repeats * high.count; }
  /// How many runs each thread has, and how many slots, where some may lie past the end.
  [[nodiscard]] Expr runs(const Expr& extent) const { return ceildiv(extent, period()) * repeats; }
  [[nodiscard]] std::int64_t slots(std::int64_t extent) const;
  /// The first index of one of a thread's runs.
  [[nodiscard]] Expr start(const Expr& thread, const Expr& number) const;

  friend bool operator==(const Spread&, const Spread&) = default;
};

/// How the warps share a product; tiles/cuda/gemm.h has a type of the same name and meaning.
struct Warps {
  int rows = 1;
  int columns = 1;
  int run = 2;

  [[nodiscard]] Spread down() const;
  [[nodiscard]] Spread across() const;
};

}  // namespace tilewright::cuda
