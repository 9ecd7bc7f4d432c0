/// Products of operands that both lie along k, as dot products of their rows. Nothing is packed and
/// no lane is idle, however few rows one of them has.
#pragma once

#include "blocking.h"
#include "micro_kernel.h"

namespace tw {
namespace gemm_detail {

/// A block pairs a group of rows of the larger operand, which is read once, with a few of the
/// smaller.
constexpr int kDotGroup = kRegisters == 32 ? 6 : 4;
constexpr int kDotRows = kRegisters == 32 ? 4 : 3;
/// Of each row at a time, so that a group stays in L1.
constexpr i64 kDotBytes = 4096;

/// Leaves the sum of the lanes of vector i in lane i % kLanes of vector i / kLanes.
template <int kCount, int kRun = 1, class Acc>
TW_INLINE void sum_lanes(Vec<Acc>* sums) {
  if constexpr (kRun < kLanes) {
#pragma GCC unroll 16
    for (int i = 0; i < kCount; i += 2) {
      const Vec<Acc> even = sums[i], odd = sums[i + 1 < kCount ? i + 1 : i];
      sums[i / 2] = shuffle<Alternate<kRun, 0>>(even, odd) + shuffle<Alternate<kRun, 1>>(even, odd);
    }
    sum_lanes<(kCount + 1) / 2, 2 * kRun>(sums);
  }
}

template <class Packed, class T>
struct DotJob {
  const T* group[kDotGroup];
  const T* rows;
  i64 row_stride;
  /// In elements: of the whole registers in a row.
  i64 length;
  /// One more register of each row, padded with zeros; or null.
  const Packed* group_tails;
  const Packed* row_tails;
  /// In bytes from the group's rows: what to prefetch, and how far that moves with each step.
  i64 ahead, pace;
};

template <class Packed, int kRows, class T, class Acc>
TW_OUT_OF_LINE void dot_kernel(DotJob<Packed, T>& job, Acc* results) {
  Vec<Acc> sums[kRows * kDotGroup];
#pragma GCC unroll 24
  for (Vec<Acc>& sum : sums) sum = splat(Acc(0));
  const auto step = [&](auto row_at, auto group_at) TW_INLINE_LAMBDA {
    Vec<Acc> rows[kRows];
#pragma GCC unroll 4
    for (int r = 0; r < kRows; ++r) rows[r] = load_words<Packed, false>(row_at(r));
#pragma GCC unroll 6
    for (int g = 0; g < kDotGroup; ++g) {
      Vec<Acc> words = load_words<Packed, Dot<Packed>::kIsBiased>(group_at(g));
      hold(words);
#pragma GCC unroll 4
      for (int r = 0; r < kRows; ++r) {
        sums[r * kDotGroup + g] = Dot<Packed>::add(sums[r * kDotGroup + g], words, rows[r]);
      }
      forget_memory();
    }
#pragma GCC unroll 4
    for (Vec<Acc>& row : rows) hold(row);
  };

  const DotJob<Packed, T> own = job;
  i64 ahead = own.ahead;
#pragma GCC unroll 1
  for (i64 at = 0; at < own.length; at += kPerRegister<Packed>, ahead += own.pace) {
    // Otherwise GCC keeps a pointer for each address, and runs out of registers.
    asm volatile("" : "+r"(at), "+r"(ahead));
#pragma GCC unroll 6
    for (const T* row : own.group) prefetch_far(reinterpret_cast<const char*>(row) + ahead);
    step([&](int r) TW_INLINE_LAMBDA { return own.rows + r * own.row_stride + at; },
         [&](int g) TW_INLINE_LAMBDA { return own.group[g] + at; });
  }
  job.ahead = ahead;
#pragma GCC unroll 24
  for (Vec<Acc>& sum : sums) hold(sum);
  if (job.row_tails != nullptr) {
    step([&](int r) TW_INLINE_LAMBDA { return job.row_tails + r * kPerRegister<Packed>; },
         [&](int g) TW_INLINE_LAMBDA { return job.group_tails + g * kPerRegister<Packed>; });
  }
  sum_lanes<kRows * kDotGroup>(sums);
#pragma GCC unroll 8
  for (int i = 0; i * kLanes < kRows * kDotGroup; ++i) store(results + i * kLanes, sums[i]);
}

template <class Packed, int kRows = kDotRows, class T, class Acc>
TW_INLINE void dot_block(i64 rows, DotJob<Packed, T>& job, Acc* results) {
  if (rows == kRows) return dot_kernel<Packed, kRows>(job, results);
  if constexpr (kRows > 1) dot_block<Packed, kRows - 1>(rows, job, results);
}

/// Copies what is left of each row after its whole registers into one register.
template <class Source, class Packed>
TW_OUT_OF_LINE void stage_tails(i64 rows, i64 k, Source source, Packed* tails) {
  const i64 rest = k % kPerRegister<Packed>;
  for (i64 r = 0; r < rows; ++r) {
#pragma GCC unroll 4
    for (i64 c = 0; c < kPerRegister<Packed>; c += kLanes) {
      store(tails + r * kPerRegister<Packed> + c,
            cast<Packed>(load(source.at(r, k - rest + c), lanes_below(rest - c))));
    }
  }
}

/// c[i * few_step + j * many_step] gets row i of `few`, of at most kFewRows, times row j of `many`.
template <class Packed, class Source, class Acc>
TW_INLINE void multiply_rows(i64 m, i64 n, i64 k, Source few, Source many, Acc* c, i64 few_step,
                             i64 many_step, bool clear) {
  using T = typename Source::Element;
  constexpr i64 kUnit = kPerRegister<Packed>;
  constexpr i64 kLength = kDotBytes / sizeof(T);
  const i64 whole = k - k % kUnit;
  alignas(64) Packed row_tails[kFewRows * kUnit], group_tails[kDotGroup * kUnit] = {};
  if (whole < k) stage_tails(m, k, few, row_tails);
  Acc excess[kFewRows] = {};
  if constexpr (Dot<Packed>::kIsBiased) {
    i32 rest[kFewRows];
    sum_rows_excess({reinterpret_cast<const char*>(few.data), few.row_stride}, m, whole / 4,
                    excess);
    sum_rows_excess({reinterpret_cast<const char*>(row_tails), kUnit}, m, whole < k ? kLanes : 0,
                    rest);
    for (i64 i = 0; i < m; ++i) excess[i] += rest[i];
  }

  const i64 passes = divide_up(m, kDotRows);
  DotJob<Packed, T> job{.row_stride = few.row_stride,
                        .group_tails = group_tails,
                        .pace = divide_up(kUnit * sizeof(T), passes)};
  for (i64 j = 0; j < n; j += kDotGroup) {
    const i64 width = smaller(kDotGroup, n - j);
    if (whole < k) stage_tails(width, k, many.from(j, 0), group_tails);
    for (i64 first = 0; first == 0 || first < whole; first += kLength) {
      for (int g = 0; g < kDotGroup; ++g) job.group[g] = many.at(j + smaller(g, width - 1), first);
      job.length = smaller(kLength, whole - first);
      job.ahead = kDotGroup * many.row_stride * i64{sizeof(T)};
      const bool has_tail = whole < k && first + kLength >= whole;
      for (i64 i = 0; i < m; i += kDotRows) {
        const i64 rows = smaller(kDotRows, m - i);
        job.rows = few.at(i, first);
        job.row_tails = has_tail ? row_tails + i * kUnit : nullptr;
        alignas(64) Acc results[round_up(kDotRows * kDotGroup, kLanes) + kLanes];
        dot_block(rows, job, results);
        for (i64 r = 0; r < rows; ++r) {
          Acc* cell = c + (i + r) * few_step + j * many_step;
          const Acc less = first == 0 ? excess[i + r] : 0;
          for (i64 g = 0; g < width; ++g, cell += many_step) {
            *cell = (clear && first == 0 ? Acc(0) : *cell) + (results[r * kDotGroup + g] - less);
          }
        }
      }
    }
  }
}

}  // namespace gemm_detail

/// As `gemm`, for an `a` with adjacent columns and a `b` of its type with adjacent rows. Neither is
/// clipped, and m or n is at most 64.
template <class Packed, class A, class B, class Acc>
TW_OUT_OF_LINE void gemm_dots(i64 m, i64 n, i64 k, A a, B b, Acc* c, i64 c_stride, bool clear) {
  using namespace gemm_detail;
  if (is_trivial(m, n, k, c, c_stride, clear)) return;
  const auto left = matrix(a.data, i64{a.row_stride}, Fixed<1>{});
  const auto right = matrix(b.data, i64{b.col_stride}, Fixed<1>{});
  const bool swap = m > n;
  multiply_rows<Packed>(smaller(m, n), larger(m, n), k, swap ? right : left, swap ? left : right, c,
                        swap ? 1 : c_stride, swap ? c_stride : 1, clear);
}

}  // namespace tw
