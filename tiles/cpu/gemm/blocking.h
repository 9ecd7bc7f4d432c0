/// How a product is cut into the blocks that micro-kernels compute.
///
/// Each shape of block is one more micro-kernel to compile. Fixed extents get the shapes that fit
/// them exactly, at most four; run-time extents share twelve.
#pragma once

#include "matrix.h"

namespace tw::gemm_detail {

#if defined(TW_AVX512) || defined(__aarch64__)
constexpr int kRegisters = 32;
#else
constexpr int kRegisters = 16;
#endif

/// The rows of a strip. Registers hold their sums, a row of B, a word of A and one product. Past 8
/// rows, addresses run out of registers, and rows 4 KiB apart out of ways in the L1 cache.
template <class Acc, int kPanel>
constexpr int kStripRows = smaller(8, (kRegisters - 2) / (kPanel * sizeof(Acc) / (4 * kLanes)) - 1);

/// The most rows of the small operand, in the forms that pack nothing.
constexpr i64 kFewRows = 64;

/// The columns of a chunk of B. With kChunk rows it is 512 KiB, and stays in L2 for every strip.
template <int kPanel>
constexpr i64 kChunkColumns = round_up(256, kPanel);

/// Cuts a run-time number of rows into strips of kTallest, and the rest into 4, 2 and 1.
template <int kTallest, class M>
struct Strips {
  static i64 count(i64 m) {
    const i64 rest = m % kTallest;
    return m / kTallest + rest / 4 + rest % 4 / 2 + rest % 2;
  }

  static i64 height(i64 row, i64 m) {
    const i64 left = m - row;
    return left >= kTallest ? kTallest : left >= 4 ? 4 : smaller(left, 2);
  }

  /// Calls `use` with a height as a Fixed.
  template <class Use>
  static TW_INLINE void with_fixed(i64 rows, Use use) {
    if (rows == kTallest) return use(Fixed<kTallest>{});
    if (rows == 4) return use(Fixed<smaller(4, kTallest)>{});
    if (rows == 2) return use(Fixed<smaller(2, kTallest)>{});
    use(Fixed<1>{});
  }
};

/// Cuts kM rows into strips that differ by one row at most. A short last strip would have too few
/// sums to hide the latency of the multiplications.
template <int kTallest, i64 kM>
struct Strips<kTallest, Fixed<kM>> {
  static constexpr i64 kRows = larger(kM, 1);
  static constexpr i64 kCount = divide_up(kRows, kTallest);
  static constexpr i64 kTall = divide_up(kRows, kCount), kShort = kRows / kCount;

  static i64 count(i64 /*m*/) { return kCount; }
  static i64 height(i64 row, i64 /*m*/) { return row < kRows % kCount * kTall ? kTall : kShort; }

  template <class Use>
  static TW_INLINE void with_fixed(i64 rows, Use use) {
    if (rows == kTall) return use(Fixed<kTall>{});
    use(Fixed<kShort>{});
  }
};

/// If kMasked, the last vector may be partial.
template <int kWidth, bool kPartial>
struct BlockWidth {
  static constexpr int kVectors = kWidth;
  static constexpr bool kMasked = kPartial;
};

/// Calls `use(BlockWidth, column)` for each whole panel among `columns`, and then for the rest.
/// `columns` is a multiple of kPanel, or leaves the same remainder as an N.
template <int kPanel, class N, class Use>
TW_INLINE void for_each_block(i64 columns, Use use) {
  i64 column = 0;
  if constexpr (!kIsFixed<N> || N{} >= kPanel) {
    for (; column + kPanel <= columns; column += kPanel) {
      use(BlockWidth<kPanel / kLanes, false>{}, column);
    }
  }
  if constexpr (!kIsFixed<N>) {
    if constexpr (kPanel > 2 * kLanes) {
      for (; column + kLanes < columns; column += 2 * kLanes) use(BlockWidth<2, true>{}, column);
    }
    for (; column < columns; column += kLanes) use(BlockWidth<1, true>{}, column);
  } else if constexpr (constexpr i64 kRest = N{} % kPanel; kRest > 0) {
    if (column < columns) use(BlockWidth<divide_up(kRest, kLanes), kRest % kLanes != 0>{}, column);
  }
}

}  // namespace tw::gemm_detail
