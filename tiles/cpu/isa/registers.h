/// Chooses the instruction set from the compiler's flags, and names its registers.
#pragma once

#include "../types.h"

#if defined(TW_BASELINE)
#define TW_PORTABLE 1
#elif defined(__AVX512F__) && defined(__AVX512BW__) && defined(__AVX512DQ__) && \
    defined(__AVX512VL__)
#define TW_AVX512 1
#elif defined(__AVX2__) && defined(__FMA__) && defined(__F16C__)
#define TW_AVX2 1
#elif defined(__aarch64__)
#define TW_NEON 1
#else
#define TW_PORTABLE 1
#endif

namespace tw {

#if defined(TW_AVX512)
constexpr int kLanes = 16;
#elif defined(TW_AVX2)
constexpr int kLanes = 8;
#else
constexpr int kLanes = 4;
#endif

#ifdef TW_PORTABLE
constexpr bool kHasFma = false;
#else
constexpr bool kHasFma = true;
#endif

namespace isa {

template <class T, int kCount>
struct VectorOf {
  // GCC drops the attribute from an alias of a dependent type.
  typedef T Type __attribute__((vector_size(sizeof(T) * kCount)));  // NOLINT(modernize-use-using)
};
template <class T, int kCount = kLanes>
using Vector = typename VectorOf<T, kCount>::Type;

// Whole registers. Those of 64-bit elements hold half of the lanes.
using F32 = Vector<f32>;
using I32 = Vector<i32>;
using U32 = Vector<u32>;
using F64 = Vector<f64, kLanes / 2>;
using I64 = Vector<i64, kLanes / 2>;
using U64 = Vector<u64, kLanes / 2>;

// Narrow elements, packed as they are in memory.
using U8 = Vector<u8>;
using U16 = Vector<u16>;

#ifdef TW_AVX512
using Mask = u16;
using HalfMask = u8;
#else
using Mask = I32;
using HalfMask = I64;
#endif

/// All the lanes of a 64-bit type.
template <class R>
struct Pair {
  R lo, hi;
};

template <int... kIndex>
struct Indices {};
template <int kCount, int... kIndex>
struct CountUp : CountUp<kCount - 1, kCount - 1, kIndex...> {};
template <int... kIndex>
struct CountUp<0, kIndex...> {
  using Type = Indices<kIndex...>;
};
using EveryLane = CountUp<kLanes>::Type;
using HalfOfLanes = CountUp<kLanes / 2>::Type;

template <class T, int... kIndex>
TW_INLINE Vector<T, sizeof...(kIndex)> repeat(T x, Indices<kIndex...>) {
  return Vector<T, sizeof...(kIndex)>{(void(kIndex), x)...};
}

template <class T, int... kIndex>
TW_INLINE Vector<T, sizeof...(kIndex)> lane_numbers(Indices<kIndex...>) {
  return Vector<T, sizeof...(kIndex)>{kIndex...};
}

// The values are those of x86's immediate operands.
enum Comparison { kEqual = 0, kLess = 1, kLessEqual = 2, kNotEqual = 4, kNotLess = 5 };
enum Rounding { kToEven = 8, kDown = 9, kUp = 10, kToZero = 11 };

}  // namespace isa
}  // namespace tw
