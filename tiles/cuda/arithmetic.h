/// The scalar operations of src/ir/scalar_ops.cpp, on bool, i32, i64, f32 and f64.
#pragma once

#include "cuda/convert.h"

namespace tw {

// The device's own functions, whose errors NVIDIA documents to be within the language's bounds.
#define TW_FROM_LIBRARY(name)                        \
  TW_DEVICE f32 name(f32 x) { return ::name##f(x); } \
  TW_DEVICE f64 name(f64 x) { return ::name(x); }
TW_FROM_LIBRARY(sqrt)
TW_FROM_LIBRARY(floor)
TW_FROM_LIBRARY(ceil)
TW_FROM_LIBRARY(trunc)
TW_FROM_LIBRARY(rint)
TW_FROM_LIBRARY(round)
TW_FROM_LIBRARY(exp)
TW_FROM_LIBRARY(exp2)
TW_FROM_LIBRARY(log)
TW_FROM_LIBRARY(log2)
TW_FROM_LIBRARY(tanh)
TW_FROM_LIBRARY(erf)
TW_FROM_LIBRARY(sin)
TW_FROM_LIBRARY(cos)
#undef TW_FROM_LIBRARY

// NVRTC has no option that makes signed integers wrap.
#define TW_WRAPPING(name, symbol)                          \
  template <class T>                                       \
  TW_DEVICE T name(T a, T b) {                             \
    if constexpr (kFloat<T>) {                             \
      return a symbol b;                                   \
    } else {                                               \
      return static_cast<T>(to_bits(a) symbol to_bits(b)); \
    }                                                      \
  }
TW_WRAPPING(add, +)
TW_WRAPPING(sub, -)
TW_WRAPPING(mul, *)
#undef TW_WRAPPING

TW_DEVICE f32 fma(f32 a, f32 b, f32 c) { return ::fmaf(a, b, c); }
TW_DEVICE f64 fma(f64 a, f64 b, f64 c) { return ::fma(a, b, c); }
TW_DEVICE i32 fma(i32 a, i32 b, i32 c) { return add(mul(a, b), c); }
TW_DEVICE i64 fma(i64 a, i64 b, i64 c) { return add(mul(a, b), c); }

TW_DEVICE i32 neg(i32 a) { return sub(0, a); }
TW_DEVICE i64 neg(i64 a) { return sub(0LL, a); }
TW_DEVICE i32 abs(i32 a) { return a < 0 ? neg(a) : a; }
TW_DEVICE i64 abs(i64 a) { return a < 0 ? neg(a) : a; }
TW_DEVICE f32 abs(f32 a) { return ::fabsf(a); }
TW_DEVICE f64 abs(f64 a) { return ::fabs(a); }

template <class T>
TW_DEVICE T min(T a, T b) {
  return a < b || a != a ? a : b;
}

template <class T>
TW_DEVICE T max(T a, T b) {
  return a > b || a != a ? a : b;
}

/// For reductions, which may give either of two zeros.
template <class T>
TW_DEVICE T reduce_min(T a, T b) {
  return min(a, b);
}
template <class T>
TW_DEVICE T reduce_max(T a, T b) {
  return max(a, b);
}
TW_DEVICE f32 reduce_min(f32 a, f32 b) { return ptx::min_nan(a, b); }
TW_DEVICE f32 reduce_max(f32 a, f32 b) { return ptx::max_nan(a, b); }

template <class T>
TW_DEVICE T div(T a, T b) {
  if constexpr (kFloat<T>) {
    return a / b;
  } else {
    return b == 0 ? 0 : b == -1 ? neg(a) : a / b;
  }
}

template <class T>
TW_DEVICE T floormod(T a, T b) {
  if constexpr (kFloat<T>) {
    const f64 rest = ::fmod(static_cast<f64>(a), static_cast<f64>(b));
    if (rest == 0) return static_cast<T>(::copysign(0.0, static_cast<f64>(b)));
    return static_cast<T>((rest < 0) != (b < 0) ? rest + b : rest);
  } else {
    const T rest = b == 0 || b == -1 ? 0 : a % b;
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
  }
}

template <class T>
TW_DEVICE T floordiv(T a, T b) {
  if constexpr (kFloat<T>) {
    if (b == 0) return a / b;
    const f64 rest = ::fmod(static_cast<f64>(a), static_cast<f64>(b));
    const f64 quotient = rint((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0) ? 1 : 0);
    return static_cast<T>(quotient == 0 ? ::copysign(0.0, static_cast<f64>(a) / b) : quotient);
  } else {
    return div(a, b) - ((a < 0) != (b < 0) && floormod(a, b) != 0 ? 1 : 0);
  }
}

template <class T>
TW_DEVICE T pow(T base, T exponent) {
  if constexpr (kFloat<T>) {
    return static_cast<T>(::pow(static_cast<f64>(base), static_cast<f64>(exponent)));
  } else {
    if (exponent < 0 && base != 1 && base != -1) return 0;
    T result = 1;
    for (auto bits = to_bits(exponent); bits != 0; bits >>= 1, base = mul(base, base)) {
      if ((bits & 1) != 0) result = mul(result, base);
    }
    return result;
  }
}

TW_DEVICE f32 rsqrt(f32 x) { return ptx::rsqrt(x); }
TW_DEVICE f64 rsqrt(f64 x) { return 1 / sqrt(x); }

template <class T>
TW_DEVICE T sigmoid(T x) {
  const T small = exp(-abs(x));
  return (x < 0 ? small : 1) / (1 + small);
}

template <class T>
TW_DEVICE T bit_and(T a, T b) {
  return a & b;
}

template <class T>
TW_DEVICE T bit_or(T a, T b) {
  return a | b;
}

template <class T>
TW_DEVICE T bit_xor(T a, T b) {
  return a ^ b;
}

TW_DEVICE bool bit_not(bool a) { return !a; }
TW_DEVICE i32 bit_not(i32 a) { return ~a; }
TW_DEVICE i64 bit_not(i64 a) { return ~a; }

template <class T>
TW_DEVICE T shl(T a, T count) {
  return to_bits(count) < 8 * sizeof(T) ? static_cast<T>(to_bits(a) << count) : 0;
}

template <class T>
TW_DEVICE T shr(T a, T count) {
  return a >> (to_bits(count) < 8 * sizeof(T) ? count : 8 * sizeof(T) - 1);
}

}  // namespace tw
