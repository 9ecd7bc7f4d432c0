/// cast<To>(x), between every pair of element types.
///
/// | From  | To    | Result |
/// |-------|-------|--------|
/// | any   | float | the nearest value, ties to even; narrow floats are reached through f32 |
/// | float | int   | truncated and saturated; NaN gives 0 |
/// | int   | int   | wrapped |
/// | any   | bool  | x != 0 |
/// | bool  | any   | 0 or 1 |
#pragma once

#include "arithmetic.h"

namespace tw {
namespace detail {

template <class T>
using Float8 = If<Same<T, f8e4m3>, isa::Minifloat<4, 3, false>, isa::Minifloat<5, 2, true>>;

template <class From>
TW_INLINE Vec<f32> decode(Vec<From> v) {
  if constexpr (Same<From, bf16>) {
    return {isa::F32(isa::U32(v.r) << 16)};
  } else if constexpr (Same<From, f16>) {
    return {isa::from_f16(v.r)};
  } else {
    return {Float8<From>::decode(v.r)};
  }
}

template <class To>
TW_INLINE Vec<To> encode(Vec<f32> v) {
  if constexpr (Same<To, bf16>) {
    return {isa::I32(isa::round_to_bf16(v.r) >> 16)};
  } else if constexpr (Same<To, f16>) {
    return {isa::to_f16(v.r)};
  } else {
    return {Float8<To>::encode(v.r)};
  }
}

/// static_cast of each lane. A float must be in the range of an integer To.
template <class To, class From>
TW_INLINE Vec<To> convert(Vec<From> v) {
  using Word = If<Float<To>, f32, i32>;
  if constexpr (sizeof(From) == 8 && sizeof(To) == 8) {
    using Half = decltype(Vec<To>::lo);
    return {__builtin_convertvector(v.lo, Half), __builtin_convertvector(v.hi, Half)};
  } else if constexpr (sizeof(From) == 8) {
    return convert<To>(Vec<Word>{isa::narrow<Word>(v.lo, v.hi)});
  } else if constexpr (Integer<From> && Integer<To> && sizeof(To) < 8) {
    return wrap_words<To>(v.r);
  } else {
    const auto source = If<Same<From, u32>, isa::U32, decltype(v.r)>(v.r);
    if constexpr (sizeof(To) == 8) {
      const auto halves = isa::widen<To>(source);
      return {halves.lo, halves.hi};
    } else {
      return {__builtin_convertvector(source, isa::Vector<Word>)};
    }
  }
}

template <class To, class From>
TW_INLINE Vec<To> saturate(Vec<From> v) {
  if constexpr (Same<From, f32> && (Same<To, i64> || Same<To, u32>)) {
    return saturate<To>(convert<f64>(v));
  } else {
    const Vec<From> highest = splat(From(kHighest<To>)), zero = splat(From(0));
    const Vec<From> raised = greater(select(is_nan(v), zero, v), splat(From(kLowest<To>)));
    if constexpr (sizeof(To) == sizeof(From)) {
      // `highest` was rounded up, out of the range of To.
      const Vec<bool> overflows = v >= highest;
      return select(overflows, splat(kHighest<To>), convert<To>(select(overflows, zero, raised)));
    } else if constexpr (Same<To, u32>) {
      return convert<u32>(convert<i64>(lesser(raised, highest)));
    } else {
      return {convert<i32>(lesser(raised, highest)).r};
    }
  }
}

}  // namespace detail

template <class To, class From>
TW_INLINE Vec<To> cast(Vec<From> v) {
  if constexpr (Same<To, From>) {
    return v;
  } else if constexpr (NarrowFloat<From>) {
    return cast<To>(detail::decode(v));
  } else if constexpr (NarrowFloat<To>) {
    return detail::encode<To>(cast<f32>(v));
  } else if constexpr (Same<To, bool>) {
    return v != splat(From(0));
  } else if constexpr (Same<From, bool>) {
    return select(v, splat(To(1)), splat(To(0)));
  } else if constexpr (Float<From> && Integer<To>) {
    return detail::saturate<To>(v);
  } else {
    return detail::convert<To>(v);
  }
}

template <class To, class From>
TW_INLINE To cast(From x) {
  if constexpr (Same<From, bf16> && Same<To, f32>) {
    return bitcast<f32>(u32(x.bits) << 16);
  } else if constexpr (NarrowFloat<From> || NarrowFloat<To> || (Float<From> && Integer<To>)) {
    return lane(cast<To>(splat(x)), 0);
  } else {
    return To(x);
  }
}

}  // namespace tw
