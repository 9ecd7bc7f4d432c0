/// The innermost loop for operands that both lie along k: a group of rows of the larger operand,
/// read where they lie, times a few rows of the smaller.
///
/// A step takes kSpan words of each row. A vector of the smaller operand holds that many of each of
/// kLanes / kSpan rows, and meets those of one row of the group, repeated.
#pragma once

#include "blocking.h"
#include "micro_kernel.h"

namespace tw::gemm_detail {

constexpr int kDotVectors = kRegisters == 32 ? 4 : 2;

/// The kSpan words that the elements at `p` make, over and over.
template <class Packed, int kSpan, class T, class Acc = typename Dot<Packed>::Acc>
TW_INLINE Vec<Acc> repeat_words(const T* p) {
  constexpr int kBytes = kSpan * kGroupOf<Packed> * sizeof(T);
  constexpr bool kBiased = Dot<Packed>::kIsBiased;
  if constexpr (kSpan == kLanes) {
    return load_words<Packed, kBiased>(p);
  } else if constexpr (kBytes < 16) {
    using Piece = If<kBytes == 8, u64, u32>;
    const auto pieces =
        isa::repeat(read_unaligned<Piece>(p), typename isa::CountUp<kLanes / kSpan>::Type{});
    return load_words<Packed, kBiased>(reinterpret_cast<const T*>(&pieces));
  } else {
    static_assert(kBytes == 16);
    // GCC would load and then shuffle.
    isa::I32 pieces;
    const auto& piece = *reinterpret_cast<const char(*)[16]>(p);
    if constexpr (kLanes == 16) {
      asm("vbroadcasti32x4 %1, %0" : "=v"(pieces) : "m"(piece));
    } else {
      asm("vbroadcasti128 %1, %0" : "=x"(pieces) : "m"(piece));
    }
    return load_words<Packed, kBiased>(reinterpret_cast<const T*>(&pieces));
  }
}

/// Adds up each run of kSpan lanes. The sums of vector i go to vector i / kSpan, each to place
/// i % kSpan of its run.
template <int kCount, int kSpan, int kRun = 1, class Acc>
TW_INLINE void sum_runs(Vec<Acc>* sums) {
  if constexpr (kRun < kSpan) {
#pragma GCC unroll 16
    for (int i = 0; i < kCount; i += 2) {
      const Vec<Acc> even = sums[i], odd = sums[i + 1 < kCount ? i + 1 : i];
      sums[i / 2] = shuffle<Alternate<kRun, 0>>(even, odd) + shuffle<Alternate<kRun, 1>>(even, odd);
    }
    sum_runs<(kCount + 1) / 2, kSpan, 2 * kRun>(sums);
  }
}

/// Puts such sums in the order of their rows.
template <int kSpan>
struct ByRow {
  static constexpr int kRows = kLanes / kSpan;
  static constexpr int source(int i) { return i % kRows * kSpan + i / kRows; }
};

/// The group holds elements of type T, and the smaller operand of type Few.
template <class Packed, int kSpan, class T, class Few>
struct DotJob {
  static constexpr i64 kStep = kSpan * kGroupOf<Packed>;
  /// Whole vectors of more rows would be more streams than memory serves at full speed.
  static constexpr int kGroup = kSpan == kLanes && kLanes > 4 ? 3 : 6;
  static constexpr int kWays = divide_up(kGroup * kStep * sizeof(T), kLineBytes);

  const T* group[kGroup];
  /// In elements: of the whole steps in a row.
  i64 length;
  /// Rows that are `few_stride` apart, or for a shorter span one vector after the other.
  const Few* few;
  i64 few_stride;
  /// One more step, with a register for each row and vector, padded with zeros; or null.
  const Packed* group_tails;
  const Packed* few_tails;
  SteadyPrefetcher<kWays> fetcher;
};

/// Writes a vector for each row of the group, `stride` apart, that starts with its products.
template <int kVectors, class Packed, int kSpan, class T, class Few, class Acc>
TW_OUT_OF_LINE void dot_kernel(DotJob<Packed, kSpan, T, Few>& job, Acc* products, i64 stride) {
  constexpr i64 kStep = DotJob<Packed, kSpan, T, Few>::kStep;
  constexpr int kGroup = DotJob<Packed, kSpan, T, Few>::kGroup;
  Vec<Acc> sums[kGroup][kVectors];
#pragma GCC unroll 6
  for (auto& row : sums) {
#pragma GCC unroll 4
    for (Vec<Acc>& sum : row) sum = splat(Acc(0));
  }
  const auto step = [&](const auto* few, i64 few_stride, auto row_at) TW_INLINE_LAMBDA {
    Vec<Acc> vectors[kVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) vectors[v] = load_words<Packed, false>(few + v * few_stride);
#pragma GCC unroll 6
    for (int g = 0; g < kGroup; ++g) {
      Vec<Acc> words = repeat_words<Packed, kSpan>(row_at(g));
      hold(words);
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v)
        sums[g][v] = Dot<Packed>::add(sums[g][v], words, vectors[v]);
      forget_memory();
    }
#pragma GCC unroll 4
    for (Vec<Acc>& vector : vectors) hold(vector);
  };

  const T* group[kGroup];
#pragma GCC unroll 6
  for (int g = 0; g < kGroup; ++g) group[g] = job.group[g];
  const Few* few = job.few;
  for (i64 at = 0; at < job.length;) {
    const i64 turn_end = smaller(job.length, at + kStepsPerTurn * kStep);
    auto prefetches = job.fetcher.template take_turn<kGroup>(u64(turn_end - at) / kStep);
#pragma GCC unroll 1
    do {
      // Otherwise GCC keeps a pointer for each address, and runs out of registers.
      asm volatile("" : "+r"(at));
      prefetches.step();
      step(few, kSpan == kLanes ? job.few_stride : kPerRegister<Packed>,
           [&](int g) TW_INLINE_LAMBDA { return group[g] + at; });
      few += kPerRegister<Packed> * (1 + (kSpan < kLanes) * (kVectors - 1));
      at += kStep;
    } while (at < turn_end);
  }
#pragma GCC unroll 6
  for (auto& row : sums) {
#pragma GCC unroll 4
    for (Vec<Acc>& sum : row) hold(sum);
  }
  if (job.few_tails != nullptr) {
    step(job.few_tails, kPerRegister<Packed>,
         [&](int g) TW_INLINE_LAMBDA { return job.group_tails + g * kPerRegister<Packed>; });
  }
#pragma GCC unroll 6
  for (int g = 0; g < kGroup; ++g) {
    sum_runs<kVectors, kSpan>(sums[g]);
    store(products + g * stride, shuffle<ByRow<kSpan>>(sums[g][0], sums[g][0]));
  }
}

}  // namespace tw::gemm_detail
