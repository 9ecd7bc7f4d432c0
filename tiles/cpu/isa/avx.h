/// The primitives that AVX2 and AVX-512 spell alike.
///
/// Assembly is used wherever the builtins differ between compilers or between their versions.
#pragma once

#include "portable.h"

// Given a choice, Clang always goes through memory.
#ifdef __clang__
#define TW_SOURCE "v"
#else
#define TW_SOURCE "vm"
#endif

/// Function bodies that consist of one instruction.
#define TW_UNARY_INSTRUCTION(Result, name, x)        \
  Result result;                                     \
  asm(name " %1, %0" : "=v"(result) : TW_SOURCE(x)); \
  return result
#define TW_BINARY_INSTRUCTION(name, a, b)                        \
  decltype(a) result;                                            \
  asm(name " %2, %1, %0" : "=v"(result) : "v"(a), TW_SOURCE(b)); \
  return result

namespace tw::isa {

TW_INLINE F32 lesser(F32 a, F32 b) { TW_BINARY_INSTRUCTION("vminps", a, b); }
TW_INLINE F64 lesser(F64 a, F64 b) { TW_BINARY_INSTRUCTION("vminpd", a, b); }
TW_INLINE F32 greater(F32 a, F32 b) { TW_BINARY_INSTRUCTION("vmaxps", a, b); }
TW_INLINE F64 greater(F64 a, F64 b) { TW_BINARY_INSTRUCTION("vmaxpd", a, b); }
TW_INLINE F32 sqrt(F32 x) { TW_UNARY_INSTRUCTION(F32, "vsqrtps", x); }
TW_INLINE F64 sqrt(F64 x) { TW_UNARY_INSTRUCTION(F64, "vsqrtpd", x); }
TW_INLINE F32 from_f16(U16 halves) { TW_UNARY_INSTRUCTION(F32, "vcvtph2ps", halves); }

TW_INLINE U16 to_f16(F32 x) {
  U16 halves;
  asm("vcvtps2ph $0, %1, %0" : "=v"(halves) : "v"(x));
  return halves;
}

template <class T>
TW_INLINE I32 extend(U16 packed) {
  if constexpr (Signed<T>) {
    TW_UNARY_INSTRUCTION(I32, "vpmovsxwd", packed);
  } else {
    TW_UNARY_INSTRUCTION(I32, "vpmovzxwd", packed);
  }
}

template <class T>
TW_INLINE I32 extend(U8 packed) {
  // Clang cannot put an 8-byte vector in an operand.
  const auto bytes = __builtin_bit_cast(If<sizeof(U8) == 8, f64, U8>, packed);
  if constexpr (Signed<T>) {
    TW_UNARY_INSTRUCTION(I32, "vpmovsxbd", bytes);
  } else {
    TW_UNARY_INSTRUCTION(I32, "vpmovzxbd", bytes);
  }
}

}  // namespace tw::isa
