/// Conversions between f32 and the floats of smaller range, for formats that have no instruction.
#pragma once

#include "registers.h"

namespace tw::isa {

/// Each lane holds one code in its low bits.
template <int kExponentBits, int kMantissaBits, bool kHasInfinity>
struct Minifloat {
  static constexpr int kSignBit = kExponentBits + kMantissaBits;
  static constexpr int kDropped = 23 - kMantissaBits;
  static constexpr i32 kMagnitude = (1 << kSignBit) - 1;
  static constexpr i32 kMantissa = (1 << kMantissaBits) - 1;
  static constexpr i32 kOverflow = kHasInfinity ? kMagnitude - kMantissa : kMagnitude;
  static constexpr i32 kRebias = (128 - (1 << (kExponentBits - 1))) << 23;
  static constexpr i32 kLeastNormal = kRebias + (1 << 23);
  static constexpr f32 kStep = __builtin_bit_cast(f32, kLeastNormal - (kMantissaBits << 23));

  static TW_INLINE F32 decode(I32 code) {
    const I32 magnitude = code & kMagnitude;
    const I32 subnormal = I32(__builtin_convertvector(magnitude, F32) * kStep);
    I32 bits = magnitude > kMantissa ? (magnitude << kDropped) + kRebias : subnormal;
    bits = magnitude >= kOverflow ? bits | 0x7f800000 : bits;
    return F32(bits | (code >> kSignBit << 31));
  }

  static TW_INLINE I32 encode(F32 x) {
    const I32 bits = I32(x) & 0x7fffffff;
    const I32 kept = bits >> kDropped;
    // The last place of this sum is one subnormal step, so the addition does the rounding.
    constexpr f32 kAligner = kStep * 0x1p23f;
    const I32 subnormal = I32(F32(bits) + kAligner) - __builtin_bit_cast(i32, kAligner);
    const I32 normal = (bits + ((1 << (kDropped - 1)) - 1 - kRebias) + (kept & 1)) >> kDropped;
    I32 code = bits < kLeastNormal ? subnormal : normal;
    code = code > kOverflow ? I32{} + kOverflow : code;
    code = bits > 0x7f800000 ? (kept & kMantissa) | (kOverflow | (kMantissa + 1) / 2) : code;
    return code | I32(U32(x) >> 31 << kSignBit);
  }
};

}  // namespace tw::isa
