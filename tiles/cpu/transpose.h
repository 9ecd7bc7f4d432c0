/// A copy that swaps rows and columns.
#pragma once

#include "gemm/transpose.h"

namespace tw {
namespace detail {

/// `rows` and `columns` count those of dst. A `Fixed` count of kLanes needs no masks.
template <class W, class Count>
TW_INLINE void transpose_block(Count rows, Count columns, const W* src, i64 src_stride, W* dst,
                               i64 dst_stride) {
  constexpr bool kFull = !Same<Count, i64>;
  Vec<W> lines[kLanes];
#pragma GCC unroll 16
  for (int j = 0; j < kLanes; ++j) {
    const W* line = src + j * src_stride;
    lines[j] = kFull ? load(line) : load(line, lanes_below(j < columns ? i64(rows) : 0));
  }
  gemm_detail::transpose_square(lines);
#pragma GCC unroll 16
  for (int i = 0; i < kLanes; ++i) {
    if constexpr (kFull) {
      store(dst + i * dst_stride, lines[i]);
    } else if (i < rows) {
      store(dst + i * dst_stride, lines[i], lanes_below(columns));
    }
  }
}

/// A square of narrow elements whose rows fill a register, moved as words.
template <class W>
TW_OUT_OF_LINE void transpose_words(const W* src, i64 src_stride, W* dst, i64 dst_stride) {
  constexpr int kGroup = 4 / sizeof(W);
  isa::I32 words[kLanes][kGroup];
  for (int i = 0; i < kLanes; ++i)
    gemm_detail::interleave(src + i * kGroup * src_stride, src_stride, words[i]);
  for (int part = 0; part < kGroup; ++part, dst += kLanes * dst_stride) {
    Vec<i32> lines[kLanes];
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) lines[i] = {words[i][part]};
    gemm_detail::transpose_square(lines);
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) write_unaligned(dst + i * dst_stride, lines[i].r);
  }
}

}  // namespace detail

/// dst[i * dst_stride + j] = src[j * src_stride + i] for i below m and j below n.
template <class M, class N, class T>
void transpose(M m, N n, const T* src, i64 src_stride, T* dst, i64 dst_stride) {
  using W = If<sizeof(T) == 8, i64, If<sizeof(T) == 4, i32, Bits<T>>>;
  using gemm_detail::always_multiple;
  constexpr i64 kSide = 4 * kLanes / sizeof(W);
  constexpr bool kNarrow = sizeof(W) < 4;
  const i64 whole_m = kNarrow ? m / kSide * kSide : 0, whole_n = kNarrow ? n / kSide * kSide : 0;
  if constexpr (kNarrow) {
    for (i64 j = 0; j < whole_n; j += kSide) {
      for (i64 i = 0; i < whole_m; i += kSide) {
        detail::transpose_words(reinterpret_cast<const W*>(src + j * src_stride + i), src_stride,
                                reinterpret_cast<W*>(dst + i * dst_stride + j), dst_stride);
      }
    }
  }
  for (i64 i = 0; i < m; i += kLanes) {
    for (i64 j = i < whole_m ? whole_n : 0; j < n; j += kLanes) {
      const auto* from = reinterpret_cast<const W*>(src + j * src_stride + i);
      auto* to = reinterpret_cast<W*>(dst + i * dst_stride + j);
      if (i + kLanes <= m && j + kLanes <= n) {
        detail::transpose_block(Fixed<kLanes>(), Fixed<kLanes>(), from, src_stride, to, dst_stride);
      } else if constexpr (!always_multiple<M>(kLanes) || !always_multiple<N>(kLanes)) {
        detail::transpose_block(m - i, n - j, from, src_stride, to, dst_stride);
      }
    }
  }
}

}  // namespace tw
