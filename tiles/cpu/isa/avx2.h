/// The primitives of AVX2 with FMA and F16C.
#pragma once

#include "avx.h"

namespace tw::isa {

template <class R>
TW_INLINE R blend(Mask mask, R a, R b) {
  return R(__builtin_ia32_blendvps256(F32(b), F32(a), F32(mask)));
}
template <class R>
TW_INLINE R blend(HalfMask mask, R a, R b) {
  return R(__builtin_ia32_blendvpd256(F64(b), F64(a), F64(mask)));
}

#if __has_builtin(__builtin_elementwise_fma)
TW_INLINE F32 fma(F32 a, F32 b, F32 c) { return __builtin_elementwise_fma(a, b, c); }
TW_INLINE F64 fma(F64 a, F64 b, F64 c) { return __builtin_elementwise_fma(a, b, c); }
#else
TW_INLINE F32 fma(F32 a, F32 b, F32 c) { return __builtin_ia32_vfmaddps256(a, b, c); }
TW_INLINE F64 fma(F64 a, F64 b, F64 c) { return __builtin_ia32_vfmaddpd256(a, b, c); }
#endif

template <Rounding kHow>
TW_INLINE F32 round(F32 x) {
  return __builtin_ia32_roundps256(x, kHow);
}
template <Rounding kHow>
TW_INLINE F64 round(F64 x) {
  return __builtin_ia32_roundpd256(x, kHow);
}

template <class T>
TW_INLINE Vector<Bits<T>> pack(I32 x) {
  using Words = Vector<i16, 8>;
  const auto lo = __builtin_shufflevector(x, x, 0, 1, 2, 3);
  const auto hi = __builtin_shufflevector(x, x, 4, 5, 6, 7);
  const Words words =
      Signed<T> ? __builtin_ia32_packssdw128(lo, hi) : __builtin_ia32_packusdw128(lo, hi);
  if constexpr (sizeof(T) == 2) {
    return U16(words);
  } else {
    const auto bytes = Signed<T> ? __builtin_ia32_packsswb128(words, words)
                                 : __builtin_ia32_packuswb128(words, words);
    return __builtin_bit_cast(U8, Vector<i64, 2>(bytes)[0]);
  }
}

/// A mask for 64-bit lanes covers both of their words, so one instruction serves both widths.
template <class M, class R>
TW_INLINE R load_masked(const void* p, M mask, R) requires(sizeof(R) == 32) {
  return R(__builtin_ia32_maskloadd256(static_cast<const I32*>(p), I32(mask)));
}

template <class M, class R>
TW_INLINE void store_masked(void* p, M mask, R x) requires(sizeof(R) == 32) {
  __builtin_ia32_maskstored256(static_cast<I32*>(p), I32(mask), I32(x));
}

}  // namespace tw::isa
