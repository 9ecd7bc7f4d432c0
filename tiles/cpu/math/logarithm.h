/// log, log2 and pow for f32.
#pragma once

#include "polynomial.h"

namespace tw {
namespace detail {

/// (log(1 + r) - r) / r^2 on [-0.25, 0.5]
template <class R>
TW_INLINE R log_tail(R r) {
  return horner(r, 0x1.bb87e2p-5f, -0x1.ee3f4ep-4f, 0x1.32d66p-3f, -0x1.5885cap-3f, 0x1.99221ep-3f,
                -0x1.ffdddcp-3f, 0x1.5555e4p-2f, -0x1.000014p-1f);
}

/// (fraction * 2^exponent)^y, right to about 2^-33 wherever an f32 can hold it.
template <class R>
TW_INLINE R power(R fraction, R exponent, R y) {
  const R s = (fraction - 1) / (fraction + 1);
  // log2((1 + s) / (1 - s)) / s for |s| <= 0.2
  const R p = horner(s * s, 0x1.29cb98d78ce8bp-2, 0x1.46f2fb24f52a9p-2, 0x1.a61e9c1024dep-2,
                     0x1.2776bc518e3e6p-1, 0x1.ec709dcb58e5cp-1, 0x1.71547652b7e92p1);
  const R t =
      isa::lesser(all_lanes(200.), isa::greater(all_lanes(-200.), y * isa::fma(s, p, exponent)));
  constexpr f64 kBiasedRounder = 0x1.8p52 + 1023;
  const R rounded = t + kBiasedRounder;
  // 2^r for |r| <= 0.5
  const R q = horner(t - (rounded - kBiasedRounder), 0x1.fde5fda5b7b79p-17, 0x1.445c840a44139p-13,
                     0x1.5d8a85ff071c6p-10, 0x1.3b29f39d43f4fp-7, 0x1.c6b08ac06b8dfp-5,
                     0x1.ebfbe0778732ep-3, 0x1.62e42ff0e1921p-1, 1.);
  return q * R(isa::U64(rounded) << 52);
}

}  // namespace detail

template <Same<f32> T>
TW_INLINE Vec<T> log(Vec<T> x) {
  using namespace detail;
  const isa::Split parts = isa::split_exponent(x.r);
  const F32 r = parts.fraction - 1;
  return {isa::fma(parts.exponent, all_lanes(kLn2), isa::fma(log_tail(r) * r, r, r))};
}

template <Same<f32> T>
TW_INLINE Vec<T> log2(Vec<T> x) {
  using namespace detail;
  const isa::Split parts = isa::split_exponent(x.r);
  const F32 r = parts.fraction - 1;
  // log2(1 + r) = r + r * rest, so that the larger part has no rounding error.
  const F32 rest = isa::fma(log_tail(r), r * kLog2E, all_lanes(0x1.c551dap-2f));
  return {isa::fma(r, rest, parts.exponent + r)};
}

template <Same<f32> T>
TW_INLINE Vec<T> pow(Vec<T> x, Vec<T> y) {
  const Vec<T> zero = splat(0.f), one = splat(1.f), size = abs(x);
  const isa::Split parts = isa::split_exponent(size.r);
  const auto fraction = isa::widen<f64>(parts.fraction), exponent = isa::widen<f64>(parts.exponent);
  const auto wide_y = isa::widen<f64>(y.r);
  Vec<T> result{isa::narrow<f32>(detail::power(fraction.lo, exponent.lo, wide_y.lo),
                                 detail::power(fraction.hi, exponent.hi, wide_y.hi))};
  result = select(bit_or(size == one, y == zero), one, result);

  const Vec<T> whole = trunc(y), half = whole * splat(0.5f);
  const Vec<bool> is_odd = bit_and(whole == y, trunc(half) != half);
  const Vec<bool> is_negative = bit_and(x < zero, x != splat(kLowest<T>));
  result = select(is_odd, Vec<T>{isa::with_sign(result.r, x.r)}, result);
  return select(bit_and(is_negative, whole != y), splat(__builtin_nanf("")), result);
}

}  // namespace tw
