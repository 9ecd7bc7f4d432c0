/// Matrix products of tiles: `pack` lays out B, and `gemm` multiplies by it.
/// Where A has few rows, `gemm_few_rows` and `gemm_dots` read B where it lies instead.
///
/// | Packed             | kGroup | Acc    | Needs                     |
/// |--------------------|--------|--------|---------------------------|
/// | f32, f64, i32, i64 | 1      | Packed |                           |
/// | bf16               | 2      | f32    | AVX-512 BF16              |
/// | i16                | 2      | i32    | x86                       |
/// | i8                 | 4      | i32    | AVX-512 VNNI, or NEON dot |
#pragma once

#include "gemm/blocking.h"
#include "gemm/dots.h"
#include "gemm/few_rows.h"
#include "gemm/matrix.h"
#include "gemm/micro_kernel.h"
#include "gemm/pack.h"
#include "gemm/pairs.h"
#include "gemm/prefetch.h"

namespace tw {
namespace gemm_detail {

/// A chunk of a packed B of N columns in all.
template <class Packed, int kPanel, class N, class K>
struct Chunk {
  Panels<Packed, kGroupOf<Packed>, kPanel> panels;
  K k;
  i64 columns;

  TW_INLINE PanelReader<Packed, Packed, kPanel> column(i64 j) const {
    return {panels.from(0, j).data};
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
  constexpr bool kBiased = Dot<Packed>::kIsBiased;
  alignas(64) i32 excess[kBiased ? kChunkColumns<kPanel> : 1];
  if constexpr (kBiased) {
    for_each_block<kPanel, N>(b.columns, [&]<class Width>(Width, i64 j) TW_INLINE_LAMBDA {
      sum_columns_excess<Packed, Width::kVectors>(b.column(j), b.k, excess + j);
    });
  }
  constexpr int kTallest = kStripRows<Acc, kPanel>;
  using Rows = Strips<kTallest, M>;
  alignas(64) Packed staged[kTallest * kChunk<Packed>];
  for (i64 row = 0; row < m;) {
    const i64 rows = Rows::height(row, m);
    // Whatever follows a row of integers may fill up its last word, since it meets zeros in B.
    const bool is_followed =
        kBiased && row + rows < m && a.row_stride >= kGroupOf<Packed> && a.holds(m, b.k);
    const Strip strip = is_followed ? strip_of<1>(rows, b.k, a.from(row, 0), staged)
                                    : strip_of<kGroupOf<Packed>>(rows, b.k, a.from(row, 0), staged);
    const i64 ahead = row + kStripsAhead * rows;
    if (Source::kRowMajor && ahead < m) {
      constexpr i64 kBytes = sizeof(typename Source::Element);
      job.fetcher.follow(a.at(ahead, 0), a.row_stride * kBytes,
                         kStepsPerTurn * kGroupOf<Packed> * kBytes);
    }
    Rows::with_fixed(rows, [&]<i64 kRows>(Fixed<kRows>) TW_INLINE_LAMBDA {
      for_each_block<kPanel, N>(b.columns, [&]<class Width>(Width, i64 j) TW_INLINE_LAMBDA {
        job.c = c + row * c_stride + j;
        if constexpr (Width::kMasked) job.columns = b.columns - j;
        if constexpr (kBiased) job.excess = excess + j;
        micro_kernel<Packed, kRows, Width>(job, strip, b.column(j), b.k, c_stride);
        job.fetcher.follow(nullptr, 0, 0);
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
/// 24 KiB of stack; that is slow unless its columns are adjacent. The `upcoming` tiles are
/// prefetched along the way.
template <int kGroup, int kPanel, class M, class N, class K, class Source, class Packed,
          class PanelStride, class Acc, class RowStride, Same<Upcoming>... Tiles>
TW_OUT_OF_LINE void gemm(M m, N n, K k, Source a, const Packed* b, PanelStride panel_stride, Acc* c,
                         RowStride c_stride, bool clear, Tiles... upcoming) {
  using namespace gemm_detail;
  static_assert(kGroup == kGroupOf<Packed> && kPanel % kLanes == 0);
  static_assert(Same<Acc, typename Dot<Packed>::Acc>);
  if (is_trivial(m, n, k, c, c_stride, clear)) return;
  constexpr i64 kColumns = kChunkColumns<kPanel>;
  const i64 turns = divide_up(m, kStripRows<Acc, kPanel>) * divide_up(n, kPanel) *
                    divide_up(k, kGroup * kStepsPerTurn);
  Upcoming tiles[] = {worth_fetching(upcoming, Source::kRowMajor)..., {}};
  Job<Acc> job{.clear = clear, .fetcher = Prefetcher(tiles, sizeof...(Tiles), turns)};
  for_each_chunk<Packed>(k, [&]<class Count>(i64 depth, Count count) TW_INLINE_LAMBDA {
    for (i64 j = 0; j < n; j += kColumns) {
      const Chunk<Packed, kPanel, N, Count> chunk{
          panels<kGroup, kPanel>(b, panel_stride).from(depth, j), count, smaller(kColumns, n - j)};
      multiply_chunk(m, a.from(0, depth), chunk, c + j, c_stride, job);
    }
    job.clear = false;
  });
}

/// The same for a `b` that another has laid out.
template <class M, class N, class K, class Source, class Packed, int kGroup, int kPanel, class Acc,
          class RowStride, Same<Upcoming>... Tiles>
TW_INLINE void gemm(M m, N n, K k, Source a, Panels<Packed, kGroup, kPanel> b, Acc* c,
                    RowStride c_stride, bool clear, Tiles... upcoming) {
  using namespace gemm_detail;
  if constexpr (kGroup == 1 || always_multiple<K>(kGroup)) {
    gemm<kGroup, kPanel>(m, n, k, a, b.data, b.panel_stride, c, c_stride, clear, upcoming...);
  } else {
    const i64 rest = larger(k, 0) % kGroup;
    gemm<kGroup, kPanel>(m, i64{n}, k - rest, a, b.data, b.panel_stride, c, c_stride, clear,
                         upcoming...);
    // What follows row k in its word must not meet A's padding.
    for (i64 j = 0; rest > 0 && j < n; j += kPanel) {
      alignas(64) Packed last[kGroup * kPanel];
      const i64 width = smaller(kPanel, n - j);
      pack<kGroup, kPanel>(rest, width, b.from(k - rest, j), last, 0);
      gemm<kGroup, kPanel>(m, width, rest, a.from(0, k - rest), static_cast<const Packed*>(last),
                           i64{0}, c + j, c_stride, false, Tiles{}...);
    }
  }
}

}  // namespace tw
