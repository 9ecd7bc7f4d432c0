/// The innermost loop: a strip of A times a panel of B, summed in registers.
#pragma once

#include "dot.h"
#include "prefetch.h"
#include "readers.h"

namespace tw::gemm_detail {

/// Emits nothing, but keeps a value in its register up to here. Otherwise GCC copies the sums
/// that pass through assembly from one register to another at every step.
template <class Acc>
TW_INLINE void hold([[maybe_unused]] Vec<Acc>& value) {
#ifdef __SSE2__
  if constexpr (sizeof(Acc) == 4) asm volatile("" : "+v"(value.r));
#endif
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

  /// Starts at minus the `excess` of each row, or else of each column.
  template <bool kOfRows>
  TW_INLINE void start_below(const Acc* excess) {
    TW_EACH_SUM at_[r][v] = -(kOfRows ? splat(excess[r]) : load(excess + v * kLanes));
  }

  /// One step: the words at `a`, `a_stride` bytes apart, times the next row of words of `b`.
  template <class Reader>
  TW_INLINE void add_products(const char* a, i64 a_stride, Reader& b) {
    Vec<Acc> row[kVectors];
    b.template next<kVectors>(row);
    TW_EACH_SUM {
      Vec<Acc> word = splat(read_unaligned<Acc>(a + r * a_stride));
      if constexpr (Dot<Packed>::kIsBiased && !Reader::kBiased) word.r ^= kBiasBits;
      at_[r][v] = Reader::kBiased ? Dot<Packed>::add(at_[r][v], row[v], word)
                                  : Dot<Packed>::add(at_[r][v], word, row[v]);
      // There is no register to load the next word any sooner.
      if (v == kVectors - 1) forget_memory();
    }
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) hold_words(row[v]);
  }

  /// Call this after the last step.
  TW_INLINE void settle() { TW_EACH_SUM hold_words(at_[r][v]); }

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
  static TW_INLINE void hold_words(Vec<Acc>& value) {
    if constexpr (kGroupOf<Packed> != 1) hold(value);
  }

  Vec<Acc> at_[kRows][kVectors];
};

/// The operands of a micro-kernel that it needs too seldom to give them registers.
template <class Acc, class Fetcher = Prefetcher>
struct Job {
  Acc* c = nullptr;
  bool clear;
  /// The columns from `c` on.
  i64 columns = 0;
  /// What the bias adds to the sums: of each of those if A has it, and of each row if B has.
  const i32* excess = nullptr;
  Fetcher fetcher;
};

/// Computes a block of C from k > 0 elements of each row of `a`and of each column of `b`.
///
/// It is out of line so that the register allocator sees this loop alone: inlined, GCC spills the
/// sums.
template <class Packed, int kRows, class Width, class Acc, class Fetcher, class Reader, class K,
          class CStride>
TW_OUT_OF_LINE void micro_kernel(Job<Acc, Fetcher>& job, Strip a, Reader b, K k, CStride c_stride) {
  constexpr bool kWholeTurns = always_multiple<K>(kStepsPerTurn * kGroupOf<Packed>);
  Sums<Packed, kRows, Width::kVectors, Width::kMasked> sums;
  if constexpr (Dot<Packed>::kIsBiased) sums.template start_below<Reader::kBiased>(job.excess);
  i64 steps = divide_up(k, kGroupOf<Packed>);
  do {
    const i64 turn = kWholeTurns ? kStepsPerTurn : smaller(steps, kStepsPerTurn);
    auto prefetches = job.fetcher.template take_turn<kRows>(turn);
    const char* const turn_end = a.data + turn * sizeof(Acc);
    // A step is a dozen cycles of multiplications: unrolling saves nothing, and makes GCC spill.
#pragma GCC unroll 1
    do {
      prefetches.step();
      sums.add_products(a.data, a.row_bytes, b);
      a.data += sizeof(Acc);
    } while (a.data != turn_end);
    steps -= kStepsPerTurn;
  } while (steps > 0);
  sums.settle();
  // C comes from L2. Added last, its loads overlap the final steps instead of delaying the first.
  const Vec<bool> mask = lanes_below(job.columns - (Width::kVectors - 1) * kLanes);
  if (!job.clear) sums.add_cells(job.c, c_stride, mask);
  sums.store_cells(job.c, c_stride, mask);
}

/// Finds what the bias of A adds to kVectors of columns: the product of a biased row of zeros with
/// `b`.
template <class Packed, int kVectors, class Reader>
TW_INLINE void sum_columns_excess(Reader b, i64 k, i32* excess) {
  static constexpr i32 kZeros = 0;
  Sums<Packed, 1, kVectors, false> sums;
  for (i64 p = 0; p < k; p += kGroupOf<Packed>) {
    sums.add_products(reinterpret_cast<const char*>(&kZeros), 0, b);
  }
  sums.store_cells(excess, 0, {});
}

/// Finds what the bias of B adds to each row: its product with a column of 128s.
template <class Packed = i8>
TW_OUT_OF_LINE void sum_rows_excess(Strip a, i64 rows, i64 words, i32* excess) {
  for (i64 r = 0; r < rows; ++r) {
    const auto* row = reinterpret_cast<const i32*>(a.data + r * a.row_bytes);
    Reducer<Add, i32> sum;
    for (i64 w = 0; w < words; w += kLanes) {
      sum.add(Dot<Packed>::add(splat(0), splat(kBiasBits), load(row + w, lanes_below(words - w))));
    }
    excess[r] = sum.result();
  }
}

/// Finishes a product that has nothing to multiply.
template <class Acc>
TW_INLINE bool is_trivial(i64 m, i64 n, i64 k, Acc* c, i64 c_stride, bool clear) {
  if (m > 0 && n > 0 && k > 0) return false;
  for (i64 r = 0; clear && r < m; ++r) {
    for (i64 j = 0; j < n; j += kLanes) {
      store(c + r * c_stride + j, splat(Acc(0)), lanes_below(n - j));
    }
  }
  return true;
}

}  // namespace tw::gemm_detail
