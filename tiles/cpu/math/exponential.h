/// exp, exp2 and tanh for f32.
#pragma once

#include "polynomial.h"

namespace tw {
namespace detail {

/// x - n * ln(2). The first step is exact: without FMA, because its constant is short.
template <class R>
TW_INLINE R subtract_ln2s(R x, R n) {
  const R rough = isa::fma(n, all_lanes(kHasFma ? -kLn2 : -0x1.62e4p-1f), x);
  return isa::fma(n, all_lanes(kHasFma ? 0x1.05c61p-29f : -0x1.7f7d1cp-20f), rough);
}

#ifdef TW_AVX512

/// 2^x or e^x, as 2^n * (1 + r * p(r)) with n a multiple of 1/32 and |r| <= 1/64.
///
/// Nothing is clamped. A huge x leaves nonsense in r, but the quadratic is positive everywhere, so
/// the result overflows as it should. Lanes that would underflow to zero are masked off, which also
/// spares them a microcode assist.
template <bool kBase2>
TW_INLINE F32 exponential(F32 x) {
  // 2^(i/32)
  constexpr F32 kLow{0x1p0f,        0x1.059b0ep0f, 0x1.0b5586p0f, 0x1.11301ep0f,
                     0x1.172b84p0f, 0x1.1d4874p0f, 0x1.2387a6p0f, 0x1.29e9ep0f,
                     0x1.306fep0f,  0x1.371a74p0f, 0x1.3dea64p0f, 0x1.44e086p0f,
                     0x1.4bfdaep0f, 0x1.5342b6p0f, 0x1.5ab07ep0f, 0x1.6247ecp0f};
  constexpr F32 kHigh{0x1.6a09e6p0f, 0x1.71f75ep0f, 0x1.7a1148p0f, 0x1.82589ap0f,
                      0x1.8ace54p0f, 0x1.93737cp0f, 0x1.9c4918p0f, 0x1.a5503cp0f,
                      0x1.ae89fap0f, 0x1.b7f77p0f,  0x1.c199bep0f, 0x1.cb720ep0f,
                      0x1.d5818ep0f, 0x1.dfc974p0f, 0x1.ea4afap0f, 0x1.f50766p0f};
  const F32 rounder = all_lanes(kRounder / 32);
  const F32 rounded = kBase2 ? x + rounder : isa::fma(x, all_lanes(kLog2E), rounder);
  const F32 n = rounded - rounder;
  const F32 r = kBase2 ? x - n : subtract_ln2s(x, n);
  const F32 p =
      kBase2 ? horner(r, 0x1.ebfbd4p-3f, 0x1.62e584p-1f) : horner(r, 0x1.fffff8p-2f, 0x1.0000f6p0f);
  const F32 step = isa::look_up(kLow, kHigh, rounded);
  const isa::Mask is_nonzero = isa::compare<isa::kNotLess>(x, all_lanes(kBase2 ? -150.f : -104.f));
  return isa::scale(is_nonzero, isa::fma(step * r, p, step), n);
}

#else

/// 2^x or e^x, as 2^n * p(r) with n an integer and |r| <= 1/2.
template <bool kBase2>
TW_INLINE F32 exponential(F32 x) {
  // 2^n is applied as two factors, so that results can be subnormal or infinite. At the lower limit
  // both are exactly zero, so a very negative x costs no microcode assist for underflow.
  x = isa::greater(all_lanes(kBase2 ? -254.f : -176.f), x);
  x = isa::lesser(all_lanes(kBase2 ? 129.f : 89.f), x);
  const F32 rounder = all_lanes(kRounder + 2 * 127);
  const F32 rounded = kBase2 ? x + rounder : isa::fma(x, all_lanes(kLog2E), rounder);
  const F32 n = rounded - rounder;
  const F32 r = kBase2 ? x - n : subtract_ln2s(x, n);
  // Without FMA, one more term makes up for the extra roundings.
  F32 p;
  if constexpr (kBase2 && kHasFma) {
    p = horner(r, 0x1.5bd97cp-10f, 0x1.3ce8b2p-7f, 0x1.c6b6dap-5f, 0x1.ebf9c2p-3f, 0x1.62e42ap-1f,
               1.f);
  } else if constexpr (kBase2) {
    p = horner(r, 0x1.416b5p-13f, 0x1.5f082ep-10f, 0x1.3b2dep-7f, 0x1.c6af7cp-5f, 0x1.ebfbdcp-3f,
               0x1.62e43p-1f, 1.f);
  } else if constexpr (kHasFma) {
    p = horner(r, 0x1.0fa334p-7f, 0x1.573a24p-5f, 0x1.555a7ap-3f, 0x1.fffdc6p-2f, 0x1.fffff6p-1f,
               1.f);
  } else {
    p = horner(r, 0x1.6a50bep-10f, 0x1.123976p-7f, 0x1.5558acp-5f, 0x1.555492p-3f, 0x1.fffffcp-2f,
               1.f, 1.f);
  }
  const U32 first = U32(rounded) >> 1 << 23;
  return p * F32(first) * F32((U32(rounded) << 23) - first);
}

#endif

/// e^x - 1 for |x| < 80. It takes ln(2) as one constant, whose error grows with |x|; that suits
/// callers that flatten out as fast as e^-|x|.
template <class R>
TW_INLINE R exponential_minus_one(R x) {
  const R rounder = all_lanes(kRounder + 127);
  const R rounded = isa::fma(x, all_lanes(kLog2E), rounder);
  const R r = isa::fma(rounded - rounder, all_lanes(-kLn2), x);
  // (e^r - 1 - r) / r^2 for |r| <= ln(2) / 2
  const R p =
      horner(r, 0x1.6b99ep-10f, 0x1.122534p-7f, 0x1.5556f4p-5f, 0x1.5554b4p-3f, 0x1.fffffep-2f);
  const R power = R(U32(rounded) << 23);
  return isa::fma(isa::fma(p * r, r, r), power, power - 1);
}

}  // namespace detail

template <Same<f32> T>
TW_INLINE Vec<T> exp(Vec<T> x) {
  return {detail::exponential<false>(x.r)};
}

template <Same<f32> T>
TW_INLINE Vec<T> exp2(Vec<T> x) {
  return {detail::exponential<true>(x.r)};
}

template <Same<f32> T>
TW_INLINE Vec<T> tanh(Vec<T> x) {
  using namespace detail;
  const F32 size = isa::lesser(all_lanes(10.f), isa::magnitude(x.r));
  const F32 q = exponential_minus_one(size + size);
  return {isa::with_sign(q / (q + 2), x.r)};
}

}  // namespace tw
