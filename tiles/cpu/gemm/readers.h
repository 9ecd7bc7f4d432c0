/// How a micro-kernel gets B, one step at a time: `next` loads a row of words and moves on.
///
/// Where the instruction takes one operand as unsigned, a reader that is kBiased gives B + 128.
/// With any other, A gets the bias.
#pragma once

#include "pack.h"

namespace tw::gemm_detail {

/// A panel of words, or of narrower elements that are widened on the way. If kFlips, it is biased
/// on the way too.
template <class Packed, class T, int kPanel, bool kIsBiased = false, bool kFlips = false>
struct PanelReader {
  using Acc = typename Dot<Packed>::Acc;
  static constexpr bool kBiased = kIsBiased;

  const T* at;

  template <int kVectors>
  TW_INLINE void next(Vec<Acc>* row) {
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) {
      row[v] = load_words<Packed, kFlips>(at + v * kPerRegister<Packed>);
    }
    at += kPanel * kGroupOf<Packed>;
  }
};

/// The rows of a plain matrix, interleaved on the way.
template <class Packed, class Source>
struct RowReader {
  using Acc = typename Dot<Packed>::Acc;
  static constexpr bool kBiased = Dot<Packed>::kIsBiased;

  Source source;

  template <int kVectors>
  TW_INLINE void next(Vec<Acc>* row) {
    constexpr int kGroup = kGroupOf<Packed>;
    constexpr int kRaw = kMovesRaw<Source, Packed> ? kVectors / kGroup * kGroup : 0;
    if constexpr (kRaw > 0) {
#pragma GCC unroll 8
      for (int v = 0; v < kRaw; v += kGroup) {
        interleave_rows<Packed, kBiased>(source, 0, v * kLanes, row + v);
      }
    }
#pragma GCC unroll 8
    for (int v = kRaw; v < kVectors; ++v)
      row[v] = read_words<Packed, kBiased>(source, 0, v * kLanes);
    source = source.from(kGroup, 0);
  }
};

/// Leaves a panel of what another reader gives, for the strips that follow.
template <class Reader, int kPanel>
struct KeepingReader {
  using Acc = typename Reader::Acc;
  static constexpr bool kBiased = Reader::kBiased;

  Reader reader;
  Acc* kept;

  template <int kVectors>
  TW_INLINE void next(Vec<Acc>* row) {
    reader.template next<kVectors>(row);
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) store(kept + v * kLanes, row[v]);
    kept += kPanel;
  }
};

}  // namespace tw::gemm_detail
