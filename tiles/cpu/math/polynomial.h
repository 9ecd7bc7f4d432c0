/// What the approximations share. They work on single registers, which keeps them quick to compile.
///
/// Every polynomial is a minimax fit of the relative error over the interval stated beside it.
#pragma once

#include "../convert.h"

namespace tw::detail {

using isa::F32;
using isa::F64;
using isa::I32;
using isa::U32;

TW_INLINE F32 all_lanes(f32 x) { return isa::repeat(x, isa::EveryLane{}); }
TW_INLINE F64 all_lanes(f64 x) { return isa::repeat(x, isa::HalfOfLanes{}); }

/// Evaluates a polynomial whose coefficients start with the highest power.
template <class R, class T, class... Rest>
TW_INLINE R horner(R x, T highest, Rest... rest) {
  R sum = all_lanes(highest);
  ((sum = isa::fma(sum, x, all_lanes(rest))), ...);
  return sum;
}

/// Adding this rounds a value below 2^22 to an integer, which then sits in the low bits of the sum.
constexpr f32 kRounder = 0x1.8p23f;

constexpr f32 kLn2 = 0x1.62e43p-1f;
constexpr f32 kLog2E = 0x1.715476p0f;

}  // namespace tw::detail
