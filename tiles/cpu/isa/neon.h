/// The primitives of AArch64 that generic vector code does not reach.
#pragma once

#include "portable.h"

#define TW_UNARY_INSTRUCTION(Result, text, x) \
  Result result;                              \
  asm(text : "=w"(result) : "w"(x));          \
  return result

namespace tw::isa {

#if __has_builtin(__builtin_elementwise_fma)
TW_INLINE F32 fma(F32 a, F32 b, F32 c) { return __builtin_elementwise_fma(a, b, c); }
TW_INLINE F64 fma(F64 a, F64 b, F64 c) { return __builtin_elementwise_fma(a, b, c); }
#elif __has_builtin(__builtin_aarch64_fmav4sf)
TW_INLINE F32 fma(F32 a, F32 b, F32 c) { return __builtin_aarch64_fmav4sf(a, b, c); }
TW_INLINE F64 fma(F64 a, F64 b, F64 c) { return __builtin_aarch64_fmav2df(a, b, c); }
#else
TW_INLINE F32 fma(F32 a, F32 b, F32 c) {
  asm("fmla %0.4s, %1.4s, %2.4s" : "+w"(c) : "w"(a), "w"(b));
  return c;
}
TW_INLINE F64 fma(F64 a, F64 b, F64 c) {
  asm("fmla %0.2d, %1.2d, %2.2d" : "+w"(c) : "w"(a), "w"(b));
  return c;
}
#endif

TW_INLINE F32 sqrt(F32 x) { TW_UNARY_INSTRUCTION(F32, "fsqrt %0.4s, %1.4s", x); }
TW_INLINE F64 sqrt(F64 x) { TW_UNARY_INSTRUCTION(F64, "fsqrt %0.2d, %1.2d", x); }
TW_INLINE F32 from_f16(U16 halves) { TW_UNARY_INSTRUCTION(F32, "fcvtl %0.4s, %1.4h", halves); }
TW_INLINE U16 to_f16(F32 x) { TW_UNARY_INSTRUCTION(U16, "fcvtn %0.4h, %1.4s", x); }

#define TW_ROUND(R, operands)                                                      \
  template <Rounding kHow>                                                         \
  TW_INLINE R round(R x) {                                                         \
    R whole;                                                                       \
    if constexpr (kHow == kToEven) asm("frintn " operands : "=w"(whole) : "w"(x)); \
    if constexpr (kHow == kDown) asm("frintm " operands : "=w"(whole) : "w"(x));   \
    if constexpr (kHow == kUp) asm("frintp " operands : "=w"(whole) : "w"(x));     \
    if constexpr (kHow == kToZero) asm("frintz " operands : "=w"(whole) : "w"(x)); \
    return whole;                                                                  \
  }
TW_ROUND(F32, "%0.4s, %1.4s")
TW_ROUND(F64, "%0.2d, %1.2d")
#undef TW_ROUND

template <class T>
TW_INLINE I32 extend(U16 packed) {
  if constexpr (Signed<T>) {
    TW_UNARY_INSTRUCTION(I32, "sxtl %0.4s, %1.4h", packed);
  } else {
    TW_UNARY_INSTRUCTION(I32, "uxtl %0.4s, %1.4h", packed);
  }
}

template <class To>
TW_INLINE Pair<Vector<To, 2>> widen(F32 x) {
  Pair<F64> wide;
  asm("fcvtl %0.2d, %1.2s" : "=w"(wide.lo) : "w"(x));
  asm("fcvtl2 %0.2d, %1.4s" : "=w"(wide.hi) : "w"(x));
  return {__builtin_convertvector(wide.lo, Vector<To, 2>),
          __builtin_convertvector(wide.hi, Vector<To, 2>)};
}

template <class To>
TW_INLINE Pair<Vector<To, 2>> widen(I32 x) {
  Pair<I64> wide;
  asm("sxtl %0.2d, %1.2s" : "=w"(wide.lo) : "w"(x));
  asm("sxtl2 %0.2d, %1.4s" : "=w"(wide.hi) : "w"(x));
  return {__builtin_convertvector(wide.lo, Vector<To, 2>),
          __builtin_convertvector(wide.hi, Vector<To, 2>)};
}

template <Integer To>
TW_INLINE Vector<To> narrow(F64 lo, F64 hi) {
  return narrow<To>(__builtin_convertvector(lo, I64), __builtin_convertvector(hi, I64));
}

/// Clang 14 would round twice, by way of f64.
template <Float To>
TW_INLINE F32 narrow(I64 lo, I64 hi) {
  const auto convert = [](i64 x) {
    f32 result;
    asm("scvtf %s0, %1" : "=w"(result) : "r"(x));
    return result;
  };
  return F32{convert(lo[0]), convert(lo[1]), convert(hi[0]), convert(hi[1])};
}

}  // namespace tw::isa
