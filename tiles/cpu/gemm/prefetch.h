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

/// A step multiplies one word of each row of A. Prefetches are planned once in this many steps, in
/// which a row advances by a cache line.
constexpr i64 kStepsPerTurn = 16;

/// Hides a run-time step from the optimizer, which would work out the address of every vector of
/// a block ahead of time, and spill them.
template <class T, class Stride>
TW_INLINE T* next_row(T* row, Stride stride) {
  row += stride;
  if constexpr (!kIsFixed<Stride>) asm volatile("" : "+r"(row));
  return row;
}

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

/// What the steps of one turn prefetch: kWays addresses `gap` bytes apart, which move on by `pace`.
template <int kWays>
struct Trickle {
  const char* at;
  i64 gap, pace;

  TW_INLINE void step() {
#pragma GCC unroll 4
    for (int i = 0; i < kWays; ++i) prefetch(at + i * gap);
    at += pace;
  }
};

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

  /// Adds a strip of A for the next micro-kernel to fetch into L1, or none if null.
  TW_INLINE void follow(const void* strip, i64 row_bytes, i64 turn_bytes) {
    strip_ = static_cast<const char*>(strip);
    strip_stride_ = row_bytes;
    strip_pace_ = turn_bytes;
  }

  template <int kRows>
  TW_INLINE Trickle<0> take_turn(i64 /*steps*/) {
    if (const char* row = strip_) {
      strip_ += strip_pace_;
#pragma GCC unroll 8
      for (int r = 0; r < kRows; ++r, row = next_row(row, strip_stride_)) prefetch(row);
    }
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
        const auto* address = reinterpret_cast<const void*>(line);
        near_ ? prefetch(address) : prefetch_far(address);
        line += kLineBytes;
      } while (line < end);
      row_ += stride_;
      rows_ -= 1;
      due_ -= bytes_;
      forget_memory();
    }
    return {};
  }

 private:
  /// A row is fetched in one go, so wide tiles are cut into bands.
  static constexpr i64 kBandBytes = 16 * kLineBytes;
  /// A tile that is this small may go on to L1.
  static constexpr i64 kNearBytes = 32 << 10;

  TW_INLINE void next_band() {
    if (tile_ == end_) {
      due_ = pace_ = 0;
      return;
    }
    Upcoming& tile = *tile_;
    row_ = reinterpret_cast<i64>(tile.data);
    rows_ = tile.rows;
    near_ = tile.rows * tile.row_bytes <= kNearBytes;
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
  bool near_ = false;
  const char* strip_ = nullptr;
  i64 strip_stride_ = 0, strip_pace_ = 0;
};

/// Where B comes from memory as fast as it is multiplied, even a turn's worth of prefetches at once
/// stalls the core. This hands out a few for each step instead.
template <int kWays>
class SteadyPrefetcher {
 public:
  /// Plans to cover that many rows in that many steps: in the order of memory if they are adjacent,
  /// which is the faster, and otherwise kWays at a time.
  TW_INLINE void plan(i64 rows, i64 row_bytes, i64 stride, i64 steps) {
    const auto per_step = [](i64 bytes, i64 count) {
      return smaller(divide_up(bytes, larger(count, 1)), kLineBytes);
    };
    if (row_bytes <= stride && stride <= row_bytes + kLineBytes) {
      next_.gap = per_step(rows * stride, steps * kWays);
      next_.pace = next_.gap * kWays;
      turns_ = kHighest<i64>;
    } else {
      turns_ = larger(steps / kStepsPerTurn / divide_up(rows, kWays), 1);
      next_.gap = stride;
      next_.pace = per_step(row_bytes, turns_ * kStepsPerTurn);
    }
  }

  /// Starts on the plan, with the first row at `data`.
  TW_INLINE void aim(const void* data) {
    next_.at = first_ = static_cast<const char*>(data);
    left_ = turns_;
  }

  template <int kRows>
  TW_INLINE Trickle<kWays> take_turn(i64 steps) {
    if (left_-- == 0) {
      left_ = turns_ - 1;
      next_.at = first_ += kWays * next_.gap;
    }
    const Trickle<kWays> turn = next_;
    next_.at += steps * next_.pace;
    return turn;
  }

 private:
  Trickle<kWays> next_;
  /// The start of the present rows, the turns that they get, and how many of those are left.
  const char* first_;
  i64 turns_, left_;
};

}  // namespace gemm_detail
}  // namespace tw
