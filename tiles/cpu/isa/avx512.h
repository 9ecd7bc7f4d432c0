/// The primitives of AVX-512 F, BW, DQ and VL. A mask is one bit per lane.
#pragma once

#include "avx.h"

namespace tw::isa {

/// The element type that the builtins expect in 64-bit integer lanes.
using Quads = Vector<long long, 8>;
constexpr int kCurrentRounding = 4;

template <Comparison kHow>
TW_INLINE Mask compare(F32 a, F32 b) {
  return __builtin_ia32_cmpps512_mask(a, b, kHow, Mask(-1), kCurrentRounding);
}
template <Comparison kHow>
TW_INLINE HalfMask compare(F64 a, F64 b) {
  return __builtin_ia32_cmppd512_mask(a, b, kHow, HalfMask(-1), kCurrentRounding);
}
template <Comparison kHow>
TW_INLINE Mask compare(I32 a, I32 b) {
  return __builtin_ia32_cmpd512_mask(a, b, kHow, Mask(-1));
}
template <Comparison kHow>
TW_INLINE HalfMask compare(I64 a, I64 b) {
  return __builtin_ia32_cmpq512_mask(Quads(a), Quads(b), kHow, HalfMask(-1));
}

#ifdef __clang__
#define TW_BLEND(suffix, mask, a, b) __builtin_ia32_select##suffix##_512(mask, a, b)
#else
#define TW_BLEND(suffix, mask, a, b) __builtin_ia32_blendm##suffix##_512_mask(b, a, mask)
#endif
TW_INLINE F32 blend(Mask mask, F32 a, F32 b) { return TW_BLEND(ps, mask, a, b); }
TW_INLINE I32 blend(Mask mask, I32 a, I32 b) { return TW_BLEND(d, mask, a, b); }
TW_INLINE F64 blend(HalfMask mask, F64 a, F64 b) { return TW_BLEND(pd, mask, a, b); }
TW_INLINE I64 blend(HalfMask mask, I64 a, I64 b) {
  return I64(TW_BLEND(q, mask, Quads(a), Quads(b)));
}
#undef TW_BLEND

TW_INLINE Pair<HalfMask> split_mask(Mask mask) { return {HalfMask(mask), HalfMask(mask >> 8)}; }
TW_INLINE Mask join_masks(HalfMask lo, HalfMask hi) { return __builtin_ia32_kunpckhi(hi, lo); }
TW_INLINE u32 mask_bits(Mask mask) { return mask; }
TW_INLINE Mask first_lanes(i32 count) { return Mask((1U << count) - 1); }

TW_INLINE F32 fma(F32 a, F32 b, F32 c) {
  return __builtin_ia32_vfmaddps512_mask(a, b, c, Mask(-1), kCurrentRounding);
}
TW_INLINE F64 fma(F64 a, F64 b, F64 c) {
  return __builtin_ia32_vfmaddpd512_mask(a, b, c, HalfMask(-1), kCurrentRounding);
}

template <Rounding kHow>
TW_INLINE F32 round(F32 x) {
  return __builtin_ia32_rndscaleps_mask(x, kHow, x, Mask(-1), kCurrentRounding);
}
template <Rounding kHow>
TW_INLINE F64 round(F64 x) {
  return __builtin_ia32_rndscalepd_mask(x, kHow, x, HalfMask(-1), kCurrentRounding);
}

TW_INLINE F32 exponent_of(F32 x) { TW_UNARY_INSTRUCTION(F32, "vgetexpps", x); }

TW_INLINE Split split_exponent(F32 x) {
  F32 fraction;
  asm("vgetmantps $15, %1, %0" : "=v"(fraction) : "v"(x));  // NaN if x is negative
  return {fraction, exponent_of(x) - exponent_of(fraction)};
}

/// x * 2^floor(n) in the active lanes, and zero in the others. An n of +inf gives +inf, even where
/// x is NaN.
TW_INLINE F32 scale(Mask mask, F32 x, F32 n) {
  asm("vscalefps %2, %1, %0%{%3%}%{z%}" : "=v"(x) : "v"(x), "v"(n), "Yk"(mask));
  return x;
}

/// These two give the entries of a table that the low four or five bits of each lane select.
TW_INLINE F32 look_up(F32 table, F32 index) { TW_BINARY_INSTRUCTION("vpermps", index, table); }
TW_INLINE F32 look_up(F32 first_half, F32 second_half, F32 index) {
  asm("vpermi2ps %2, %1, %0" : "+v"(index) : "v"(first_half), TW_SOURCE(second_half));
  return index;
}

template <class T>
TW_INLINE Vector<Bits<T>> pack(I32 x) {
  Vector<Bits<T>> packed;
  if constexpr (sizeof(T) == 1) asm("vpmovdb %1, %0" : "=v"(packed) : "v"(x));
  if constexpr (sizeof(T) == 2) asm("vpmovdw %1, %0" : "=v"(packed) : "v"(x));
  return packed;
}

TW_INLINE U32 round_to_bf16(F32 x) {
  // Adding half a step is right unless x is a tie above an even value; x is exact or such a tie
  // when none of the bits 0x17fff is set. The fix-up then puts back NaNs, made quiet.
  Mask rounds;
  U32 bits = U32(x);
  asm("vptestmd %2, %1, %0" : "=k"(rounds) : "v"(x), TW_SOURCE(U32{} + 0x17fff));
  asm("vpaddd %2, %0, %0%{%1%}" : "+v"(bits) : "Yk"(rounds), TW_SOURCE(U32{} + 0x8000));
  asm("vfixupimmps $0, %2, %1, %0" : "+v"(bits) : "v"(x), TW_SOURCE(U32{} + 0x22));
  return bits;
}

/// Converts to whichever pointer type this compiler's builtin wants.
struct Address {
  const void* p;
  template <class T>
  TW_INLINE operator T*() const {
    return static_cast<T*>(const_cast<void*>(p));
  }
};

// These must not be assembly: GCC 12 can delete a call to a function whose only store is an asm
// operand.
#define TW_MASKED_ACCESS(M, R, Lane, form)                                                      \
  TW_INLINE R load_masked(const void* p, M mask, R) {                                           \
    return R(__builtin_ia32_load##form##_mask(Address{p},                                       \
                                              Vector<Lane, sizeof(R) / sizeof(Lane)>{}, mask)); \
  }                                                                                             \
  TW_INLINE void store_masked(void* p, M mask, R x) {                                           \
    __builtin_ia32_store##form##_mask(Address{p}, Vector<Lane, sizeof(R) / sizeof(Lane)>(x),    \
                                      mask);                                                    \
  }
TW_MASKED_ACCESS(Mask, U8, char, dquqi128)
TW_MASKED_ACCESS(Mask, U16, short, dquhi256)
TW_MASKED_ACCESS(Mask, I32, int, dqusi512)
TW_MASKED_ACCESS(Mask, F32, float, ups512)
TW_MASKED_ACCESS(HalfMask, I64, long long, dqudi512)
TW_MASKED_ACCESS(HalfMask, F64, double, upd512)
#undef TW_MASKED_ACCESS

}  // namespace tw::isa
