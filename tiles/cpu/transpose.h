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

}  // namespace detail

/// dst[i * dst_stride + j] = src[j * src_stride + i] for i below m and j below n.
template <class M, class N, class T>
void transpose(M m, N n, const T* src, i64 src_stride, T* dst, i64 dst_stride) {
  using W = If<sizeof(T) == 8, i64, If<sizeof(T) == 4, i32, Bits<T>>>;
  using gemm_detail::always_multiple;
  for (i64 i = 0; i < m; i += kLanes) {
    for (i64 j = 0; j < n; j += kLanes) {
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
