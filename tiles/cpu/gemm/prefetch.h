/// Prefetching that is spread thinly through the arithmetic.
#pragma once

#include "matrix.h"

namespace tw {

/// Memory that the next iteration will read.
struct Upcoming {
  const void* data;
  i64 rows;
  i64 row_bytes;
  i64 stride_bytes;
  bool streamed;
};

/// Describes `rows` runs of `row_bytes`, `stride_bytes` apart. They are only prefetched, so they
/// may lie anywhere. `streamed` says that a gemm will read them as its A operand.
TW_INLINE Upcoming upcoming(const void* data, i64 rows, i64 row_bytes, i64 stride_bytes,
                            bool streamed) {
  return {data, rows, row_bytes, stride_bytes, streamed};
}

namespace gemm_detail {

constexpr i64 kLineBytes = 64;

/// A gemm prefetches its own A this many strips ahead: with a short k, one strip takes less time
/// than a miss.
constexpr i64 kStripsAhead = 2;

/// Of a streamed tile, only the first strips need help. The rest would crowd L2.
TW_INLINE Upcoming worth_fetching(Upcoming tile) {
  if (tile.streamed) tile.rows = smaller(tile.rows, kStripsAhead * 8);
  if (tile.rows <= 0 || tile.row_bytes <= 0) return {};
  return tile;
}

/// Fetches tiles into L2 at an even pace, so that the last turn reaches their end. Fetched all at
/// once, they would fill the queue of cache misses and stall the multiplications.
class Prefetcher {
 public:
  TW_INLINE Prefetcher(const Upcoming* tiles, int count, i64 turns)
      : next_tile_(tiles), end_(tiles + count) {
    i64 bytes = 0;
#pragma GCC unroll 4
    for (int i = 0; i < count; ++i) bytes += bytes_spanned(tiles[i]);
    pace_ = divide_up(bytes, turns);
  }

  TW_INLINE void take_turn() {
    i64 due = due_ + pace_;
    while (due > 0) {
      if (line_ >= row_end_ && !begin_row()) {
        due = pace_ = 0;
        break;
      }
      i64 line = line_;
      const i64 end = smaller(row_end_, line + kRunBytes);
      due -= end - line;
#pragma GCC unroll 1
      for (; line < end; line += kLineBytes) prefetch_far(reinterpret_cast<const void*>(line));
      line_ = line;
    }
    due_ = due;
  }

 private:
  /// Lines go out in runs, which share the cost of the bookkeeping.
  static constexpr i64 kRunBytes = 8 * kLineBytes;

  static TW_INLINE i64 bytes_spanned(const Upcoming& tile) {
    const bool aligned = (reinterpret_cast<i64>(tile.data) | tile.stride_bytes) % kLineBytes == 0;
    return tile.rows * (tile.row_bytes + (aligned ? 0 : kLineBytes));
  }

  /// Returns false if every row has been fetched.
  TW_INLINE bool begin_row() {
    i64 row = row_ + tile_->stride_bytes;
    if (--rows_left_ <= 0) {
      if (next_tile_ == end_) return false;
      tile_ = next_tile_++;
      rows_left_ = tile_->rows;
      row = reinterpret_cast<i64>(tile_->data);
    }
    row_ = row;
    line_ = row & -kLineBytes;
    row_end_ = row + tile_->row_bytes;
    return true;
  }

  const Upcoming* next_tile_;
  const Upcoming* end_;
  const Upcoming* tile_ = next_tile_;
  i64 rows_left_ = 0;
  /// In bytes: what each turn adds, and what is still to be fetched now.
  i64 pace_ = 0, due_ = 0;
  /// Addresses are integers because they may lie outside any object.
  i64 row_ = 0, line_ = 0, row_end_ = 0;
};

}  // namespace gemm_detail
}  // namespace tw
