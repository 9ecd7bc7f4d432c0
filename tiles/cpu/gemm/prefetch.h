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

/// The part of a tile to fetch. Where a gemm prefetches its own strips, only the first ones of a
/// streamed tile need help, and the rest would crowd L2.
TW_INLINE Upcoming worth_fetching(Upcoming tile, bool strips_are_prefetched) {
  if (tile.streamed && strips_are_prefetched) tile.rows = smaller(tile.rows, kStripsAhead * 8);
  return tile.rows > 0 && tile.row_bytes > 0 ? tile : Upcoming{};
}

/// Keeps the compiler from holding fields in registers. Short of them, GCC spills into vector
/// registers, and reading such a spill back waits for every multiplication in the queue.
TW_INLINE void forget_memory() { asm volatile("" ::: "memory"); }

/// Fetches tiles into L2 at an even pace, so that the last turn reaches their end. Fetched all at
/// once, they would fill the queue of cache misses and stall the multiplications.
class Prefetcher {
 public:
  /// Uses up `tiles` as it goes.
  TW_INLINE Prefetcher(Upcoming* tiles, int count, i64 turns) : tile_(tiles), end_(tiles + count) {
    i64 bytes = 0;
#pragma GCC unroll 4
    for (int i = 0; i < count; ++i) bytes += tiles[i].rows * tiles[i].row_bytes;
    pace_ = divide_up(bytes, turns);
  }

  TW_INLINE void take_turn() {
    due_ += pace_;
    while (due_ > 0) {
      if (rows_ == 0) {
        next_band();
        continue;
      }
      i64 line = row_ & -kLineBytes;
      const i64 end = row_ + bytes_;
#pragma GCC unroll 1
      do {
        prefetch_far(reinterpret_cast<const void*>(line));
        line += kLineBytes;
      } while (line < end);
      row_ += stride_;
      rows_ -= 1;
      due_ -= bytes_;
      forget_memory();
    }
  }

 private:
  /// A row is fetched in one go, so wide tiles are cut into bands.
  static constexpr i64 kBandBytes = 16 * kLineBytes;

  TW_INLINE void next_band() {
    if (tile_ == end_) {
      due_ = pace_ = 0;
      return;
    }
    Upcoming& tile = *tile_;
    row_ = reinterpret_cast<i64>(tile.data);
    rows_ = tile.rows;
    bytes_ = smaller(tile.row_bytes, kBandBytes);
    stride_ = tile.stride_bytes;
    tile.data = reinterpret_cast<const void*>(row_ + kBandBytes);
    tile.row_bytes -= kBandBytes;
    if (tile.row_bytes <= 0) ++tile_;
    forget_memory();
  }

  Upcoming* tile_;
  Upcoming* end_;
  /// What is left of a band. The address is an integer because it may lie outside any object.
  i64 row_ = 0, rows_ = 0, bytes_ = 0, stride_ = 0;
  /// In bytes: what each turn adds, and what is still to be fetched now.
  i64 pace_ = 0, due_ = 0;
};

}  // namespace gemm_detail
}  // namespace tw
