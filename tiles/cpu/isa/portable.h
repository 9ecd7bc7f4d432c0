/// Every primitive, in the compiler's generic vector code.
///
/// All are templates over the register type. An instruction set replaces one by declaring a more
/// exact overload, and inherits the rest.
#pragma once

#include "minifloat.h"
#include "registers.h"

namespace tw::isa {

// Masks: each lane is all ones or all zeros.

template <Comparison kHow, class R>
TW_INLINE auto compare(R a, R b) {
  using M = If<sizeof(a[0]) == 8, I64, I32>;
  if constexpr (kHow == kEqual) return M(a == b);
  if constexpr (kHow == kLess) return M(a < b);
  if constexpr (kHow == kLessEqual) return M(a <= b);
  if constexpr (kHow == kNotEqual) return M(a != b);
  if constexpr (kHow == kNotLess) return ~M(a < b);
}

template <class M, class R>
TW_INLINE R blend(M mask, R a, R b) {
  return R((mask & M(a)) | (~mask & M(b)));
}

template <int kFirst, class M, int... kIndex>
TW_INLINE I64 double_lanes(M mask, Indices<kIndex...>) {
  return I64(__builtin_shufflevector(mask, mask, (kFirst + kIndex / 2)...));
}

template <class M>
TW_INLINE Pair<I64> split_mask(M mask) {
  return {double_lanes<0>(mask, EveryLane{}), double_lanes<kLanes / 2>(mask, EveryLane{})};
}

template <class R, int... kIndex>
TW_INLINE I32 low_words(R lo, R hi, Indices<kIndex...>) {
  return __builtin_shufflevector(I32(lo), I32(hi), (2 * kIndex)...);
}

template <class M>
TW_INLINE I32 join_masks(M lo, M hi) {
  return low_words(lo, hi, EveryLane{});
}

/// Bit i of the result is the top bit of the i-th 32-bit word.
template <class M>
TW_INLINE u32 mask_bits(M mask) {
#if defined(TW_AVX2)
  return __builtin_ia32_movmskps256(F32(mask));
#elif defined(__SSE__)
  return __builtin_ia32_movmskps(Vector<f32, sizeof(M) / 4>(mask));
#else
  const auto bits = U64(I32(mask) & I32{1, 2, 4, 8});
  return u32((bits[0] | bits[1]) >> 32 | bits[0] | bits[1]);
#endif
}

/// Needs 0 <= count <= kLanes.
template <class N>
TW_INLINE auto first_lanes(N count) {
  return lane_numbers<N>(EveryLane{}) < count;
}

// Arithmetic.

/// These two give `b` where the operands are equal or either is NaN.
template <class R>
TW_INLINE R lesser(R a, R b) {
  return a < b ? a : b;
}
template <class R>
TW_INLINE R greater(R a, R b) {
  return a > b ? a : b;
}

template <class R>
TW_INLINE R fma(R a, R b, R c) {
  return a * b + c;
}

template <class R>
TW_INLINE R sqrt(R x) {
  if constexpr (Same<R, F32>) {
    return R{__builtin_sqrtf(x[0]), __builtin_sqrtf(x[1]), __builtin_sqrtf(x[2]),
             __builtin_sqrtf(x[3])};
  } else {
    return R{__builtin_sqrt(x[0]), __builtin_sqrt(x[1])};
  }
}

template <class R>
TW_INLINE R magnitude(R x) {
  using U = If<Same<R, F32>, U32, U64>;
  return R(U(x) & ~U(-R{}));
}

/// Gives the sign of `sign` to `x`, whose own sign must be clear.
template <class R>
TW_INLINE R with_sign(R x, R sign) {
  using U = If<Same<R, F32>, U32, U64>;
  return R(U(x) | (U(sign) & U(-R{})));
}

template <Rounding kHow, class R>
TW_INLINE R round(R x) {
  constexpr If<Same<R, F32>, f32, f64> kAllIntegers = Same<R, F32> ? 0x1p23 : 0x1p52;
  const R size = magnitude(x);
  R whole = size < kAllIntegers ? size + kAllIntegers - kAllIntegers : size;
  if constexpr (kHow == kToZero) whole = whole > size ? whole - 1 : whole;
  whole = with_sign(whole, x);
  if constexpr (kHow == kDown) return whole > x ? whole - 1 : whole;
  if constexpr (kHow == kUp) return whole < x ? -(-whole - 1) : whole;  // -0.75 gives -0.
  return whole;
}

/// x = fraction * 2^exponent, with the fraction in [0.75, 1.5). Where x is not positive and finite,
/// `exponent + log2(fraction)` is still its logarithm.
struct Split {
  F32 fraction, exponent;
};

template <class R>
TW_INLINE Split split_exponent(R x) {
  constexpr i32 kThreeQuarters = 0x3f400000;
  const auto is_tiny = x < 0x1p-126f;
  const I32 bits = I32(is_tiny ? x * 0x1p23f : x) - kThreeQuarters;
  R exponent = __builtin_convertvector((bits >> 23) - (is_tiny & 23), R);
  exponent = x > 0 ? exponent : R(I32(R{} - kHighest<f32>) | (x != 0));  // -inf, or NaN
  exponent = x == kHighest<f32> ? x : exponent;
  return {R((bits & 0x7fffff) + kThreeQuarters), exponent};
}

// Conversions.

/// Extends packed elements of type T to 32 bits.
template <class T, class P>
TW_INLINE I32 extend(P packed) {
  // Each element is repeated until it fills its lane, and then shifted down.
  Vector<u16, 2 * sizeof(P) / sizeof(T)> words;
  if constexpr (sizeof(T) == 1) {
    const auto bytes = Vector<u8, 4 * sizeof(P)>(I32{__builtin_bit_cast(i32, packed)});
    words = decltype(words)(
        __builtin_shufflevector(bytes, bytes, 0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7));
  } else {
    words = decltype(words)(I64{__builtin_bit_cast(i64, packed)});
  }
  const auto filled = __builtin_shufflevector(words, words, 0, 0, 1, 1, 2, 2, 3, 3);
  return I32(If<Signed<T>, I32, U32>(filled) >> (32 - 8 * sizeof(T)));
}

/// Packs lanes whose values are in the range of T.
template <class T, class R>
TW_INLINE Vector<Bits<T>> pack(R x) {
  return __builtin_convertvector(__builtin_convertvector(x, U16), Vector<Bits<T>>);
}

/// Converts 32-bit lanes to the 64-bit type To, as static_cast does.
template <class To, class R>
TW_INLINE Pair<Vector<To, kLanes / 2>> widen(R x) {
  return __builtin_bit_cast(Pair<Vector<To, kLanes / 2>>, __builtin_convertvector(x, Vector<To>));
}

/// Converts 64-bit lanes to the 32-bit type To, as static_cast does.
template <class To, class R>
TW_INLINE Vector<To> narrow(R lo, R hi) {
  if constexpr (Same<R, I64> && Integer<To>) {
    return Vector<To>(low_words(lo, hi, EveryLane{}));
  } else {
    using Whole = Vector<If<Same<R, I64>, i64, f64>>;
    return __builtin_convertvector(__builtin_bit_cast(Whole, Pair<R>{lo, hi}), Vector<To>);
  }
}

template <class P>
TW_INLINE F32 from_f16(P halves) {
  return Minifloat<5, 10, true>::decode(extend<u16>(halves));
}

template <class R>
TW_INLINE U16 to_f16(R x) {
  return pack<u16>(Minifloat<5, 10, true>::encode(x));
}

/// Leaves the nearest bf16 in the high half of each lane.
template <class R>
TW_INLINE U32 round_to_bf16(R x) {
  const U32 bits = U32(x);
  return x == x ? bits + 0x7fff + (bits >> 16 & 1) : bits | 0x400000;  // NOLINT(misc-redundant-*)
}

// Memory.

/// The last argument only names the type of the result.
template <class M, class R>
TW_INLINE R load_masked(const void* p, M mask, R) {
  constexpr int kSize = sizeof(R{}[0]);
  u32 active = mask_bits(mask);
  if (active == (1U << sizeof(M) / 4) - 1) return read_unaligned<R>(p);
  R lanes{};
  for (; active != 0; active &= active - 1) {
    const int at = __builtin_ctz(active) * 4 / (sizeof(M) * kSize / sizeof(R)) * kSize;
    __builtin_memcpy(reinterpret_cast<char*>(&lanes) + at, static_cast<const char*>(p) + at, kSize);
  }
  return lanes;
}

template <class M, class R>
TW_INLINE void store_masked(void* p, M mask, R x) {
  constexpr int kSize = sizeof(x[0]);
  u32 active = mask_bits(mask);
  if (active == (1U << sizeof(M) / 4) - 1) return write_unaligned(p, x);
  const R lanes = x;
  for (; active != 0; active &= active - 1) {
    const int at = __builtin_ctz(active) * 4 / (sizeof(M) * kSize / sizeof(R)) * kSize;
    __builtin_memcpy(static_cast<char*>(p) + at, reinterpret_cast<const char*>(&lanes) + at, kSize);
  }
}

template <class R>
TW_INLINE void stream(void* p, R x) {
#ifdef __SSE2__
  if constexpr (sizeof(R) >= 16) {
#ifdef __AVX__
    asm volatile("vmovntps %1, %0" : "=m"(*static_cast<R*>(p)) : "v"(x) : "memory");
#else
    asm volatile("movntps %1, %0" : "=m"(*static_cast<R*>(p)) : "x"(x) : "memory");
#endif
  } else {
    using Word = If<sizeof(R) == 8, u64, u32>;
    asm volatile("movnti %1, %0"
                 : "=m"(*static_cast<Word*>(p))
                 : "r"(__builtin_bit_cast(Word, x))
                 : "memory");
  }
#else
  write_unaligned(p, x);
#endif
}

}  // namespace tw::isa
