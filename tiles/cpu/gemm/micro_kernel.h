/// The innermost loop: a strip of A times a panel of B, summed in registers.
#pragma once

#include "dot.h"
#include "pack.h"
#include "prefetch.h"

namespace tw::gemm_detail {

/// A step multiplies one word of each row of A. Prefetches go out once in this many steps, in which
/// a row advances by a cache line.
constexpr i64 kStepsPerTurn = 16;

/// Hides a run-time step from the optimizer, which would work out the address of every vector of
/// a block ahead of time, and spill them.
template <class T, class Stride>
TW_INLINE T* next_row(T* row, Stride stride) {
  row += stride;
  if constexpr (!kIsFixed<Stride>) asm volatile("" : "+r"(row));
  return row;
}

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
    Vec<Acc> row[kVectors];
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) row[v] = load(b + v * kLanes);
    TW_EACH_SUM {
      const Vec<Acc> word = splat(read_unaligned<Acc>(a + r * a_stride));
      at_[r][v] = Dot<Packed>::add(at_[r][v], word, row[v]);
      // There is no register to load the next word any sooner.
      if (v == kVectors - 1) forget_memory();
    }
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) hold(row[v]);
  }

  /// Call this after the last step.
  TW_INLINE void settle() { TW_EACH_SUM hold(at_[r][v]); }

  template <class Stride>
  TW_INLINE void add_cells(const Acc* c, Stride stride, Vec<bool> last) {
    TW_EACH_SUM {
      const Acc* cells = c + v * kLanes;
      at_[r][v] = at_[r][v] + (kMasked && v == kVectors - 1 ? load(cells, last) : load(cells));
      if (v == kVectors - 1) c = next_row(c, stride);
    }
  }

  template <class Stride>
  TW_INLINE void store_cells(Acc* c, Stride stride, Vec<bool> last) const {
    TW_EACH_SUM {
      Acc* cells = c + v * kLanes;
      kMasked&& v == kVectors - 1 ? store(cells, at_[r][v], last) : store(cells, at_[r][v]);
      if (v == kVectors - 1) c = next_row(c, stride);
    }
  }

#undef TW_EACH_SUM

 private:
  /// Emits nothing, but keeps a value in its register up to here. Otherwise GCC copies the sums
  /// that pass through assembly from one register to another at every step.
  static TW_INLINE void hold([[maybe_unused]] Vec<Acc>& value) {
#ifdef __SSE2__
    if constexpr (kGroupOf < Packed >> 1) asm volatile("" : "+v"(value.r));
#endif
  }

  Vec<Acc> at_[kRows][kVectors];
};

/// The operands of a micro-kernel that it needs too seldom to give them registers.
template <class Acc>
struct Job {
  Acc* c = nullptr;
  bool clear;
  /// The columns from `c` on.
  i64 columns = 0;
  /// For each of them, what the bias of A adds to its sums.
  const i32* excess = nullptr;
  /// A strip of A to prefetch, or null; and the bytes between its rows, and between turns.
  const char* later = nullptr;
  i64 row_bytes, turn_bytes;
  Prefetcher upcoming;
};

/// Computes a block of C from k > 0 elements of each row of `a`, whose words are kAStep words
/// apart, and of each column of `b`.
///
/// It is out of line so that the register allocator sees this loop alone: inlined, GCC spills the
/// sums.
template <class Packed, int kRows, class Width, int kPanel, int kAStep, class Acc, class K,
          class CStride>
TW_OUT_OF_LINE void micro_kernel(Job<Acc>& job, Strip a, const Acc* b, K k, CStride c_stride) {
  constexpr bool kWholeTurns = always_multiple<K>(kStepsPerTurn * kGroupOf<Packed>);
  const i64 a_stride = kAStep == 1 ? a.row_bytes : i64{sizeof(Acc)};
  Sums<Packed, kRows, Width::kVectors, Width::kMasked> sums;
  if constexpr (Dot<Packed>::kBiasesA) sums.start_below(job.excess);
  i64 steps = divide_up(k, kGroupOf<Packed>);
  do {
    job.upcoming.take_turn();
    if (const char* row = job.later) {
      job.later += job.turn_bytes;
#pragma GCC unroll 8
      for (int r = 0; r < kRows; ++r, row = next_row(row, job.row_bytes)) prefetch(row);
    }
    const i64 turn = kWholeTurns ? kStepsPerTurn : smaller(steps, kStepsPerTurn);
    const Acc* const turn_end = b + turn * kPanel;
    // A step is a dozen cycles of multiplications: unrolling saves nothing, and makes GCC spill.
#pragma GCC unroll 1
    do {
      sums.add_products(a.data, a_stride, b);
      a.data += kAStep * sizeof(Acc);
      b += kPanel;
    } while (b != turn_end);
    steps -= kStepsPerTurn;
  } while (steps > 0);
  sums.settle();
  // C comes from L2. Added last, its loads overlap the final steps instead of delaying the first.
  const Vec<bool> mask = lanes_below(job.columns - (Width::kVectors - 1) * kLanes);
  if (!job.clear) sums.add_cells(job.c, c_stride, mask);
  sums.store_cells(job.c, c_stride, mask);
}

/// Finds what the bias of A adds to kVectors of columns: the product of a row of 128s with `b`.
template <class Packed, int kVectors, int kPanel>
TW_INLINE void sum_excess(const i32* b, i64 k, i32* excess) {
  Sums<Packed, 1, kVectors, false> sums;
  for (i64 p = 0; p < k; p += kGroupOf<Packed>, b += kPanel) {
    sums.add_products(reinterpret_cast<const char*>(&kBiasBits), 0, b);
  }
  sums.store_cells(excess, 0, {});
}

}  // namespace tw::gemm_detail
