/// Views of gemm operands, and how a row of one is read.
#pragma once

#include "../vector.h"

#define TW_INLINE_LAMBDA __attribute__((always_inline))

namespace tw {

namespace gemm_detail {

template <class T>
inline constexpr bool kIsFixed = false;
template <i64 N>
inline constexpr bool kIsFixed<Fixed<N>> = true;

template <class T>
inline constexpr bool kIsUnit = Same<T, Fixed<1>>;

constexpr i64 smaller(i64 a, i64 b) { return a < b ? a : b; }
constexpr i64 larger(i64 a, i64 b) { return a < b ? b : a; }
constexpr i64 divide_up(i64 a, i64 b) { return (a + b - 1) / b; }
constexpr i64 round_up(i64 a, i64 b) { return divide_up(a, b) * b; }

/// Whether `Extent` is known at compile time to be a multiple of `unit`.
template <class Extent>
constexpr bool always_multiple(i64 unit) {
  return kIsFixed<Extent> && Extent{} % unit == 0;
}

/// The indices of one axis that lie in memory: those in [begin, end).
struct Span {
  i64 begin;
  i64 end;

  bool holds(i64 first, i64 count) const { return begin <= first && first + count <= end; }
  Span from(i64 first) const { return {begin - first, end - first}; }
  Span below(i64 extent) const { return {begin, smaller(end, extent)}; }
};

/// The span of an axis that is not clipped.
struct Whole {
  bool holds(i64 /*first*/, i64 /*count*/) const { return true; }
  Whole from(i64 /*first*/) const { return {}; }
  Span below(i64 extent) const { return {0, extent}; }
};

}  // namespace gemm_detail

/// Element (r, c) is data[r * row_stride + c * col_stride] inside the spans, and zero outside.
template <class T, class RowStride, class ColStride, class Bounds>
struct Matrix {
  using Element = T;
  static constexpr bool kClipped = Same<Bounds, gemm_detail::Span>;
  /// Whether vectors are best loaded down the columns.
  static constexpr bool kColumnMajor =
      gemm_detail::kIsUnit<RowStride> && !gemm_detail::kIsUnit<ColStride>;
  static constexpr bool kRowMajor = gemm_detail::kIsUnit<ColStride>;

  const T* data;
  RowStride row_stride;
  ColStride col_stride;
  Bounds rows;
  Bounds cols;

  const T* at(i64 r, i64 c) const { return data + (r * row_stride + c * col_stride); }
  /// Whether all of the first m rows and n columns lie in memory.
  bool holds(i64 m, i64 n) const { return rows.holds(0, m) && cols.holds(0, n); }

  /// The matrix whose first element is (r, c).
  Matrix from(i64 r, i64 c) const {
    return {at(r, c), row_stride, col_stride, rows.from(r), cols.from(c)};
  }
  Matrix<T, ColStride, RowStride, Bounds> transposed() const {
    return {data, col_stride, row_stride, cols, rows};
  }
  /// The matrix that is zero past the first m rows and n columns.
  Matrix<T, RowStride, ColStride, gemm_detail::Span> clipped(i64 m, i64 n) const {
    return {data, row_stride, col_stride, rows.below(m), cols.below(n)};
  }
  Matrix<T, RowStride, ColStride, gemm_detail::Whole> unclipped() const {
    return {data, row_stride, col_stride, {}, {}};
  }
};

/// A matrix that lies wholly in memory. No clipping code is generated for it.
template <class T, class RowStride, class ColStride>
Matrix<T, RowStride, ColStride, gemm_detail::Whole> matrix(const T* data, RowStride row_stride,
                                                           ColStride col_stride) {
  return {data, row_stride, col_stride, {}, {}};
}

/// A matrix that is zero outside rows [row_begin, row_end) and columns [col_begin, col_end), where
/// its memory is never read. The window may be empty, or reach past the operand on any side.
template <class T, class RowStride, class ColStride>
Matrix<T, RowStride, ColStride, gemm_detail::Span> matrix(const T* data, RowStride row_stride,
                                                          ColStride col_stride, i64 row_begin,
                                                          i64 row_end, i64 col_begin, i64 col_end) {
  // No bound is kept below zero, so that moving the origin cannot overflow.
  using gemm_detail::larger;
  return {data,
          row_stride,
          col_stride,
          {larger(row_begin, 0), larger(row_end, 0)},
          {larger(col_begin, 0), larger(col_end, 0)}};
}

/// A matrix in memory with the layout that `pack` makes, whose padding may hold anything.
template <class T, int kGroup, int kPanel>
struct Panels {
  using Element = T;

  const T* data;
  i64 panel_stride;

  bool holds(i64 /*m*/, i64 /*n*/) const { return true; }
  /// Row r must start a group. Unless column c starts a panel, the result ends with its panel.
  Panels from(u64 r, u64 c) const {
    return {data + i64(c / kPanel) * panel_stride + r * kPanel + c % kPanel * kGroup, panel_stride};
  }
};

template <int kGroup, int kPanel, class T>
Panels<T, kGroup, kPanel> panels(const T* data, i64 panel_stride) {
  return {data, panel_stride};
}

namespace gemm_detail {

template <class Source>
inline constexpr bool kIsPanels = false;
template <class T, int kGroup, int kPanel>
inline constexpr bool kIsPanels<Panels<T, kGroup, kPanel>> = true;

/// Reads the lanes in `lanes` one by one, `stride` elements apart. The others are zero.
template <class T>
TW_OUT_OF_LINE void gather_lanes(const T* first, i64 stride, Span lanes, T* out) {
  for (i64 lane = 0; lane < kLanes; ++lane) {
    out[lane] = lanes.holds(lane, 1) ? first[lane * stride] : T{};
  }
}

/// Elements (r, c) to (r, c + kLanes - 1), converted.
template <class To, class Source>
TW_INLINE Vec<To> read(const Source& source, i64 r, i64 c) {
  using T = typename Source::Element;
  const T* first = source.at(r, c);
  const Span lanes = source.rows.holds(r, 1) ? source.cols.from(c).below(kLanes) : Span{0, 0};
  Vec<T> values;
  if (source.col_stride == 1 && lanes.holds(0, kLanes)) {
    values = load(first);
  } else if (lanes.end <= 0) {
    values = splat(T{});
  } else if (source.col_stride == 1 && lanes.begin <= 0) {
    values = load(first, lanes_below(lanes.end));
  } else {
    T gathered[kLanes];
    gather_lanes(first, source.col_stride, lanes, gathered);
    values = load(gathered);
  }
  return cast<To>(values);
}

/// Calls `use` with the first m x n of `source`, as a matrix that may be read up to multiples of
/// kRowUnit and kColUnit. Interior tiles, the common case, get one with no checks.
template <int kRowUnit, int kColUnit, class M, class N, class Source, class Use>
TW_INLINE void with_padding(M m, N n, const Source& source, Use use) {
  constexpr bool kExact =
      (kRowUnit == 1 || always_multiple<M>(kRowUnit)) && always_multiple<N>(kColUnit);
  if constexpr (kExact && !Source::kClipped) {
    use(source);
  } else if (m % kRowUnit == 0 && n % kColUnit == 0 && source.holds(m, n)) {
    use(source.unclipped());
  } else {
    use(source.clipped(m, n));
  }
}

}  // namespace gemm_detail
}  // namespace tw
