/// Float products whose columns would leave half a vector idle, as 24 do of 32 lanes.
///
/// B is one panel with its rows interleaved in pairs. A vector then holds half as many columns,
/// each twice, and meets two elements of A at once.
#pragma once

#include "blocking.h"
#include "micro_kernel.h"

namespace tw {
namespace gemm_detail {

template <int kFirst>
struct EverySecond {
  static constexpr int source(int i) { return 2 * i + kFirst; }
};

template <int kRows, int kVectors, class T>
TW_OUT_OF_LINE void pair_kernel(Job<f32>& job, Strip a, const T* b, i64 k, i64 c_stride) {
#define TW_EACH_SUM                                       \
  _Pragma("GCC unroll 8") for (int r = 0; r < kRows; ++r) \
      _Pragma("GCC unroll 8") for (int v = 0; v < kVectors; ++v)
  Vec<f32> sums[kRows][kVectors];
  TW_EACH_SUM sums[r][v] = splat(0.0F);
  const auto step = [&](auto pair_at, auto keep) TW_INLINE_LAMBDA {
    Vec<f32> row[kVectors];
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) row[v] = keep(cast<f32>(load(b + v * kLanes)));
    TW_EACH_SUM {
      sums[r][v] = fma(pair_at(a.data + r * a.row_bytes), row[v], sums[r][v]);
      if (v == kVectors - 1) forget_memory();
    }
    a.data += 2 * sizeof(f32);
    b += kVectors * kLanes;
  };
  for (i64 steps = k / 2; steps > 0; steps -= kStepsPerTurn) {
    const i64 turn = smaller(steps, kStepsPerTurn);
    job.fetcher.take_turn<kRows>(turn);
    const char* const turn_end = a.data + turn * 2 * sizeof(f32);
#pragma GCC unroll 1
    do {
      step([](const char* at)
               TW_INLINE_LAMBDA { return Vec<f32>{isa::F32(splat(read_unaligned<f64>(at)).lo)}; },
           [](Vec<f32> row) TW_INLINE_LAMBDA { return row; });
    } while (a.data != turn_end);
  }
  TW_EACH_SUM hold(sums[r][v]);
  if (k % 2 != 0) {
    const auto firsts = [](Vec<f32> pairs) TW_INLINE_LAMBDA {
      return select(bit_and(iota<i32>(), splat(1)) == splat(0), pairs, splat(0.0F));
    };
    step([&](const char* at) TW_INLINE_LAMBDA { return firsts(splat(read_unaligned<f32>(at))); },
         firsts);
  }
  TW_EACH_SUM {
    if (v % 2 != 0) continue;
    const Vec<f32> low = sums[r][v], high = sums[r][smaller(v + 1, kVectors - 1)];
    Vec<f32> total = shuffle<EverySecond<0>>(low, high) + shuffle<EverySecond<1>>(low, high);
    f32* cells = job.c + r * c_stride + v / 2 * kLanes;
    const Vec<bool> present = lanes_below(job.columns - v / 2 * kLanes);
    if (!job.clear) total = total + load(cells, present);
    store(cells, total, present);
  }
#undef TW_EACH_SUM
}

}  // namespace gemm_detail

/// Packs the k x n matrix `b`, with n <= kPanel. Element (r, c) goes to
/// dst[(r / 2 * kPanel + c) * 2 + r % 2].
template <int kPanel, class K, class N, class Source>
TW_OUT_OF_LINE void pack_pairs(K k, N n, Source b, f32* dst, i64 /*panel_stride*/) {
  using namespace gemm_detail;
  if constexpr (kIsPanels<Source>) {
    for (i64 at = 0; at < round_up(k, 2) * kPanel; at += kLanes) {
      store(dst + at, cast<f32>(load(b.data + at)));
    }
  } else {
    constexpr i64 kDepth = 128, kWidth = round_up(kPanel, kLanes);
    alignas(64) f32 rows[kDepth * kWidth];
    const i64 used = smaller(2 * kPanel, round_up(2 * n, kLanes));
    for (i64 first = 0; first < k; first += kDepth) {
      const i64 depth = smaller(kDepth, k - first);
      pack<1, kWidth>(depth, n, b.from(first, 0), rows, 0);
      for (i64 r = 0; r < depth; r += 2) {
        for (i64 at = 0; at < used; at += kLanes) {
          const f32* upper = rows + r * kWidth + at / (2 * kLanes) * kLanes;
          const Vec<f32> even = load(upper), odd = r + 1 < depth ? load(upper + kWidth) : even;
          store(dst + (first + r) * kPanel + at, at % (2 * kLanes) == 0
                                                     ? shuffle<Zip<0, kLanes>>(even, odd)
                                                     : shuffle<Zip<1, kLanes>>(even, odd));
        }
      }
    }
  }
}

/// As `gemm`, for a `b` that is laid out as by `pack_pairs`. Its padding may hold anything.
template <int kPanel, class M, class Source, class T, Same<Upcoming>... Tiles>
TW_OUT_OF_LINE void gemm_pairs(M m, i64 n, i64 k, Source a, const T* b, i64 /*panel_stride*/,
                               f32* c, i64 c_stride, bool clear, Tiles... upcoming) {
  using namespace gemm_detail;
  static_assert(2 * kPanel % kLanes == 0);
  if (is_trivial(m, n, k, c, c_stride, clear)) return;
  constexpr int kTallest = kStripRows<f32, 2 * kPanel>;
  using Rows = Strips<kTallest, M>;
  const i64 turns = divide_up(m, kTallest) * divide_up(k, 2 * kStepsPerTurn);
  Upcoming tiles[] = {worth_fetching(upcoming, false)..., {}};
  Job<f32> job{.clear = clear, .columns = n, .fetcher = Prefetcher(tiles, sizeof...(Tiles), turns)};
  alignas(64) f32 staged[kTallest * kChunk<f32>];
  for_each_chunk<f32>(k, [&](i64 first, i64 depth) TW_INLINE_LAMBDA {
    for (i64 row = 0, rows = 0; row < m; row += rows) {
      rows = Rows::height(row, m);
      const Strip strip = strip_of<1>(rows, depth, a.from(row, first), staged);
      job.c = c + row * c_stride;
      Rows::with_fixed(rows, [&]<i64 kRows>(Fixed<kRows>) TW_INLINE_LAMBDA {
        pair_kernel<kRows, 2 * kPanel / kLanes>(job, strip, b + first * kPanel, depth, c_stride);
      });
    }
    job.clear = false;
  });
}

}  // namespace tw
