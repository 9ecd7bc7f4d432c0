/// Products of operands that both lie along k, of which one has few rows. The other is read once,
/// in the order of its memory, and few lanes are idle whatever the number of rows.
#pragma once

#include "dot_kernel.h"

namespace tw {
namespace gemm_detail {

template <class T>
using Rows = Matrix<T, i64, Fixed<1>, Whole>;

/// Swaps the runs of 4 words in kLanes / 4 vectors as if they were the cells of a square.
template <class Acc>
TW_INLINE void transpose_quads(Vec<Acc>* vectors) {
  constexpr int kCount = kLanes / 4;
  const auto exchange = [&]<i64 kApart>(Fixed<kApart>) TW_INLINE_LAMBDA {
#pragma GCC unroll 2
    for (int pair = 0; pair < kCount / 2; ++pair) {
      const int i = pair + pair / kApart * kApart;
      const Vec<Acc> upper = vectors[i], lower = vectors[i + kApart];
      vectors[i] = shuffle<Alternate<4 * kApart, 0>>(upper, lower);
      vectors[i + kApart] = shuffle<Alternate<4 * kApart, 1>>(upper, lower);
    }
  };
  if constexpr (kCount > 1) exchange(Fixed<1>{});
  if constexpr (kCount > 2) exchange(Fixed<2>{});
}

/// Copies the first k elements of each row into a register's worth, padded with zeros.
template <class T, class Packed>
TW_OUT_OF_LINE void stage_tails(i64 rows, i64 k, Rows<T> source, Packed* tails) {
  for (i64 r = 0; r < rows; ++r) {
#pragma GCC unroll 4
    for (i64 c = 0; c < kPerRegister<Packed>; c += kLanes) {
      store(tails + r * kPerRegister<Packed> + c,
            cast<Packed>(load(source.at(r, c), lanes_below(k - c))));
    }
  }
}

/// The products of each row of `many` with the m rows of `few`, a chunk of k at a time.
///
/// With kSpan = kLanes, `few` is read in place, which suits one panel of it. With kSpan = 4 it is
/// packed first, and then each load serves four times the multiplications.
template <class Packed, int kSpan, class T>
class RowProducts {
 public:
  using Acc = typename Dot<Packed>::Acc;
  static constexpr bool kPacks = kSpan < kLanes;
  /// The rows of `few` in a vector, and in a panel.
  static constexpr int kShare = kLanes / kSpan, kPanel = kDotVectors * kShare;
  /// The rows of `many` whose products are collected before they go to C.
  static constexpr i64 kBand = 48;

  /// The product of row i of `few` and row j of `many` goes to c[i][j], or if `few_across` c[j][i].
  TW_INLINE RowProducts(i64 m, i64 n, Acc* c, i64 c_stride, bool few_across)
      : m_(m), n_(n), c_(c), c_stride_(c_stride), few_across_(few_across) {}

  TW_INLINE void run(i64 k, Rows<T> few, Rows<T> many, bool clear) {
    const i64 capacity = kPackedWords / round_up(m_, kPanel) / kLanes * kUnit;
    const i64 chunk = kPacks ? round_up(divide_up(k, divide_up(k, capacity)), kUnit) : k;
    for (i64 first = 0; first < k; first += chunk) {
      add_chunk(smaller(chunk, k - first), few.from(0, first), many.from(0, first),
                clear && first == 0);
    }
  }

 private:
  static constexpr i64 kUnit = kPerRegister<Packed>;
  static constexpr i64 kProductsStride = kFewRows + kLanes;
  static constexpr i64 kPackedWords = 32 << 10;
  using Job = DotJob<Packed, kSpan, T, If<kPacks, Packed, T>>;

  TW_INLINE void add_chunk(i64 k, Rows<T> few, Rows<T> many, bool clear) {
    const i64 rest = k % Job::kStep;
    job_.length = k - rest;
    job_.group_tails = group_tails_;
    job_.few_stride = few.row_stride;
    stage_tails(m_, k % kUnit, few.from(0, k - k % kUnit), few_tails_);
    if constexpr (kPacks) pack_few(k, few);
    if constexpr (Dot<Packed>::kIsBiased) {
      i32 more[kFewRows];
      sum_rows_excess({reinterpret_cast<const char*>(few.data), few.row_stride}, m_,
                      k / kUnit * kLanes, excess_);
      sum_rows_excess({reinterpret_cast<const char*>(few_tails_), kUnit}, m_, kLanes, more);
      for (i64 i = 0; i < m_; ++i) excess_[i] += more[i];
    }

    const i64 steps = divide_up(m_, kPanel) * job_.length / Job::kStep;
    job_.fetcher.plan(Job::kGroup, k * sizeof(T), many.row_stride * i64{sizeof(T)}, steps);
    for (i64 band = 0; band < n_; band += kBand) {
      const i64 height = smaller(kBand, n_ - band);
      for (i64 j = 0; j < height; j += Job::kGroup) {
        const Rows<T> group = many.from(band + j, 0);
        const i64 present = smaller(Job::kGroup, height - j);
        for (int g = 0; g < Job::kGroup; ++g) job_.group[g] = group.at(smaller(g, present - 1), 0);
        if (rest > 0) stage_tails(present, rest, group.from(0, job_.length), group_tails_);
        job_.fetcher.aim(group.at(Job::kGroup, 0));
        for (i64 i = 0; i < m_; i += kPanel) {
          const i64 vectors = divide_up(smaller(kPanel, m_ - i), kShare);
          if constexpr (kPacks) {
            job_.few = packed_ + i * round_up(k, kUnit);
            job_.few_tails = rest > 0 ? job_.few + job_.length * vectors * kShare : nullptr;
          } else {
            job_.few = few.at(i, 0);
            job_.few_tails = rest > 0 ? few_tails_ + i * kUnit : nullptr;
          }
          multiply(vectors, products_[j] + i);
        }
      }
      flush(band, height, clear);
    }
  }

  template <int kVectors = kDotVectors>
  TW_INLINE void multiply(i64 vectors, Acc* products) {
    if (vectors == kVectors) return dot_kernel<kVectors>(job_, products, kProductsStride);
    if constexpr (kVectors > 1) multiply<kVectors - 1>(vectors, products);
  }

  /// Missing rows repeat the last one.
  TW_INLINE void pack_few(i64 k, Rows<T> few) {
    for (i64 i = 0; i < m_; i += kShare) {
      const i64 first = i - i % kPanel;
      const i64 vectors = divide_up(smaller(kPanel, m_ - first), kShare);
      Packed* to = packed_ + first * round_up(k, kUnit) + (i - first) / kShare * kUnit;
      for (i64 at = 0; at < k; at += kUnit) {
        Vec<Acc> words[kShare];
#pragma GCC unroll 4
        for (int r = 0; r < kShare; ++r) {
          const i64 row = smaller(i + r, m_ - 1);
          words[r] = at + kUnit <= k ? load_words<Packed, false>(few.at(row, at))
                                     : load_words<Packed, false>(few_tails_ + row * kUnit);
        }
        transpose_quads(words);
#pragma GCC unroll 4
        for (int step = 0; step < kShare; ++step, to += vectors * kUnit) {
          store(reinterpret_cast<Acc*>(to), words[step]);
        }
      }
    }
  }

  TW_INLINE void flush(i64 band, i64 height, bool clear) {
    const auto add = [&](Acc* cells, Vec<Acc> values, i64 count) TW_INLINE_LAMBDA {
      const Vec<bool> mask = lanes_below(count);
      store(cells, clear ? values : load(cells, mask) + values, mask);
    };
    for (i64 i = 0; i < m_; i += kLanes) {
      const Vec<Acc> excess = load(excess_ + i);
      for (i64 j = 0; j < height; j += kLanes) {
        Vec<Acc> rows[kLanes];
#pragma GCC unroll 16
        for (int r = 0; r < kLanes; ++r) rows[r] = load(products_[j + r] + i) - excess;
        if (!few_across_) transpose_square(rows);
        Acc* corner = few_across_ ? c_ + (band + j) * c_stride_ + i : c_ + i * c_stride_ + band + j;
        const i64 down = few_across_ ? height - j : m_ - i,
                  across = few_across_ ? m_ - i : height - j;
        for (i64 r = 0; r < smaller(down, kLanes); ++r)
          add(corner + r * c_stride_, rows[r], across);
      }
    }
  }

  i64 m_, n_;
  Acc* c_;
  i64 c_stride_;
  bool few_across_;
  Job job_;
  alignas(64) Acc excess_[kFewRows] = {};
  alignas(64) Packed group_tails_[Job::kGroup * kUnit] = {};
  alignas(64) Packed few_tails_[kFewRows * kUnit];
  alignas(64) Acc products_[kBand][kProductsStride];
  alignas(64) Packed packed_[kPacks ? kPackedWords * kGroupOf<Packed> : 1];
};

}  // namespace gemm_detail

/// As `gemm`, for an `a` with adjacent columns and a `b` of its type with adjacent rows. Neither is
/// clipped, and m or n is at most 64. Takes under 160 KiB of stack.
template <class Packed, class A, class B, class Acc>
TW_OUT_OF_LINE void gemm_dots(i64 m, i64 n, i64 k, A a, B b, Acc* c, i64 c_stride, bool clear) {
  using namespace gemm_detail;
  using T = typename A::Element;
  if (is_trivial(m, n, k, c, c_stride, clear)) return;
  const Rows<T> left{a.data, a.row_stride}, right{b.data, b.col_stride};
  const bool swap = m > n;
  const auto run = [&]<i64 kSpan>(Fixed<kSpan>) TW_INLINE_LAMBDA {
    RowProducts<Packed, kSpan, T>(smaller(m, n), larger(m, n), c, c_stride, swap)
        .run(k, swap ? right : left, swap ? left : right, clear);
  };
  if (smaller(m, n) <= kDotVectors || kLanes == 4) return run(Fixed<kLanes>{});
  if constexpr (kLanes > 4) run(Fixed<4>{});
}

}  // namespace tw
