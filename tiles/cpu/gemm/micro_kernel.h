/// The innermost loops: a strip of A times panels of B, summed in registers.
#pragma once

#include "dot.h"
#include "pack.h"
#include "prefetch.h"

namespace tw::gemm_detail {

/// A step multiplies one word of each row of A. Prefetches go out once in this many steps, in which
/// a row advances by a cache line.
constexpr i64 kStepsPerTurn = 16;

/// The sums of a block of C. If kMasked, only the lanes in `last` of a row's last vector exist.
template <class Packed, int kRows, int kVectors, bool kMasked>
class Sums {
 public:
  using Acc = typename Dot<Packed>::Acc;

#define TW_EACH_SUM                                       \
  _Pragma("GCC unroll 8") for (int r = 0; r < kRows; ++r) \
      _Pragma("GCC unroll 8") for (int v = 0; v < kVectors; ++v)

  TW_INLINE Sums() { TW_EACH_SUM at_[r][v] = splat(Acc(0)); }

  /// Starts every row at minus `excess`.
  TW_INLINE void start_below(const Acc* excess) {
    TW_EACH_SUM at_[r][v] = -load(excess + v * kLanes);
  }

  /// One step: the words at `a`, `a_stride` bytes apart, times the row of words at `b`.
  TW_INLINE void add_products(const char* a, i64 a_stride, const Acc* b) {
    TW_EACH_SUM {
      const Vec<Acc> word = splat(read_unaligned<Acc>(a + r * a_stride));
      at_[r][v] = Dot<Packed>::add(at_[r][v], word, load(b + v * kLanes));
    }
  }

  TW_INLINE void add_cells(const Acc* c, i64 c_stride, Vec<bool> last) {
    TW_EACH_SUM {
      const Acc* cells = c + r * c_stride + v * kLanes;
      at_[r][v] = at_[r][v] + (kMasked && v == kVectors - 1 ? load(cells, last) : load(cells));
    }
  }

  TW_INLINE void store_cells(Acc* c, i64 c_stride, Vec<bool> last) const {
    TW_EACH_SUM {
      Acc* cells = c + r * c_stride + v * kLanes;
      kMasked&& v == kVectors - 1 ? store(cells, at_[r][v], last) : store(cells, at_[r][v]);
    }
  }

#undef TW_EACH_SUM

 private:
  Vec<Acc> at_[kRows][kVectors];
};

/// A chunk of a packed B.
template <class Packed, int kPanel>
struct Panels {
  using Acc = typename Dot<Packed>::Acc;

  const Packed* data;
  i64 stride;
  /// The rows of words; at least one.
  i64 steps;

  const Acc* column(u64 c) const {
    return reinterpret_cast<const Acc*>(data + i64(c / kPanel) * stride) + c % kPanel;
  }
};

/// The operands of a micro-kernel.
template <class Packed, int kPanel>
struct Job {
  using Acc = typename Dot<Packed>::Acc;

  Strip a;
  Panels<Packed, kPanel> b;
  Acc* c;
  i64 c_stride;
  bool clear;
  /// For each column, what the bias of A adds to its sums.
  const Acc* excess;
  /// A strip of A that comes later, and how far each turn moves along it.
  Strip later;
  i64 later_bytes_per_turn;
  Prefetcher upcoming;
};

/// Computes columns [first, last) of a strip, kVectors at a time. The words of a row of A are
/// kAStep words apart.
///
/// It is out of line so that the register allocator sees this loop alone: inlined, GCC spills the
/// sums. Products of the same format also share one copy, which saves compile time.
template <int kRows, int kVectors, bool kMasked, int kAStep, class Packed, int kPanel>
TW_OUT_OF_LINE void micro_kernel(Job<Packed, kPanel>& job, i64 first, i64 last) {
  using Acc = typename Dot<Packed>::Acc;
  const i64 a_stride = kAStep == 1 ? job.a.row_bytes : i64{sizeof(Acc)};
  for (i64 column = first; column < last; column += kVectors * kLanes) {
    Sums<Packed, kRows, kVectors, kMasked> sums;
    if constexpr (Dot<Packed>::kBiasesA) sums.start_below(job.excess + column);
    const char* a = job.a.data;
    const char* later = job.later.data;
    const Acc* b = job.b.column(column);
    const Acc* const b_end = b + job.b.steps * kPanel;
    do {
      job.upcoming.take_turn();
      if (column == 0) {
#pragma GCC unroll 8
        for (int r = 0; r < kRows; ++r) prefetch(later + r * job.later.row_bytes);
        later += job.later_bytes_per_turn;
      }
      const Acc* const turn_end = b + smaller(b_end - b, kStepsPerTurn * kPanel);
      // A step is a dozen cycles of multiplications, so unrolling would save nothing.
#pragma GCC unroll 1
      do {
        sums.add_products(a, a_stride, b);
        a += kAStep * sizeof(Acc);
        b += kPanel;
      } while (b != turn_end);
    } while (b != b_end);
    // C comes from L2. Added last, its loads overlap the final steps instead of delaying the first.
    const Vec<bool> mask = lanes_below(last - column - (kVectors - 1) * kLanes);
    if (!job.clear) sums.add_cells(job.c + column, job.c_stride, mask);
    sums.store_cells(job.c + column, job.c_stride, mask);
  }
}

/// Finds what the bias of A adds to columns [first, last): the product of a row of 128s with B.
template <int kVectors, class Packed, int kPanel>
TW_INLINE void sum_excess(const Panels<Packed, kPanel>& b, i64 first, i64 last, i32* excess) {
  for (i64 column = first; column < last; column += kVectors * kLanes) {
    Sums<Packed, 1, kVectors, false> sums;
    for (i64 step = 0; step < b.steps; ++step) {
      sums.add_products(reinterpret_cast<const char*>(&kBiasBits), 0,
                        b.column(column) + step * kPanel);
    }
    sums.store_cells(excess + column, 0, {});
  }
}

}  // namespace tw::gemm_detail
