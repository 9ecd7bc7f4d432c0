/// Vec, and the operations that move lanes without changing a bit of them.
#pragma once

#include "isa/registers.h"

#if defined(TW_AVX512)
#include "isa/avx512.h"
#elif defined(TW_AVX2)
#include "isa/avx2.h"
#elif defined(TW_NEON)
#include "isa/neon.h"
#else
#include "isa/portable.h"
#endif

namespace tw {

/// kLanes elements of type T. Other than the cases below, a lane is 32 bits: a signed integer is
/// sign-extended, and the bits of an unsigned integer or of a narrow float are zero-extended.
template <class T>
struct Vec {
  isa::I32 r;
};
template <>
struct Vec<bool> {
  isa::Mask r;
};
template <>
struct Vec<f16> {
  isa::U16 r;
};
template <>
struct Vec<f32> {
  isa::F32 r;
};
template <>
struct Vec<i64> {
  isa::I64 lo, hi;
};
template <>
struct Vec<f64> {
  isa::F64 lo, hi;
};

template <class T>
TW_INLINE Vec<T> splat(T x) {
  if constexpr (Same<T, bool>) {
    return {isa::Mask(isa::Mask{} - x)};
  } else if constexpr (Same<T, f16>) {
    return {isa::repeat(x.bits, isa::EveryLane{})};
  } else if constexpr (NarrowFloat<T>) {
    return {isa::repeat(i32(x.bits), isa::EveryLane{})};
  } else if constexpr (sizeof(T) == 8) {
    const auto half = isa::repeat(x, isa::HalfOfLanes{});
    return {half, half};
  } else {
    return {isa::repeat(If<Float<T>, T, i32>(x), isa::EveryLane{})};
  }
}

/// 0, 1, 2, ... as i32 or i64.
template <class T>
TW_INLINE Vec<T> iota() {
  if constexpr (sizeof(T) == 8) {
    const auto half = isa::lane_numbers<T>(isa::HalfOfLanes{});
    return {half, half + kLanes / 2};
  } else {
    return {isa::lane_numbers<T>(isa::EveryLane{})};
  }
}

template <class T>
TW_INLINE T lane(Vec<T> v, int i) {
  if constexpr (Same<T, bool>) {
    return (isa::mask_bits(v.r) >> i & 1) != 0;
  } else if constexpr (NarrowFloat<T>) {
    return {Bits<T>(v.r[i])};
  } else if constexpr (sizeof(T) == 8) {
    return (i < kLanes / 2 ? v.lo : v.hi)[i & (kLanes / 2 - 1)];
  } else {
    return T(v.r[i]);
  }
}

/// The mask of the lanes whose number is less than `n`, which may be any value.
TW_INLINE Vec<bool> lanes_below(i64 n) {
  return {isa::first_lanes(u64(n) < kLanes ? i32(n) : i32(~n >> 63) & kLanes)};
}

TW_INLINE bool any(bool condition) { return condition; }
TW_INLINE bool any(Vec<bool> mask) { return isa::mask_bits(mask.r) != 0; }
TW_INLINE bool all(Vec<bool> mask) { return isa::mask_bits(mask.r) == (1U << kLanes) - 1; }

/// The number of the first active lane, or kLanes if there is none.
TW_INLINE int first_lane(Vec<bool> mask) {
  return __builtin_ctz(isa::mask_bits(mask.r) | 1U << kLanes);
}

template <class T>
TW_INLINE T select(bool condition, T a, T b) {
  return condition ? a : b;
}

template <class T>
TW_INLINE Vec<T> select(Vec<bool> mask, Vec<T> a, Vec<T> b) {
  if constexpr (Same<T, bool>) {
    return {isa::Mask((mask.r & a.r) | (~mask.r & b.r))};
  } else if constexpr (Same<T, f16>) {
    return {isa::pack<u16>(isa::blend(mask.r, isa::extend<u16>(a.r), isa::extend<u16>(b.r)))};
  } else if constexpr (sizeof(T) == 8) {
    const auto halves = isa::split_mask(mask.r);
    return {isa::blend(halves.lo, a.lo, b.lo), isa::blend(halves.hi, a.hi, b.hi)};
  } else {
    return {isa::blend(mask.r, a.r, b.r)};
  }
}

namespace detail {

/// The lanes of a type of at most 32 bits, each extended to 32.
template <class T>
TW_INLINE isa::I32 to_words(Vec<T> v) {
  if constexpr (Same<T, bool>) {
    return isa::blend(v.r, isa::I32{} + 1, isa::I32{});
  } else if constexpr (Same<T, f16>) {
    return isa::extend<u16>(v.r);
  } else {
    return isa::I32(v.r);
  }
}

/// The inverse of to_words.
template <class T>
TW_INLINE Vec<T> from_words(isa::I32 words) {
  if constexpr (Same<T, bool>) {
    return {isa::compare<isa::kNotEqual>(words, isa::I32{})};
  } else if constexpr (Same<T, f16>) {
    return {isa::pack<u16>(words)};
  } else {
    return {decltype(Vec<T>::r)(words)};
  }
}

/// Keeps as many low bits of each word as T has.
template <class T>
TW_INLINE Vec<T> wrap_words(isa::I32 words) {
  constexpr int kUnused = 32 - 8 * sizeof(T);
  return from_words<T>(Signed<T> ? words << kUnused >> kUnused : words & i32(~0U >> kUnused));
}

template <class Pattern, int kFirst, class T, int... kIndex>
TW_INLINE auto shuffle_register(Vec<T> a, Vec<T> b, isa::Indices<kIndex...>) {
  if constexpr (sizeof(T) == 8) {
    return __builtin_shufflevector(
        __builtin_shufflevector(a.lo, a.hi, (Pattern::source(kFirst + kIndex) % kLanes)...),
        __builtin_shufflevector(b.lo, b.hi, (Pattern::source(kFirst + kIndex) % kLanes)...),
        (Pattern::source(kFirst + kIndex) / kLanes * (kLanes / 2) + kIndex)...);
  } else {
    return __builtin_shufflevector(a.r, b.r, Pattern::source(kIndex)...);
  }
}

}  // namespace detail

/// Lane i of the result is lane `Pattern::source(i)` of `a` followed by `b`.
template <class Pattern, class T>
TW_INLINE Vec<T> shuffle(Vec<T> a, Vec<T> b) {
  if constexpr (Same<T, bool>) {
    const Vec<i32> first{detail::to_words(a)}, second{detail::to_words(b)};
    return detail::from_words<bool>(shuffle<Pattern>(first, second).r);
  } else if constexpr (sizeof(T) == 8) {
    return {detail::shuffle_register<Pattern, 0>(a, b, isa::HalfOfLanes{}),
            detail::shuffle_register<Pattern, kLanes / 2>(a, b, isa::HalfOfLanes{})};
  } else {
    return {detail::shuffle_register<Pattern, 0>(a, b, isa::EveryLane{})};
  }
}

/// Reads the same bits as another type of the same width. Any byte but zero is a true bool.
template <class To, class From>
TW_INLINE To bitcast(From x) {
  static_assert(sizeof(To) == sizeof(From));
  if constexpr (Same<To, bool>) {
    return __builtin_bit_cast(u8, x) != 0;
  } else {
    return __builtin_bit_cast(To, x);
  }
}

template <class To, class From>
TW_INLINE Vec<To> bitcast(Vec<From> v) {
  static_assert(sizeof(To) == sizeof(From));
  if constexpr (Same<To, From>) {
    return v;
  } else if constexpr (sizeof(To) == 8) {
    using Half = decltype(Vec<To>::lo);
    return {Half(v.lo), Half(v.hi)};
  } else if constexpr (sizeof(To) == 4 || Signed<To> == Signed<From>) {
    return detail::from_words<To>(detail::to_words(v));
  } else {
    return detail::wrap_words<To>(detail::to_words(v));
  }
}

/// Applies a scalar function to each lane, for the rare operations that have no vector form.
template <auto kFunction, class T, class... Rest>
TW_OUT_OF_LINE Vec<T> each_lane(Vec<T> first, Rest... rest) {
  T results[kLanes];
  for (int i = 0; i < kLanes; ++i) results[i] = kFunction(lane(first, i), lane(rest, i)...);
  return read_unaligned<Vec<T>>(results);
}

}  // namespace tw
