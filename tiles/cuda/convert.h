/// Conversions between dtypes, as src/ir/dtype.cpp defines them.
#pragma once

#include "cuda/ptx.h"

namespace tw {

template <class T>
TW_DEVICE Bits<T> to_bits(T x) {
  if constexpr (kFloat<T>) {
    return ptx::bits_of(x);
  } else if constexpr (kNarrowFloat<T>) {
    return x.bits;
  } else {
    return static_cast<Bits<T>>(x);
  }
}

/// From the low bits of a word.
template <class T, class Word>
TW_DEVICE T from_bits(Word word) {
  const auto bits = static_cast<Bits<T>>(word);
  if constexpr (kFloat<T>) {
    return ptx::float_of(bits);
  } else if constexpr (kNarrowFloat<T>) {
    return {bits};
  } else {
    return static_cast<T>(bits);
  }
}

template <class To, class From>
TW_DEVICE To bitcast(From x) {
  return from_bits<To>(to_bits(x));
}

/// An 8-bit float with kMantissa bits, whose magnitudes from kOverflow up are not finite.
template <int kMantissa, u32 kOverflow>
TW_DEVICE u8 round_to_byte(f32 x) {
  constexpr int kBias = (1 << (6 - kMantissa)) - 1;
  constexpr int kDropped = 23 - kMantissa;
  const u32 sign = to_bits(x) >> 24 & 0x80;
  const u32 magnitude = to_bits(x) & 0x7fffffff;
  if (magnitude > 0x7f800000) return sign | kOverflow | 1U << (kMantissa - 1);
  if (magnitude < (128U - kBias) << 23) {
    // Beside this number, the last place of a float is the smallest subnormal.
    constexpr u32 kShifter = (128U - kBias + kDropped) << 23;
    return sign | (to_bits(from_bits<f32>(magnitude) + from_bits<f32>(kShifter)) - kShifter);
  }
  const u32 rounded = magnitude + (1U << (kDropped - 1)) - 1 + (magnitude >> kDropped & 1);
  const u32 code = (rounded >> kDropped) - ((127U - kBias) << kMantissa);
  return sign | (code < kOverflow ? code : kOverflow);
}

TW_DEVICE f32 widen(f16 x) { return ptx::from_f16(x.bits); }
TW_DEVICE f32 widen(bf16 x) { return from_bits<f32>(static_cast<u32>(x.bits) << 16); }
TW_DEVICE f32 widen(f8e5m2 x) { return ptx::from_f16(static_cast<u16>(x.bits << 8)); }
TW_DEVICE f32 widen(f8e4m3 x) {
  const int magnitude = x.bits & 0x7f;
  const int half = (x.bits & 0x80) << 8 | (magnitude == 0x7f ? 0x7e00 : magnitude << 7);
  return ptx::from_f16(static_cast<u16>(half)) * 256;
}

/// What the device makes of NaN and of values out of range differs by dtype, so none reaches it.
template <class To, class From>
TW_DEVICE To truncate(From x) {
  constexpr bool kSigned = static_cast<To>(-1) < 0;
  constexpr To kHighest = static_cast<Bits<To>>(-1) >> (kSigned ? 1 : 0);
  constexpr To kLowest = kSigned ? -kHighest - 1 : 0;
  if (x >= static_cast<From>(kHighest)) return kHighest;
  if (x <= static_cast<From>(kLowest)) return kLowest;
  return x == x ? static_cast<To>(x) : 0;
}

template <class To, class From>
TW_DEVICE To cast(From x) {
  if constexpr (kSame<To, From>) {
    return x;
  } else if constexpr (kNarrowFloat<From>) {
    return cast<To>(widen(x));
  } else if constexpr (kSame<To, f16>) {
    return {ptx::to_f16(static_cast<f32>(x))};
  } else if constexpr (kSame<To, bf16>) {
    return {ptx::to_bf16(static_cast<f32>(x))};
  } else if constexpr (kSame<To, f8e4m3>) {
    return {round_to_byte<3, 0x7f>(static_cast<f32>(x))};
  } else if constexpr (kSame<To, f8e5m2>) {
    return {round_to_byte<2, 0x7c>(static_cast<f32>(x))};
  } else if constexpr (kFloat<From> && !kFloat<To> && !kSame<To, bool>) {
    return truncate<To>(x);
  } else {
    return static_cast<To>(x);
  }
}

}  // namespace tw
