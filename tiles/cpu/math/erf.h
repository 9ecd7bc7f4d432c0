/// erf for f32.
#pragma once

#include "exponential.h"

namespace tw {

#ifdef TW_AVX512

/// One quintic for each of 16 pieces of [0, 4], in the distance from the centre of the piece.
template <Same<f32> T>
TW_INLINE Vec<T> erf(Vec<T> x) {
  using namespace detail;
  constexpr f32 kWidth = 33.f / 128;
  // A row for each power, starting with the highest.
  constexpr F32 kTerms[] = {
      {1.3795345e-1f, 7.910293e-2f, 1.3721428e-3f, -5.61131e-2f, -6.7728676e-2f, -4.1907154e-2f,
       -9.839513e-3f, 9.039337e-3f, 1.2951466e-2f, 9.374954e-3f, 4.8985737e-3f, 2.0129788e-3f,
       6.7472627e-4f, 1.884053e-4f, 4.4318676e-5f, 8.853677e-6f},
      {-6.690991e-3f, 1.292519e-1f, 1.8139683e-1f, 1.4364162e-1f, 5.8811255e-2f, -1.4067478e-2f,
       -4.7087632e-2f, -4.6066716e-2f, -2.9663656e-2f, -1.624469e-2f, -5.955061e-3f, -2.2521394e-3f,
       -1.4873751e-3f, -3.6021174e-4f, -7.780314e-4f, -4.1913605e-4f},
      {-3.7557748e-1f, -3.0517492e-1f, -1.3498434e-1f, 4.0609352e-2f, 1.4634477e-1f, 1.6587618e-1f,
       1.3010356e-1f, 7.986142e-2f, 4.0123727e-2f, 1.6863618e-2f, 6.002911e-3f, 1.8240126e-3f,
       4.755966e-4f, 1.0680779e-4f, 2.071681e-5f, 3.4778038e-6f},
      {-1.43426605e-5f, -2.7220044e-1f, -4.4596747e-1f, -4.7982132e-1f, -4.017548e-1f,
       -2.7610952e-1f, -1.5948683e-1f, -7.8411736e-2f, -3.3079218e-2f, -1.200723e-2f,
       -3.7861976e-3f, -1.0289912e-3f, -2.2959163e-4f, -4.678528e-5f, 3.4219536e-6f, 5.480037e-6f},
      {1.1283792f, 1.0558171f, 8.649471e-1f, 6.2037987e-1f, 3.8957676e-1f, 2.1418828e-1f,
       1.0310163e-1f, 4.345129e-2f, 1.6032714e-2f, 5.179391e-3f, 1.4649323e-3f, 3.6276356e-4f,
       7.864969e-5f, 1.4929238e-5f, 2.481107e-6f, 3.6101116e-7f},
      {0.f, 2.8459144e-1f, 5.34123e-1f, 7.2595984e-1f, 8.552718e-1f, 9.316981e-1f, 9.713021e-1f,
       9.892959e-1f, 9.964638e-1f, 9.989671e-1f, 9.997337e-1f, 9.9993944e-1f, 9.9998784e-1f,
       9.9999785e-1f, 9.9999964e-1f, 9.9999994e-1f}};
  const F32 size = isa::lesser(all_lanes(3.99f), isa::magnitude(x.r));
  const F32 piece = isa::fma(size, all_lanes(1 / kWidth), all_lanes(kRounder));
  const F32 r = isa::fma(piece - kRounder, all_lanes(-kWidth), size);
  F32 sum = isa::look_up(kTerms[0], piece);
#pragma GCC unroll 5
  for (int i = 1; i < 6; ++i) sum = isa::fma(sum, r, isa::look_up(kTerms[i], piece));
  return {isa::with_sign(sum, x.r)};
}

#else

/// 1 - erfc(x), by way of the logarithm of erfc, which is nearly a parabola.
template <Same<f32> T>
TW_INLINE Vec<T> erf(Vec<T> x) {
  using namespace detail;
  const F32 size = isa::lesser(all_lanes(4.5f), isa::magnitude(x.r));
  // 1 + log(erfc(x)) / x on [0, 4]; it keeps falling beyond, where erf rounds to 1.
  const F32 p = horner(size, -0x1.4acb9ep-15f, 0x1.8726a6p-12f, -0x1.433006p-10f, -0x1.dc1fep-13f,
                       0x1.3cc2bep-6f, -0x1.a523d8p-4f, -0x1.45f29p-1f, -0x1.06ebaep-3f);
  return {isa::with_sign(isa::magnitude(exponential_minus_one(isa::fma(size, p, -size))), x.r)};
}

#endif

}  // namespace tw
