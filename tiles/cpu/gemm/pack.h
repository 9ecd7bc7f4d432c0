/// Brings operands into the layouts that the micro-kernel reads.
#pragma once

#include "dot.h"
#include "matrix.h"
#include "transpose.h"

namespace tw {
namespace gemm_detail {

/// Flipping the top bit of an i8 adds 128 to it.
constexpr i32 kBiasBits = i32(0x80808080);

/// Long sums are taken in chunks of this many bytes of a row, which bounds the stack buffers.
constexpr i64 kChunkBytes = 2048;
template <class Packed>
constexpr i64 kChunk = kChunkBytes / sizeof(Packed);

template <class Packed>
constexpr i64 kPerRegister = kLanes* kGroupOf<Packed>;

/// Rows of packed elements.
struct Strip {
  const char* data;
  i64 row_bytes;
};

/// The words that hold column c and its neighbours, of the rows from r on.
template <class Packed, class Source>
TW_INLINE Vec<Word<Packed>> read_words(const Source& source, i64 r, i64 c) {
  if constexpr (kGroupOf<Packed> == 1) {
    return bitcast<Word<Packed>>(read<Packed>(source, r, c));
  } else {
    constexpr int kBits = 8 * sizeof(Packed);
    isa::U32 words{};
#pragma GCC unroll 4
    for (int i = kGroupOf<Packed> - 1; i >= 0; --i) {
      const auto element = isa::U32(read<Packed>(source, r + i, c).r);
      words = words << kBits | (Signed<Packed> ? element & ((1U << kBits) - 1) : element);
    }
    return {isa::I32(words)};
  }
}

/// Interleaves the rows from r on into kGroup vectors of words, reading a whole register of each.
/// That takes a third of the instructions of read_words, which widens each element by itself.
template <bool kBiased, class Source, class Packed>
TW_INLINE void interleave_rows(const Source& source, i64 r, i64 c, Packed* dst) {
  constexpr int kGroup = kGroupOf<Packed>;
  isa::I32 rows[kGroup];
#pragma GCC unroll 4
  for (int i = 0; i < kGroup; ++i) {
    const Vec<i32> row{read_unaligned<isa::I32>(source.at(r + i, c))};
    rows[i] = shuffle<Deal<kGroup>>(row, row).r;
    if constexpr (kBiased) rows[i] ^= kBiasBits;
  }
  zip_rows<Bits<Packed>, kGroup>(rows);
#pragma GCC unroll 4
  for (int i = 0; i < kGroup; ++i) write_unaligned(dst + i * kPerRegister<Packed>, rows[i]);
}

/// Whether elements can be moved a register at a time, where a Vec would widen them.
template <class Source, class Packed>
constexpr bool kMovesRaw = Source::kRowMajor &&
                           sizeof(Packed) < 4 && Same<typename Source::Element, Packed>;

/// Packs row after row, so that the source is read in the order of its memory.
template <int kPanel, bool kBiased, class K, class N, class Source, class Packed>
TW_INLINE void pack_rows(K k, N n, const Source& b, Packed* dst, i64 panel_stride) {
  constexpr int kGroup = kGroupOf<Packed>;
  with_padding<kGroup, kLanes>(k, n, b, [&](const auto source) TW_INLINE_LAMBDA {
    for (i64 r = 0; r < k; r += kGroup) {
      Packed* panel = dst + r * kPanel;
      for (i64 first = 0; first < n; first += kPanel, panel += panel_stride) {
        const i64 width = always_multiple<N>(kPanel) ? kPanel : smaller(kPanel, n - first);
        i64 c = 0;
        if constexpr (kMovesRaw<Source, Packed>) {
          for (; c + kPerRegister<Packed> <= width &&
                 source.from(r, first + c).holds(kGroup, kPerRegister<Packed>);
               c += kPerRegister<Packed>) {
            interleave_rows<kBiased>(source, r, first + c, panel + c * kGroup);
          }
        }
        for (; c < width; c += kLanes) {
          auto words = read_words<Packed>(source, r, first + c);
          if constexpr (kBiased) words.r ^= kBiasBits;
          store(reinterpret_cast<Word<Packed>*>(panel) + c, words);
        }
      }
    }
  });
}

/// Converts the first rows x k of `a`, and pads each row with zeros to a multiple of kLanes.
template <bool kBiased, class K, class Source, class Packed>
TW_INLINE void stage_rows(i64 rows, K k, const Source& a, Packed* dst, i64 dst_stride) {
  with_padding<1, kLanes>(rows, k, a, [&](const auto source) TW_INLINE_LAMBDA {
    for (i64 r = 0; r < rows; ++r) {
      Packed* row = dst + r * dst_stride;
      i64 c = 0;
      if constexpr (kMovesRaw<Source, Packed>) {
        for (; c + kPerRegister<Packed> <= k && source.from(r, c).holds(1, kPerRegister<Packed>);
             c += kPerRegister<Packed>) {
          const auto words = read_unaligned<isa::I32>(source.at(r, c));
          write_unaligned(row + c, kBiased ? words ^ kBiasBits : words);
        }
      }
      for (; c < k; c += kLanes) {
        Vec<Packed> values = read<Packed>(source, r, c);
        if constexpr (kBiased) values.r ^= -128;
        store(row + c, values);
      }
    }
  });
}

/// The first rows x k of `a` as packed elements, with rows that may be read up to a multiple of
/// kUnit. They stay in place if they can, and otherwise go to `buffer`. Needs k <= kChunk.
template <int kUnit, bool kBiased, class K, class Source, class Packed>
TW_INLINE Strip strip_of(i64 rows, K k, const Source& a, Packed* buffer) {
  if constexpr (Same<typename Source::Element, Packed> && !kBiased) {
    if (a.col_stride == 1 && k % kUnit == 0 && a.holds(rows, k)) {
      return {reinterpret_cast<const char*>(a.data), a.row_stride * i64{sizeof(Packed)}};
    }
  }
  const i64 stride = round_up(k, kPerRegister<Packed>);
  stage_rows<kBiased>(rows, k, a, buffer, stride);
  return {reinterpret_cast<const char*>(buffer), stride * i64{sizeof(Packed)}};
}

/// Calls `use(first, count)` for each chunk of k. A k that is one chunk stays Fixed.
template <class Packed, class K, class Use>
TW_INLINE void for_each_chunk(K k, Use use) {
  if constexpr (kIsFixed<K> && K{} > 0 && K{} <= kChunk<Packed>) {
    use(0, k);
  } else {
    for (i64 first = 0; first < k; first += kChunk<Packed>) {
      use(first, smaller(kChunk<Packed>, k - first));
    }
  }
}

/// Packs a matrix whose columns lie along memory: kLanes of them are a strip of its transpose.
template <int kPanel, class K, class N, class Source, class Packed>
TW_INLINE void pack_columns(K k, N n, const Source& b, Packed* dst, i64 panel_stride) {
  constexpr int kGroup = kGroupOf<Packed>;
  alignas(64) Packed buffer[kLanes * kChunk<Packed>];
  for (i64 c = 0; c < n; c += kLanes) {
    Packed* column = dst + c / kPanel * panel_stride + c % kPanel * kGroup;
    for_each_chunk<Packed>(k, [&](i64 first, auto count) TW_INLINE_LAMBDA {
      const auto rest = b.transposed().from(c, first);
      Strip strip;
      if constexpr (always_multiple<N>(kLanes)) {
        strip = strip_of<kPerRegister<Packed>, false>(kLanes, count, rest, buffer);
      } else {
        strip = strip_of<kPerRegister<Packed>, false>(kLanes, count, rest.clipped(n - c, count),
                                                      buffer);
      }
      transpose_strip<kPanel>(strip.data, strip.row_bytes, divide_up(count, kGroup),
                              reinterpret_cast<Word<Packed>*>(column + first * kPanel));
    });
  }
}

/// Hands out the strips of A, of up to kTallest rows, from the top down.
template <class Packed, int kTallest, bool kColumnMajor>
class StripReader {
 public:
  /// The words between one step of a row and the next.
  static constexpr int kStep = 1;

  /// Rows [row, row + rows) of the m x k matrix `a`, valid until the next call.
  template <class Source, class K>
  TW_INLINE Strip read(const Source& a, i64 /*m*/, K k, i64 row, i64 rows) {
    return strip_of<kGroupOf<Packed>, Dot<Packed>::kBiasesA>(rows, k, a.from(row, 0), buffer_);
  }

 private:
  alignas(64) Packed buffer_[kTallest * kChunk<Packed>];
};

/// A transposed A is cheapest to stage as it lies, with the rows of a step side by side. Whole
/// vectors of rows are staged, and may serve more than one strip.
template <class Packed, int kTallest>
class StripReader<Packed, kTallest, true> {
 public:
  static constexpr int kStep = round_up(kTallest, kLanes);

  template <class Source, class K>
  TW_INLINE Strip read(const Source& a, i64 m, K k, i64 row, i64 rows) {
    if (row + rows > first_ + kStep) {
      first_ = row;
      pack_rows<kStep, Dot<Packed>::kBiasesA>(k, smaller(kStep, m - row),
                                              a.from(row, 0).transposed(), buffer_, 0);
    }
    return {reinterpret_cast<const char*>(buffer_ + (row - first_) * kGroupOf<Packed>),
            sizeof(Word<Packed>)};
  }

 private:
  alignas(64) Packed buffer_[kStep * kChunk<Packed>];
  i64 first_ = -kStep;
};

}  // namespace gemm_detail

/// Packs the k x n matrix `b` for gemm, converting its elements. Element (r, c) goes to
///
///     dst[c / kPanel * panel_stride + (r / kGroup * kPanel + c % kPanel) * kGroup + r % kGroup]
///
/// and zeros pad the rows to a multiple of kGroup and the columns to a multiple of kLanes. `dst`
/// must be 64-byte aligned. Any strides are allowed; a stride of Fixed<1> is fast.
template <int kGroup, int kPanel, class K, class N, class Source, class Packed, class PanelStride>
TW_OUT_OF_LINE void pack(K k, N n, Source b, Packed* dst, PanelStride panel_stride) {
  static_assert(kGroup == gemm_detail::kGroupOf<Packed> && kPanel % kLanes == 0);
  if constexpr (Source::kColumnMajor) {
    gemm_detail::pack_columns<kPanel>(k, n, b, dst, panel_stride);
  } else {
    gemm_detail::pack_rows<kPanel, false>(k, n, b, dst, panel_stride);
  }
}

}  // namespace tw
