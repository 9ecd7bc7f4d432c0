/// The multiply-add instruction behind each packed format.
#pragma once

#include "../vector.h"

namespace tw::gemm_detail {

/// A word is one lane of the accumulator: kGroup packed elements that are neighbours along k.
template <class Packed>
using Word = If<sizeof(Packed) == 8, i64, i32>;
template <class Packed>
constexpr int kGroupOf = sizeof(Word<Packed>) / sizeof(Packed);

/// Says how a format is multiplied. `add(sum, a, b)` adds to each lane of `sum` the dot product of
/// the words in that lane of `a` and `b`, which it takes as the bits of an Acc. Where kIsBiased,
/// the instruction takes `a` as unsigned, and is given a + 128.
template <class Packed>
struct Dot {
  static_assert(kGroupOf<Packed> == 1, "this instruction set cannot multiply this format");
  using Acc = Packed;
  static constexpr bool kIsBiased = false;

  static TW_INLINE Vec<Acc> add(Vec<Acc> sum, Vec<Acc> a, Vec<Acc> b) {
    if constexpr (Float<Acc>) {
      return fma(a, b, sum);
    } else {
      return sum + a * b;
    }
  }
};

// NOLINTBEGIN(bugprone-macro-parentheses): assembly takes only bare strings.
#define TW_DOT(Packed, Sum, is_biased, instruction, constraint)                    \
  template <>                                                                      \
  struct Dot<Packed> {                                                             \
    using Acc = Sum;                                                               \
    static constexpr bool kIsBiased = is_biased;                                   \
    static TW_INLINE Vec<Acc> add(Vec<Acc> sum, Vec<Acc> a, Vec<Acc> b) {          \
      asm(instruction : "+" constraint(sum.r) : constraint(a.r), constraint(b.r)); \
      return sum;                                                                  \
    }                                                                              \
  }
// NOLINTEND(bugprone-macro-parentheses)

#if defined(TW_AVX512) && defined(__AVX512BF16__)
TW_DOT(bf16, f32, false, "vdpbf16ps %2, %1, %0", "v");
#endif

#if defined(TW_NEON) && defined(__ARM_FEATURE_DOTPROD)
TW_DOT(i8, i32, false, "sdot %0.4s, %1.16b, %2.16b", "w");
#endif

#if defined(TW_AVX512) && defined(__AVX512VNNI__)
TW_DOT(i8, i32, true, "vpdpbusd %2, %1, %0", "v");
TW_DOT(i16, i32, false, "vpdpwssd %2, %1, %0", "v");
#elif defined(__SSE2__)
/// pmaddwd wraps, where its 8-bit sibling pmaddubsw would saturate.
template <>
struct Dot<i16> {
  using Acc = i32;
  static constexpr bool kIsBiased = false;

  static TW_INLINE Vec<i32> add(Vec<i32> sum, Vec<i32> a, Vec<i32> b) {
    // One statement, so that the compiler keeps one product alive at a time and spills no sum.
    isa::I32 product;
#ifdef __AVX__
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
        : "+v"(sum.r), "=&v"(product)
        : "v"(a.r), "v"(b.r));
#else
    product = a.r;
    asm("pmaddwd %2, %1\n\tpaddd %1, %0" : "+x"(sum.r), "+x"(product) : "x"(b.r));
#endif
    return sum;
  }
};
#endif

#undef TW_DOT

}  // namespace tw::gemm_detail
