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

/// The columns of a chunk of B. With kChunk rows it is 512 KiB, and stays in L2 for every strip.
template <int kPanel>
constexpr i64 kChunkColumns = round_up(256, kPanel);

template <class Acc>
TW_INLINE void fill_zeros(i64 m, i64 n, Acc* c, i64 c_stride) {
  for (i64 r = 0; r < m; ++r) {
    for (i64 j = 0; j < n; j += kLanes) {
      store(c + r * c_stride + j, splat(Acc(0)), lanes_below(n - j));
    }
  }
}

/// Multiplies m x k of `a` by the chunk of B in `job`, into `c`.
///
/// Strips are the outer loop: one is converted once and then stays in L1, while B streams from L2
/// at a third of its bandwidth. The other order would have to pack the whole of A.
template <class N, class M, class K, class Source, class Packed, int kPanel, class Acc>
TW_INLINE void multiply_chunk(M m, i64 columns, K k, const Source& a, Job<Packed, kPanel>& job,
                              Acc* c) {
  constexpr bool kBiased = Dot<Packed>::kBiasesA;
  constexpr int kTallest = kStripRows<Acc, kPanel>;
  // A transposed strip is cheapest to stage as it lies, with the words of a step side by side.
  constexpr int kAStep = Source::kColumnMajor ? round_up(kTallest, kLanes) : 1;
  using Rows = Strips<kTallest, M>;
  alignas(64) Packed buffer[larger(kTallest, kAStep) * kChunk<Packed>];
  for (i64 row = 0; row < m;) {
    const i64 rows = Rows::height(row, m);
    const Source rest = a.from(row, 0);
    if constexpr (Source::kColumnMajor) {
      pack_rows<kAStep, kBiased>(k, rows, rest.transposed(), buffer, 0);
      job.a = {reinterpret_cast<const char*>(buffer), sizeof(Acc)};
    } else {
      job.a = strip_of<kGroupOf<Packed>, kBiased>(rows, k, rest, buffer);
    }
    const i64 ahead = kStripsAhead * rows;
    job.later.data = reinterpret_cast<const char*>(rest.at(row + ahead < m ? ahead : 0, 0));
    job.c = c + row * job.c_stride;
    Rows::with_fixed(rows, [&]<i64 kRows>(Fixed<kRows>) TW_INLINE_LAMBDA {
      for_each_width<kPanel, N>(columns, [&]<class Width>(Width, i64 first, i64 last) {
        micro_kernel<kRows, Width::kVectors, Width::kMasked, kAStep>(job, first, last);
      });
    });
    row += rows;
  }
}

}  // namespace gemm_detail

/// c[m x n] = (clear ? 0 : c) + a[m x k] * b[k x n], where `pack<kGroup, kPanel>` made `b`.
///
/// Touches no other cell of `c`. An extent below 1 means none. Integer sums wrap. `a` is read in
/// place where it can be, and otherwise converted a few rows at a time in under 48 KiB of stack.
/// The `upcoming` tiles are prefetched along the way.
template <int kGroup, int kPanel, class M, class N, class K, class Source, class Packed,
          class PanelStride, class Acc, class RowStride, Same<Upcoming>... Tiles>
void gemm(M m, N n, K k, Source a, const Packed* b, PanelStride panel_stride, Acc* c,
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
  const Upcoming tiles[] = {worth_fetching(upcoming)..., {}};
  alignas(64) Acc excess[Dot<Packed>::kBiasesA ? kColumns : 1];
  Job<Packed, kPanel> job{
      .a = {},
      .b = {},
      .c = c,
      .c_stride = c_stride,
      .clear = clear,
      .excess = excess,
      .later = {nullptr, a.row_stride * kElementBytes},
      .later_bytes_per_turn = a.col_stride * kElementBytes * kGroup * kStepsPerTurn,
      .upcoming = Prefetcher(tiles, sizeof...(Tiles), turns)};
  for_each_chunk<Packed>(k, [&](i64 depth, auto count) TW_INLINE_LAMBDA {
    for (i64 column = 0; column < n; column += kColumns) {
      const i64 columns = smaller(kColumns, n - column);
      job.b = {b + column / kPanel * panel_stride + depth * kPanel, panel_stride,
               divide_up(count, kGroup)};
      if constexpr (Dot<Packed>::kBiasesA) {
        for_each_width<kPanel, N>(columns, [&]<class Width>(Width, i64 first, i64 last) {
          sum_excess<Width::kVectors>(job.b, first, last, excess);
        });
      }
      multiply_chunk<N>(m, columns, count, a.from(0, depth), job, c + column);
    }
    job.clear = false;
  });
}

}  // namespace tw
