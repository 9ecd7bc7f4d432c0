/// Interleaving and transposition of rows, in registers.
#pragma once

#include "matrix.h"

namespace tw::gemm_detail {

/// Interleaves one half of each run of kRun elements of two vectors of kCount.
template <int kHalf, int kRun = 4, int kCount = kLanes>
struct Zip {
  static constexpr int source(int i) {
    return i / kRun * kRun + (kHalf * kRun + i % kRun) / 2 + i % 2 * kCount;
  }
};

/// Deals the lanes out to the 128-bit parts of a register so that, once zip_rows has spread the
/// register over kRows, they are back in order.
template <int kRows>
struct Deal {
  static constexpr int source(int i) {
    constexpr int kUnit = 4 / kRows;
    return i % 4 / kUnit * (kLanes / kRows) + i / 4 * kUnit + i % kUnit;
  }
};

/// Zips the elements of type E of each 128 bits of two registers, or each four lanes of two Vecs.
template <class E, int kHalf, int... kIndex>
TW_INLINE isa::I32 zip(isa::I32 a, isa::I32 b, isa::Indices<kIndex...>) {
  using Elements = isa::Vector<E, sizeof...(kIndex)>;
  using Pattern = Zip<kHalf, 16 / sizeof(E), sizeof...(kIndex)>;
  return isa::I32(__builtin_shufflevector(Elements(a), Elements(b), Pattern::source(kIndex)...));
}
template <class E, int kHalf>
TW_INLINE isa::I32 zip(isa::I32 a, isa::I32 b) {
  return zip<E, kHalf>(a, b, typename isa::CountUp<sizeof(a) / sizeof(E)>::Type{});
}
template <class E, int kHalf>
TW_INLINE Vec<E> zip(Vec<E> a, Vec<E> b) {
  return shuffle<Zip<kHalf>>(a, b);
}

/// Interleaves the elements of 2 or 4 rows, which transposes 4 x 4 blocks of words. These shuffles
/// stay within 128 bits, where every instruction set has a cheap one.
template <class E, int kRows, class Row>
TW_INLINE void zip_rows(Row* rows) {
  if constexpr (kRows == 2) {
    const Row upper = rows[0];
    rows[0] = zip<E, 0>(upper, rows[1]);
    rows[1] = zip<E, 1>(upper, rows[1]);
  } else {
    const Row even_low = zip<E, 0>(rows[0], rows[2]), even_high = zip<E, 1>(rows[0], rows[2]);
    const Row odd_low = zip<E, 0>(rows[1], rows[3]), odd_high = zip<E, 1>(rows[1], rows[3]);
    rows[0] = zip<E, 0>(even_low, odd_low);
    rows[1] = zip<E, 1>(even_low, odd_low);
    rows[2] = zip<E, 0>(even_high, odd_high);
    rows[3] = zip<E, 1>(even_high, odd_high);
  }
}

/// Reads a register of each of kRows rows of narrow elements, and makes a word of each column.
template <class T, int kRows = 4 / sizeof(T)>
TW_INLINE void interleave(const T* first, i64 stride, isa::I32* words) {
#pragma GCC unroll 4
  for (int i = 0; i < kRows; ++i) {
    const Vec<i32> row{read_unaligned<isa::I32>(first + i * stride)};
    words[i] = shuffle<Deal<kRows>>(row, row).r;
  }
  zip_rows<Bits<T>, kRows>(words);
}

/// Takes the even (kHalf = 0) or odd runs of kRun lanes from two vectors in turn.
template <int kRun, int kHalf>
struct Alternate {
  static constexpr int source(int i) {
    return (i & ~kRun) + kHalf * kRun + (i & kRun ? kLanes : 0);
  }
};

template <int kRun, class W>
TW_INLINE void exchange_runs(Vec<W>* rows) {
  if constexpr (kRun < kLanes) {
#pragma GCC unroll 8
    for (int pair = 0; pair < kLanes / 2; ++pair) {
      const int i = pair + pair / kRun * kRun;
      const Vec<W> upper = rows[i], lower = rows[i + kRun];
      rows[i] = shuffle<Alternate<kRun, 0>>(upper, lower);
      rows[i + kRun] = shuffle<Alternate<kRun, 1>>(upper, lower);
    }
    exchange_runs<2 * kRun>(rows);
  }
}

template <class W>
TW_INLINE void transpose_square(Vec<W>* rows) {
#pragma GCC unroll 4
  for (int i = 0; i < kLanes; i += 4) zip_rows<W, 4>(rows + i);
  exchange_runs<4>(rows);
}

/// Turns kLanes rows of `words` words into `words` vectors, `stride` words apart. Reads each row
/// up to a multiple of kLanes words.
template <class W, class Stride>
TW_OUT_OF_LINE void transpose_strip(const char* src, i64 row_bytes, i64 words, W* dst,
                                    Stride stride) {
  for (; words > 0; words -= kLanes, src += kLanes * sizeof(W), dst += kLanes * stride) {
    Vec<W> rows[kLanes];
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i)
      rows[i] = load(reinterpret_cast<const W*>(src + i * row_bytes));
    transpose_square(rows);
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) {
      if (i >= words) return;
      store(dst + i * stride, rows[i]);
    }
  }
}

}  // namespace tw::gemm_detail
