/// Products with so few rows that packing B first would take as long as multiplying it.
#pragma once

#include "blocking.h"
#include "micro_kernel.h"
#include "sweep.h"

namespace tw {
namespace gemm_detail {

/// Multiplies a slab of B, a panel at a time. The first strip of A reads a panel where it lies, and
/// keeps it in L1 for the others.
template <class Packed, int kPanel, class M, class Source, class CStride>
class SlabProduct {
 public:
  using Acc = typename Dot<Packed>::Acc;
  static constexpr int kTallest = kStripRows<Acc, kPanel>;
  static constexpr i64 kDepth = (kIsPanels<Source> ? 128 : 64) * kGroupOf<Packed>;

  /// Each row of a plain B is a stream of its own, and fewer are faster. Only with many strips do
  /// fewer visits to C count for more.
  static i64 depth(i64 m) { return kIsPanels<Source> || m > 24 ? kDepth : kDepth / 2; }

  TW_INLINE SlabProduct(M m, CStride c_stride) : m_(m), c_stride_(c_stride) {}

  /// Needs k <= kDepth, and to be a multiple of the group or less than one.
  template <class N, class A>
  TW_INLINE void add(N n, i64 k, const A& a, const Source& b, Acc* c, bool clear) {
    job_.clear = clear;
    a_ = strip_of<kGroupOf<Packed>>(m_, k, a, staged_);
    if constexpr (kBiased) sum_rows_excess(a_, m_, divide_up(k, kGroupOf<Packed>), excess_);
    if constexpr (!kIsPanels<Source> && kPanel % kPerRegister<Packed> == 0) {
      if (m_ <= kSweptRows && k % (kSweptSteps<Packed> * kGroupOf<Packed>) == 0 && b.holds(k, n)) {
        const i64 swept = n - n % kPanel;
        add_swept(swept, k, b.unclipped(), c);
        if (swept < n) add_panels<N>(n - swept, k, b.from(0, swept), c + swept);
        return;
      }
    }
    add_panels<N>(n, k, b, c);
  }

 private:
  static constexpr i64 kBytes = sizeof(typename Source::Element);
  static constexpr i64 kLeadBytes = 4096;
  static constexpr int kLinesPerStep = divide_up(kPanel * kGroupOf<Packed> * kBytes, kLineBytes);
  static constexpr bool kBiased = Dot<Packed>::kIsBiased;
  using Rows = Strips<kTallest, M>;
  using Kept = PanelReader<Packed, Packed, kPanel, kBiased>;

  template <class Plain>
  TW_INLINE void add_swept(i64 n, i64 k, const Plain& b, Acc* c) {
    for (i64 r = 0; r < m_ && (kBiased || job_.clear); ++r) {
      const Vec<Acc> excess = splat(Acc(kBiased ? excess_[r] : 0));
      for (Acc *cells = c + r * c_stride_, *end = cells + n; cells < end; cells += kLanes) {
        store(cells, (job_.clear ? splat(Acc(0)) : load(cells)) - excess);
      }
    }
    const auto add = m_ == 1 ? sweep<Packed, 1, Plain, Acc> : sweep<Packed, 2, Plain, Acc>;
    for (i64 first = 0; first < k; first += kSweptSteps<Packed> * kGroupOf<Packed>) {
      add({a_.data + first * sizeof(Packed), a_.row_bytes}, b.from(first, 0), n, c, c_stride_);
    }
  }

  template <class N>
  __attribute__((noinline)) void add_panels(i64 n, i64 k, const Source& b, Acc* c) {
    const i64 steps = Rows::count(m_) * divide_up(k, kGroupOf<Packed>);
    const i64 panel_bytes = k * kPanel * kBytes;
    if constexpr (kIsPanels<Source>) {
      job_.fetcher.plan(1, panel_bytes, panel_bytes, steps);
    } else {
      job_.fetcher.plan(k, n * kBytes, b.row_stride * kBytes, steps * divide_up(n, kPanel));
      job_.fetcher.aim(b.at(k, 0));
    }
    for_each_block<kPanel, N>(n, [&]<class Width>(Width, i64 j) TW_INLINE_LAMBDA {
      if constexpr (kIsPanels<Source>) {
        // A lone strip needs only a short lead. More need the next slab to arrive while they run.
        job_.fetcher.aim(reinterpret_cast<const char*>(b.from(0, j).data) +
                         (Rows::count(m_) == 1 ? kLeadBytes : panel_bytes));
      }
      job_.columns = n - j;
      if constexpr (!Width::kMasked || Same<decltype(reader_of(b)), Kept>) {
        if (k >= kGroupOf<Packed> && b.from(0, j).holds(k, Width::kVectors * kLanes)) {
          return add_in_place<Width>(k, reader_of(b.from(0, j)), c + j);
        }
      }
      add_packed<Width>(k, b.from(0, j), c + j);
    });
  }

  static TW_INLINE auto reader_of(const Source& b) {
    if constexpr (kIsPanels<Source>) {
      return PanelReader<Packed, typename Source::Element, kPanel, kBiased, kBiased>{b.data};
    } else {
      return RowReader<Packed, decltype(b.unclipped())>{b.unclipped()};
    }
  }

  template <i64 kRows, class Width, class Reader>
  TW_INLINE void add_strip(i64 row, i64 k, Reader b, Acc* c) {
    job_.c = c + row * c_stride_;
    if constexpr (kBiased) job_.excess = excess_ + row;
    micro_kernel<Packed, kRows, Width>(job_, {a_.data + row * a_.row_bytes, a_.row_bytes}, b, k,
                                       c_stride_);
  }

  template <class Width, class Reader>
  TW_INLINE void add_strips(i64 row, i64 k, Reader b, Acc* c) {
    for (i64 rows = 0; row < m_; row += rows) {
      rows = Rows::height(row, m_);
      Rows::with_fixed(rows, [&]<i64 kRows>(Fixed<kRows>)
                                 TW_INLINE_LAMBDA { add_strip<kRows, Width>(row, k, b, c); });
    }
  }

  template <class Width, class Reader>
  TW_INLINE void add_in_place(i64 k, Reader b, Acc* c) {
    if constexpr (Same<Reader, Kept>) {
      add_strips<Width>(0, k, b, c);
    } else {
      const i64 rows = Rows::height(0, m_);
      Rows::with_fixed(rows, [&]<i64 kRows>(Fixed<kRows>) TW_INLINE_LAMBDA {
        // A single row is all there is. For more, the stores cost less than another kernel.
        if constexpr (kRows == 1) {
          add_strip<kRows, Width>(0, k, b, c);
        } else {
          add_strip<kRows, Width>(0, k, KeepingReader<Reader, kPanel>{b, kept_}, c);
        }
      });
      add_strips<Width>(rows, k, Kept{reinterpret_cast<const Packed*>(kept_)}, c);
    }
  }

  /// For the edges, where whole words and vectors cannot be read.
  template <class Width>
  TW_INLINE void add_packed(i64 k, const Source& b, Acc* c) {
    auto* packed = reinterpret_cast<Packed*>(kept_);
    pack<kGroupOf<Packed>, kPanel, kBiased>(k, smaller(job_.columns, Width::kVectors * kLanes), b,
                                            packed, 0);
    add_strips<Width>(0, k, Kept{packed}, c);
  }

  Job<Acc, SteadyPrefetcher<kLinesPerStep>> job_;
  M m_;
  CStride c_stride_;
  Strip a_;
  alignas(64) Acc kept_[kDepth / kGroupOf<Packed> * kPanel];
  alignas(64) Packed staged_[kFewRows * kDepth];
  i32 excess_[kFewRows];
};

}  // namespace gemm_detail

/// As `gemm`, but `b` is Panels or a matrix with adjacent columns, and is read once. What
/// follows it along k is prefetched. Needs
/// m <= 64, and takes under 72 KiB of stack.
template <class Packed, int kPanel, class M, class N, class K, class A, class B, class Acc,
          class RowStride>
TW_OUT_OF_LINE void gemm_few_rows(M m, N n, K k, A a, B b, Acc* c, RowStride c_stride, bool clear) {
  using namespace gemm_detail;
  if (is_trivial(m, n, k, c, c_stride, clear)) return;
  constexpr int kGroup = kGroupOf<Packed>;
  using Product = SlabProduct<Packed, kPanel, M, B, RowStride>;
  Product product(m, c_stride);
  for (i64 first = 0, depth = 0; first < k; first += depth) {
    depth = smaller(k - first, Product::depth(m));
    if (depth > kGroup) depth -= depth % kGroup;
    product.add(n, depth, a.from(0, first), b.from(first, 0), c, clear && first == 0);
  }
}

}  // namespace tw
