/// Matrix products of tiles: `pack` lays out B, and `gemm` multiplies by it.
///
/// | Packed             | kGroup | Acc    | Needs                     |
/// |--------------------|--------|--------|---------------------------|
/// | f32, f64, i32, i64 | 1      | Packed |                           |
/// | bf16               | 2      | f32    | AVX-512 BF16              |
/// | i16                | 2      | i32    | x86                       |
/// | i8                 | 4      | i32    | AVX-512 VNNI, or NEON dot |
#pragma once

#include "gemm/blocking.h"
#include "gemm/matrix.h"
#include "gemm/micro_kernel.h"
#include "gemm/pack.h"
#include "gemm/prefetch.h"

namespace tw {
namespace gemm_detail {

template <class Acc>
TW_INLINE void fill_zeros(i64 m, i64 n, Acc* c, i64 c_stride) {
  for (i64 r = 0; r < m; ++r) {
    for (i64 j = 0; j < n; j += kLanes) {
      store(c + r * c_stride + j, splat(Acc(0)), lanes_below(n - j));
    }
  }
}

/// A chunk of a packed B of N columns in all.
template <class Packed, int kPanel, class N, class K>
struct Chunk {
  using Acc = typename Dot<Packed>::Acc;

  const Packed* data;
  i64 panel_stride;
  K k;
  i64 columns;

  TW_INLINE const Acc* column(u64 j) const {
    return reinterpret_cast<const Acc*>(data + i64(j / kPanel) * panel_stride) + j % kPanel;
  }
};

/// Multiplies m rows of `a` by `b`, into `c`.
///
/// Strips are the outer loop: each is converted once and then stays in L1, while B streams from L2
/// at a third of its bandwidth. The other order would have to pack the whole of A.
template <class M, class Source, class Packed, int kPanel, class N, class K, class Acc,
          class CStride>
TW_INLINE void multiply_chunk(M m, const Source& a, const Chunk<Packed, kPanel, N, K>& b, Acc* c,
                              CStride c_stride, Job<Acc>& job) {
  constexpr bool kBiased = Dot<Packed>::kBiasesA;
  alignas(64) i32 excess[kBiased ? kChunkColumns<kPanel> : 1];
  if constexpr (kBiased) {
    for_each_block<kPanel, N>(b.columns, [&]<class Width>(Width, i64 j) TW_INLINE_LAMBDA {
      sum_excess<Packed, Width::kVectors, kPanel>(b.column(j), b.k, excess + j);
    });
  }
  constexpr int kTallest = kStripRows<Acc, kPanel>;
  using Rows = Strips<kTallest, M>;
  using Reader = StripReader<Packed, kTallest, Source::kColumnMajor>;
  Reader reader;
  for (i64 row = 0; row < m;) {
    const i64 rows = Rows::height(row, m);
    const Strip strip = reader.read(a, m, b.k, row, rows);
    const i64 ahead = row + kStripsAhead * rows;
    if (Source::kRowMajor && ahead < m) job.later = reinterpret_cast<const char*>(a.at(ahead, 0));
    Rows::with_fixed(rows, [&]<i64 kRows>(Fixed<kRows>) TW_INLINE_LAMBDA {
      for_each_block<kPanel, N>(b.columns, [&]<class Width>(Width, i64 j) TW_INLINE_LAMBDA {
        job.c = c + row * c_stride + j;
        if constexpr (Width::kMasked) job.columns = b.columns - j;
        if constexpr (kBiased) job.excess = excess + j;
        micro_kernel<Packed, kRows, Width, kPanel, Reader::kStep>(job, strip, b.column(j), b.k,
                                                                  c_stride);
        job.later = nullptr;
      });
    });
    row += rows;
  }
}

}  // namespace gemm_detail

/// c[m x n] = (clear ? 0 : c) + a[m x k] * b[k x n], where `pack<kGroup, kPanel>` made `b`.
///
/// Touches no other cell of `c`, which must not overlap an operand. An extent below 1 means none.
/// Integer sums wrap. If k is no multiple of kGroup, `b` must have been packed with the same k.
/// `a` is read in place where it can be, and otherwise converted a few rows at a time in under
/// 48 KiB of stack. The `upcoming` tiles are prefetched along the way.
template <int kGroup, int kPanel, class M, class N, class K, class Source, class Packed,
          class PanelStride, class Acc, class RowStride, Same<Upcoming>... Tiles>
TW_OUT_OF_LINE void gemm(M m, N n, K k, Source a, const Packed* b, PanelStride panel_stride, Acc* c,
                         RowStride c_stride, bool clear, Tiles... upcoming) {
  using namespace gemm_detail;
  static_assert(kGroup == kGroupOf<Packed> && kPanel % kLanes == 0);
  static_assert(Same<Acc, typename Dot<Packed>::Acc>);
  if (m <= 0 || n <= 0) return;
  if (k <= 0) {
    if (clear) fill_zeros(m, n, c, c_stride);
    return;
  }
  constexpr i64 kColumns = kChunkColumns<kPanel>;
  constexpr i64 kElementBytes = sizeof(typename Source::Element);
  const i64 turns = divide_up(m, kStripRows<Acc, kPanel>) * divide_up(n, kPanel) *
                    divide_up(k, kGroup * kStepsPerTurn);
  Upcoming tiles[] = {worth_fetching(upcoming, Source::kRowMajor)..., {}};
  Job<Acc> job{.clear = clear,
               .row_bytes = a.row_stride * kElementBytes,
               .turn_bytes = kStepsPerTurn * kGroup * kElementBytes,
               .upcoming = Prefetcher(tiles, sizeof...(Tiles), turns)};
  for_each_chunk<Packed>(k, [&]<class Count>(i64 depth, Count count) TW_INLINE_LAMBDA {
    for (i64 j = 0; j < n; j += kColumns) {
      const Chunk<Packed, kPanel, N, Count> chunk{b + j / kPanel * panel_stride + depth * kPanel,
                                                  panel_stride, count, smaller(kColumns, n - j)};
      multiply_chunk(m, a.from(0, depth), chunk, c + j, c_stride, job);
    }
    job.clear = false;
  });
}

}  // namespace tw
