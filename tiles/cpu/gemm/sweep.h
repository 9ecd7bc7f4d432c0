/// One or two rows of A times a plain B, along B's rows.
#pragma once

#include "readers.h"

namespace tw::gemm_detail {

/// With so little to multiply, all that counts is to read B in a few long streams. So the words of
/// A stay in registers, and the sums pass through them.
constexpr i64 kSweptRows = 2;
template <class Packed>
constexpr int kSweptSteps = kGroupOf<Packed> == 1 ? 8 : 4;

/// Adds kSweptSteps to n columns of `c`, which are a multiple of kPerRegister.
template <class Packed, int kRows, class Source, class Acc>
TW_OUT_OF_LINE void sweep(Strip a, Source b, i64 n, Acc* c, i64 c_stride) {
  constexpr int kSteps = kSweptSteps<Packed>, kVectors = kGroupOf<Packed>;
#define TW_EACH_SUM                                       \
  _Pragma("GCC unroll 2") for (int r = 0; r < kRows; ++r) \
      _Pragma("GCC unroll 4") for (int v = 0; v < kVectors; ++v)
  Vec<Acc> words[kRows][kSteps];
  for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 8
    for (int step = 0; step < kSteps; ++step) {
      words[r][step] = splat(read_unaligned<Acc>(a.data + r * a.row_bytes + step * sizeof(Acc)));
    }
  }
  for (i64 j = 0; j < n; j += kVectors * kLanes) {
    Vec<Acc> sums[kRows][kVectors];
    TW_EACH_SUM sums[r][v] = load(c + r * c_stride + j + v * kLanes);
    RowReader<Packed, Source> reader{b.from(0, j)};
#pragma GCC unroll 8
    for (int step = 0; step < kSteps; ++step) {
      Vec<Acc> row[kVectors];
      reader.template next<kVectors>(row);
      TW_EACH_SUM sums[r][v] = Dot<Packed>::add(sums[r][v], row[v], words[r][step]);
    }
    TW_EACH_SUM store(c + r * c_stride + j + v * kLanes, sums[r][v]);
  }
#undef TW_EACH_SUM
}

}  // namespace tw::gemm_detail
