/// The f64 functions, which come from the C library: from glibc's libmvec if TW_LIBMVEC is defined
/// (link with -lmvec; needs glibc 2.35), and otherwise one lane at a time.
#pragma once

#include "../arithmetic.h"

#if defined(TW_LIBMVEC) && defined(__x86_64__)

#if defined(TW_AVX512)
#define TW_VECTOR_ABI "_ZGVeN8"
#elif defined(TW_AVX2)
#define TW_VECTOR_ABI "_ZGVdN4"
#else
#define TW_VECTOR_ABI "_ZGVbN2"
#endif

#define TW_VECTOR_FORM(name, parameter_codes, ...)                                                \
  namespace libmvec {                                                                             \
  __attribute__((const)) isa::F64 name(__VA_ARGS__) asm(TW_VECTOR_ABI parameter_codes "_" #name); \
  }                                                                                               \
  TW_ON_REGISTERS(Same<f64>, name, libmvec::name)

#else

#define TW_VECTOR_FORM(name, parameter_codes, ...)                          \
  template <Same<f64> T, class... Rest>                                     \
  TW_INLINE Vec<T> name(Vec<T> first, Rest... rest) {                       \
    return each_lane<[](auto... x) { return name(x...); }>(first, rest...); \
  }

#endif

#define TW_FROM_LIBM(name)                                  \
  TW_INLINE f64 name(f64 x) { return __builtin_##name(x); } \
  TW_VECTOR_FORM(name, "v", isa::F64)

namespace tw {

TW_FROM_LIBM(exp)
TW_FROM_LIBM(exp2)
TW_FROM_LIBM(log)
TW_FROM_LIBM(log2)
TW_FROM_LIBM(tanh)
TW_FROM_LIBM(erf)
TW_FROM_LIBM(sin)
TW_FROM_LIBM(cos)

TW_INLINE f64 pow(f64 x, f64 y) { return __builtin_pow(x, y); }
TW_VECTOR_FORM(pow, "vv", isa::F64, isa::F64)

}  // namespace tw

#undef TW_FROM_LIBM
#undef TW_VECTOR_FORM
#undef TW_VECTOR_ABI
