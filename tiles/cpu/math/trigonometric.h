/// sin and cos for f32.
#pragma once

#include "polynomial.h"

namespace tw {
namespace detail {

/// x - n * pi / 2, for n below 2^20.
template <class R>
TW_INLINE R subtract_quadrants(R x, R n) {
  if constexpr (kHasFma) {
    x = isa::fma(n, all_lanes(-0x1.921fb6p0f), x);
    x = isa::fma(n, all_lanes(0x1.777a5cp-25f), x);
    return isa::fma(n, all_lanes(0x1.ee59dap-50f), x);
  } else {
    constexpr f64 kHead = 0x1.921fb544p0, kTail = 0x1.0b4611a626331p-34;
    const auto a = isa::widen<f64>(x), m = isa::widen<f64>(n);
    return isa::narrow<f32>(a.lo - m.lo * kHead - m.lo * kTail, a.hi - m.hi * kHead - m.hi * kTail);
  }
}

template <bool kCosine>
f32 sinusoid_of_any_size(f32 x) {
  return kCosine ? __builtin_cosf(x) : __builtin_sinf(x);
}

template <bool kCosine>
TW_INLINE Vec<f32> sinusoid(Vec<f32> x) {
  const F32 size = isa::magnitude(x.r);
  const F32 rounded = isa::fma(size, all_lanes(0x1.45f306p-1f), all_lanes(kRounder));
  const F32 r = subtract_quadrants(size, rounded - kRounder), square = r * r;
  // Both for |r| <= 0.8, which leaves room for a quadrant that was rounded the wrong way.
  const F32 sine =
      isa::fma(horner(square, -0x1.99122ap-13f, 0x1.1106b4p-7f, -0x1.555544p-3f) * square, r, r);
  const F32 cosine = horner(square, 0x1.999116p-16f, -0x1.6c0af4p-10f, 0x1.555548p-5f, -0.5f, 1.f);

  const U32 quadrant = U32(rounded) + u32(kCosine);
  const U32 sign = ((quadrant << 30) ^ (kCosine ? U32{} : U32(x.r))) & 0x80000000;
  const Vec<f32> result{F32(U32((quadrant & 1) == 0 ? sine : cosine) ^ sign)};

  const Vec<bool> is_huge = Vec<f32>{size} > splat(0x1p17f);
  if (__builtin_expect(!any(is_huge), 1)) return result;
  return select(is_huge, each_lane<sinusoid_of_any_size<kCosine>>(x), result);
}

}  // namespace detail

template <Same<f32> T>
TW_INLINE Vec<T> sin(Vec<T> x) {
  return detail::sinusoid<false>(x);
}

template <Same<f32> T>
TW_INLINE Vec<T> cos(Vec<T> x) {
  return detail::sinusoid<true>(x);
}

}  // namespace tw
