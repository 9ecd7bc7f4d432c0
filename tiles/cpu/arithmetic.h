/// Exact arithmetic on i32, i64, f32 and f64, and logic on bool.
///
/// Each function takes scalars or vectors, and gives the same element either way. Integers wrap.
#pragma once

#include "lanes.h"

/// Defines `name` on vectors by applying `function` to each of their registers.
#define TW_ON_REGISTERS(Kind, name, function)                                  \
  template <Kind T, class... Rest>                                             \
  TW_INLINE Vec<T> name(Vec<T> first, Rest... rest) {                          \
    if constexpr (sizeof(T) == 8) {                                            \
      return {function(first.lo, rest.lo...), function(first.hi, rest.hi...)}; \
    } else {                                                                   \
      return {function(first.r, rest.r...)};                                   \
    }                                                                          \
  }

/// Defines `name` on float scalars as one lane of its vector form.
#define TW_AS_ONE_LANE(name)                               \
  template <Float T, class... Rest>                        \
  TW_INLINE T name(T first, Rest... rest) {                \
    return lane(name(splat(first), splat<T>(rest)...), 0); \
  }

namespace tw {

// NOLINTBEGIN(bugprone-macro-parentheses)
#define TW_OPERATOR(name, op)                 \
  template <class T>                          \
  TW_INLINE Vec<T> name(Vec<T> a, Vec<T> b) { \
    if constexpr (sizeof(T) == 8) {           \
      return {a.lo op b.lo, a.hi op b.hi};    \
    } else {                                  \
      return {decltype(a.r)(a.r op b.r)};     \
    }                                         \
  }
#define TW_BIT_OPERATOR(name, op) \
  TW_OPERATOR(name, op)           \
  template <class T>              \
  TW_INLINE T name(T a, T b) {    \
    return T(a op b);             \
  }
// NOLINTEND(bugprone-macro-parentheses)
TW_OPERATOR(operator+, +)
TW_OPERATOR(operator-, -)
TW_OPERATOR(operator*, *)
TW_BIT_OPERATOR(bit_and, &)
TW_BIT_OPERATOR(bit_or, |)
TW_BIT_OPERATOR(bit_xor, ^)
#undef TW_BIT_OPERATOR
#undef TW_OPERATOR

template <class T>
TW_INLINE Vec<T> operator-(Vec<T> v) {
  if constexpr (sizeof(T) == 8) {
    return {-v.lo, -v.hi};
  } else {
    return {-v.r};
  }
}

template <class T>
TW_INLINE T bit_not(T x) {
  return bit_xor(x, T(-1));
}
template <class T>
TW_INLINE Vec<T> bit_not(Vec<T> v) {
  return bit_xor(v, splat(T(-1)));
}

#define TW_COMPARISON(op, how, x, y)                                                              \
  template <class T>                                                                              \
  TW_INLINE Vec<bool> operator op(Vec<T> a, Vec<T> b) {                                           \
    if constexpr (sizeof(T) == 8) {                                                               \
      return {                                                                                    \
          isa::join_masks(isa::compare<how>((x).lo, (y).lo), isa::compare<how>((x).hi, (y).hi))}; \
    } else {                                                                                      \
      return {isa::compare<how>((x).r, (y).r)};                                                   \
    }                                                                                             \
  }
TW_COMPARISON(==, isa::kEqual, a, b)
TW_COMPARISON(!=, isa::kNotEqual, a, b)
TW_COMPARISON(<, isa::kLess, a, b)
TW_COMPARISON(<=, isa::kLessEqual, a, b)
TW_COMPARISON(>, isa::kLess, b, a)
TW_COMPARISON(>=, isa::kLessEqual, b, a)
#undef TW_COMPARISON

TW_INLINE Vec<bool> operator!=(Vec<bool> a, Vec<bool> b) { return bit_xor(a, b); }
TW_INLINE Vec<bool> operator==(Vec<bool> a, Vec<bool> b) { return bit_not(a != b); }

template <class X>
TW_INLINE auto is_nan(X x) {
  return x != x;  // NOLINT(misc-redundant-expression)
}

namespace detail {

/// The element type of a scalar or a vector.
template <class X>
struct ElementOf {
  using Type = X;
};
template <class T>
struct ElementOf<Vec<T>> {
  using Type = T;
};
template <class X>
using Element = typename ElementOf<X>::Type;

/// `value` as a scalar or a vector, whichever X is.
template <class X>
TW_INLINE X constant(Element<X> value) {
  if constexpr (Same<X, Element<X>>) {
    return value;
  } else {
    return splat(value);
  }
}

// Functions of a parameter R serve both scalars and single registers.

template <class R>
constexpr int kTopBit = Same<R, i64> || Same<R, isa::I64> ? 63 : 31;

template <class R>
TW_INLINE R shift_left(R x, R count) {
  return (count & ~kTopBit<R>) == 0 ? x << (count & kTopBit<R>) : R{};
}

template <class R>
TW_INLINE R shift_right(R x, R count) {
  return x >> ((count & ~kTopBit<R>) == 0 ? count : R{} + kTopBit<R>);
}

template <class R>
TW_INLINE R integer_abs(R x) {
  return x < 0 ? -x : x;
}

template <class R>
TW_INLINE R integer_quotient(R a, R b) {
  // For the two divisors that can trap, 0 and -1, the quotient is a * b.
  const auto is_safe = ((b + 1) & ~1) != 0;
  const R divisor = is_safe ? b : R{} + 1;
  const R dividend = is_safe ? a : a * b;
  if constexpr (Same<R, isa::I32>) {
    if (!__builtin_constant_p(divisor)) {
      const auto x = isa::widen<f64>(dividend), y = isa::widen<f64>(divisor);
      return isa::narrow<i32>(x.lo / y.lo, x.hi / y.hi);
    }
  }
  return dividend / divisor;
}

template <class R>
TW_INLINE R integer_floor_quotient(R a, R b) {
  const R quotient = integer_quotient(a, b);
  const R remainder = b == 0 ? R{} : a - quotient * b;
  return remainder == 0 ? quotient : quotient + ((remainder ^ b) >> kTopBit<R>);
}

template <class R>
TW_INLINE R integer_floor_remainder(R a, R b) {
  return b == 0 ? R{} : a - integer_floor_quotient(a, b) * b;
}

template <class R>
TW_INLINE R float_quotient(R a, R b) {
  return a / b;
}

template <class R>
TW_INLINE R round_half_away(R x) {
  // Exactly a half would also carry the last value below 0.5 up to 1.
  constexpr If<Same<R, isa::F32>, f32, f64> kAlmostHalf =
      Same<R, isa::F32> ? 0.5 - 0x1p-25 : 0.5 - 0x1p-54;
  return isa::round<isa::kToZero>(x + isa::with_sign(R{} + kAlmostHalf, x));
}

/// These two give `b` where the operands are equal or either is NaN.
TW_ON_REGISTERS(class, lesser, isa::lesser)
TW_ON_REGISTERS(class, greater, isa::greater)
template <class T>
TW_INLINE T lesser(T a, T b) requires Same<T, Element<T>> {
  return isa::lesser(a, b);
}
template <class T>
TW_INLINE T greater(T a, T b) requires Same<T, Element<T>> {
  return isa::greater(a, b);
}

}  // namespace detail

/// These two give NaN if either operand is NaN, and `a` if the operands are equal.
template <class X>
TW_INLINE X min(X a, X b) {
  if constexpr (Float<detail::Element<X>>) return select(is_nan(b), b, detail::lesser(b, a));
  return detail::lesser(b, a);
}
template <class X>
TW_INLINE X max(X a, X b) {
  if constexpr (Float<detail::Element<X>>) return select(is_nan(b), b, detail::greater(b, a));
  return detail::greater(b, a);
}

// Integers.

#define TW_ON_INTEGERS(name, function)      \
  TW_ON_REGISTERS(Integer, name, function)  \
  template <Integer T, class... Rest>       \
  TW_INLINE T name(T first, Rest... rest) { \
    return function(first, T(rest)...);     \
  }
TW_ON_INTEGERS(abs, detail::integer_abs)
/// A count that is negative or not less than the width shifts every bit out.
TW_ON_INTEGERS(shl, detail::shift_left)
TW_ON_INTEGERS(shr, detail::shift_right)
/// Division never traps: a divisor of zero gives zero, as quotient and as remainder.
TW_ON_INTEGERS(div, detail::integer_quotient)
TW_ON_INTEGERS(floordiv, detail::integer_floor_quotient)
TW_ON_INTEGERS(floormod, detail::integer_floor_remainder)
#undef TW_ON_INTEGERS

/// A negative exponent gives the truncated reciprocal, or zero if the base is zero.
template <class X>
TW_INLINE X pow(X base, X exponent) requires Integer<detail::Element<X>> {
  const X zero = detail::constant<X>(0), one = detail::constant<X>(1);
  X result = select(bit_and(exponent < zero, abs(base) != one), zero, one);
  exponent = select(exponent < zero, bit_and(exponent, one), exponent);
  for (; any(exponent != zero); exponent = shr(exponent, one)) {
    result = select(bit_and(exponent, one) != zero, result * base, result);
    base = base * base;
  }
  return result;
}

// Floats.

TW_ON_REGISTERS(Float, abs, isa::magnitude)
TW_ON_REGISTERS(Float, div, detail::float_quotient)
TW_ON_REGISTERS(Float, sqrt, isa::sqrt)
/// Rounds once if kHasFma, and otherwise twice.
TW_ON_REGISTERS(Float, fma, isa::fma)
TW_ON_REGISTERS(Float, floor, isa::round<isa::kDown>)
TW_ON_REGISTERS(Float, ceil, isa::round<isa::kUp>)
TW_ON_REGISTERS(Float, trunc, isa::round<isa::kToZero>)
/// Ties go to the even neighbour in rint, and away from zero in round.
TW_ON_REGISTERS(Float, rint, isa::round<isa::kToEven>)
TW_ON_REGISTERS(Float, round, detail::round_half_away)

TW_AS_ONE_LANE(floor)
TW_AS_ONE_LANE(ceil)
TW_AS_ONE_LANE(trunc)
TW_AS_ONE_LANE(rint)
TW_AS_ONE_LANE(round)

TW_INLINE f32 abs(f32 x) { return __builtin_fabsf(x); }
TW_INLINE f64 abs(f64 x) { return __builtin_fabs(x); }
TW_INLINE f32 div(f32 a, f32 b) { return a / b; }
TW_INLINE f64 div(f64 a, f64 b) { return a / b; }
TW_INLINE f32 sqrt(f32 x) { return __builtin_sqrtf(x); }
TW_INLINE f64 sqrt(f64 x) { return __builtin_sqrt(x); }
TW_INLINE f32 fma(f32 a, f32 b, f32 c) { return kHasFma ? __builtin_fmaf(a, b, c) : a * b + c; }
TW_INLINE f64 fma(f64 a, f64 b, f64 c) { return kHasFma ? __builtin_fma(a, b, c) : a * b + c; }

/// These two follow Python; a divisor of zero gives NaN and a / b, as in NumPy.
template <Float T>
TW_INLINE T floormod(T a, T b) {
  const T remainder = T(__builtin_fmod(a, b));
  if (remainder == 0) return T(__builtin_copysign(0, b));
  return (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

template <Float T>
TW_INLINE T floordiv(T a, T b) {
  if (b == 0) return a / b;
  const T remainder = T(__builtin_fmod(a, b));
  T quotient = (a - remainder) / b;
  if (remainder != 0 && (remainder < 0) != (b < 0)) quotient -= 1;
  if (quotient == 0) return T(__builtin_copysign(0, a / b));
  const T whole = floor(quotient);
  return quotient - whole > T(0.5) ? whole + 1 : whole;
}

template <Float T>
TW_INLINE Vec<T> floormod(Vec<T> a, Vec<T> b) {
  return each_lane<[](T x, T y) { return floormod(x, y); }>(a, b);
}

template <Float T>
TW_INLINE Vec<T> floordiv(Vec<T> a, Vec<T> b) {
  return each_lane<[](T x, T y) { return floordiv(x, y); }>(a, b);
}

}  // namespace tw
