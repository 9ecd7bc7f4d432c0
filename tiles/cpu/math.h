/// Elementary functions of f32 and f64, as scalars and as vectors.
///
/// Greatest error in units in the last place, on every instruction set and over the whole range,
/// subnormal arguments and results included. Zeros, infinities and NaN behave as in the C library.
///
/// | Function  | f32  | f64 | Also |
/// |-----------|------|-----|------|
/// | exp, exp2 | 2    | 4   | exp(0) is 1; exp2 is exact at integers |
/// | log       | 1.5  | 4   | |
/// | log2      | 2    | 4   | exact at powers of two |
/// | rsqrt     | 1.5  | 1.5 | |
/// | sigmoid   | 4    | 6   | within [0, 1] |
/// | tanh, erf | 3    | 4   | within [-1, 1], and reach both ends |
/// | sin, cos  | 2    | 4   | within [-1, 1] |
/// | pow       | 0.51 | 4   | in f32, exact wherever the result is representable |
///
/// The scalar and vector forms give the same bits in f32. In f64 they may differ within the bound,
/// which is the one that glibc states for libmvec.
#pragma once

#include "math/erf.h"
#include "math/exponential.h"
#include "math/libm.h"
#include "math/logarithm.h"
#include "math/trigonometric.h"

namespace tw {

TW_AS_ONE_LANE(exp)
TW_AS_ONE_LANE(exp2)
TW_AS_ONE_LANE(log)
TW_AS_ONE_LANE(log2)
TW_AS_ONE_LANE(tanh)
TW_AS_ONE_LANE(erf)
TW_AS_ONE_LANE(sin)
TW_AS_ONE_LANE(cos)
TW_AS_ONE_LANE(pow)

template <class X>
TW_INLINE X rsqrt(X x) {
  return div(detail::constant<X>(1), sqrt(x));
}

template <class X>
TW_INLINE X sigmoid(X x) {
  // e^-|x| cannot overflow, so the far negative tail keeps its digits.
  const X one = detail::constant<X>(1), small = exp(-abs(x));
  return div(select(x < detail::constant<X>(0), small, one), one + small);
}

}  // namespace tw
