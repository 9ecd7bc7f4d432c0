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

/// kLanes words, from the elements at `p`.
template <class Packed, bool kBiased, class T, class Acc = typename Dot<Packed>::Acc>
TW_INLINE Vec<Acc> load_words(const T* p) {
  if constexpr (kGroupOf<Packed> == 1) {
    return cast<Acc>(load(p));
  } else if constexpr (Same<T, Packed>) {
    Vec<Acc> words = load(reinterpret_cast<const Acc*>(p));
    if constexpr (kBiased) words.r ^= kBiasBits;
    return words;
  } else {
    const auto bytes = read_unaligned<isa::Vector<T, 2 * kLanes>>(p);
    return {isa::I32(__builtin_convertvector(bytes, isa::Vector<Packed, 2 * kLanes>))};
  }
}

/// The words that hold column c and its neighbours, of the rows from r on.
template <class Packed, bool kBiased, class Source, class Acc = typename Dot<Packed>::Acc>
TW_INLINE Vec<Acc> read_words(const Source& source, i64 r, i64 c) {
  if constexpr (kGroupOf<Packed> == 1) {
    return read<Packed>(source, r, c);
  } else {
    constexpr int kBits = 8 * sizeof(Packed);
    isa::U32 words{};
#pragma GCC unroll 4
    for (int i = kGroupOf<Packed> - 1; i >= 0; --i) {
      const auto element = isa::U32(read<Packed>(source, r + i, c).r);
      words = words << kBits | (Signed<Packed> ? element & ((1U << kBits) - 1) : element);
    }
    return bitcast<Acc>(Vec<i32>{kBiased ? isa::I32(words) ^ kBiasBits : isa::I32(words)});
  }
}

/// Interleaves the rows from r on into kGroup vectors of words, reading a whole register of each.
/// That takes a third of the instructions of read_words, which widens each element by itself.
template <class Packed, bool kBiased, class Source, class Acc>
TW_INLINE void interleave_rows(const Source& source, i64 r, i64 c, Vec<Acc>* words) {
  constexpr int kGroup = kGroupOf<Packed>;
  isa::I32 rows[kGroup];
  interleave(source.at(r, c), source.row_stride, rows);
#pragma GCC unroll 4
  for (int i = 0; i < kGroup; ++i)
    words[i] = bitcast<Acc>(Vec<i32>{kBiased ? rows[i] ^ kBiasBits : rows[i]});
}

/// Whether elements can be moved a register at a time, where a Vec would widen them.
template <class Source, class Packed>
constexpr bool kMovesRaw = Source::kRowMajor &&
                           sizeof(Packed) < 4 && Same<typename Source::Element, Packed>;

/// Packs row after row, so that the source is read in the order of its memory.
template <int kPanel, bool kBiased, class K, class N, class Source, class Packed>
TW_INLINE void pack_rows(K k, N n, const Source& b, Packed* dst, i64 panel_stride) {
  using Acc = typename Dot<Packed>::Acc;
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
            Vec<Acc> words[kGroup];
            interleave_rows<Packed, kBiased>(source, r, first + c, words);
#pragma GCC unroll 4
            for (int i = 0; i < kGroup; ++i) {
              store(reinterpret_cast<Acc*>(panel) + c + i * kLanes, words[i]);
            }
          }
        }
        for (; c < width; c += kLanes) {
          store(reinterpret_cast<Acc*>(panel) + c,
                read_words<Packed, kBiased>(source, r, first + c));
        }
      }
    }
  });
}

/// Widens panels, and clears what follows row k in its word.
template <bool kBiased, class T, int kGroup, int kPanel, class Packed>
TW_INLINE void pack_panels(i64 k, i64 n, Panels<T, kGroup, kPanel> b, Packed* dst,
                           i64 panel_stride) {
  using Acc = typename Dot<Packed>::Acc;
  for (i64 first = 0; first < n; first += kPanel, dst += panel_stride) {
    const T* panel = b.from(0, first).data;
    const i64 width = smaller(kPanel, n - first);
    for (i64 r = 0; r < k; r += kGroup) {
      for (i64 c = 0; c < width; c += kLanes) {
        const i64 at = r * kPanel + c * kGroup;
        Vec<Acc> words = load_words<Packed, kBiased>(panel + at);
        if constexpr (kGroup > 1) {
          const i32 present = k - r < kGroup ? (1 << (k - r) * 32 / kGroup) - 1 : -1;
          words = bitcast<Acc>(Vec<i32>{bitcast<i32>(words).r & present});
        }
        store(reinterpret_cast<Acc*>(dst + at), words);
      }
    }
  }
}

/// Converts the first rows x k of `a`, and pads each row with zeros to a multiple of kLanes.
template <class K, class Source, class Packed>
TW_INLINE void stage_rows(i64 rows, K k, const Source& a, Packed* dst, i64 dst_stride) {
  with_padding<1, kLanes>(rows, k, a, [&](const auto source) TW_INLINE_LAMBDA {
    for (i64 r = 0; r < rows; ++r) {
      Packed* row = dst + r * dst_stride;
      i64 c = 0;
      if constexpr (kMovesRaw<Source, Packed>) {
        for (; c + kPerRegister<Packed> <= k && source.from(r, c).holds(1, kPerRegister<Packed>);
             c += kPerRegister<Packed>) {
          write_unaligned(row + c, read_unaligned<isa::I32>(source.at(r, c)));
        }
      }
      for (; c < k; c += kLanes) store(row + c, read<Packed>(source, r, c));
    }
  });
}

/// The first rows x k of `a` as packed elements, with rows that may be read up to a multiple of
/// kUnit. They stay in place if they can, and otherwise go to `buffer`. Needs k <= kChunk.
template <int kUnit, class K, class Source, class Packed>
TW_INLINE Strip strip_of(i64 rows, K k, const Source& a, Packed* buffer) {
  if constexpr (Same<typename Source::Element, Packed>) {
    if (a.col_stride == 1 && k % kUnit == 0 && a.holds(rows, k)) {
      return {reinterpret_cast<const char*>(a.data), a.row_stride * i64{sizeof(Packed)}};
    }
  }
  const i64 stride = round_up(k, kPerRegister<Packed>);
  stage_rows(rows, k, a, buffer, stride);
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
        strip = strip_of<kPerRegister<Packed>>(kLanes, count, rest, buffer);
      } else {
        strip = strip_of<kPerRegister<Packed>>(kLanes, count, rest.clipped(n - c, count), buffer);
      }
      transpose_strip(strip.data, strip.row_bytes, divide_up(count, kGroup),
                      reinterpret_cast<Word<Packed>*>(column + first * kPanel), Fixed<kPanel>{});
    });
  }
}

}  // namespace gemm_detail

/// Packs the k x n matrix `b` for gemm, converting its elements. Element (r, c) goes to
///
///     dst[c / kPanel * panel_stride + (r / kGroup * kPanel + c % kPanel) * kGroup + r % kGroup]
///
/// and zeros pad the rows to a multiple of kGroup and the columns to a multiple of kLanes. `dst`
/// must be 64-byte aligned. Any strides are allowed; a stride of Fixed<1> is fast.
template <int kGroup, int kPanel, bool kBiased = false, class K, class N, class Source,
          class Packed, class PanelStride>
TW_OUT_OF_LINE void pack(K k, N n, Source b, Packed* dst, PanelStride panel_stride) {
  static_assert(kGroup == gemm_detail::kGroupOf<Packed> && kPanel % kLanes == 0);
  if constexpr (gemm_detail::kIsPanels<Source>) {
    gemm_detail::pack_panels<kBiased>(k, n, b, dst, panel_stride);
  } else if constexpr (Source::kColumnMajor) {
    static_assert(!kBiased);
    gemm_detail::pack_columns<kPanel>(k, n, b, dst, panel_stride);
  } else {
    gemm_detail::pack_rows<kPanel, kBiased>(k, n, b, dst, panel_stride);
  }
}

/// Converts an m x k matrix whose columns lie along memory into rows, for use as A. Each row is
/// written up to a multiple of kLanes words, with anything past k.
template <class M, class K, class Source, class Packed, class Stride>
TW_OUT_OF_LINE void pack_transposed(M m, K k, Source a, Packed* dst, Stride stride) {
  using namespace gemm_detail;
  constexpr int kPanel = 4 * kLanes, kBand = 8 * kPanel;
  constexpr i64 kDepth = kPerRegister<Packed>;
  using W = Word<Packed>;
  alignas(64) Packed words[kBand * kDepth];
  for (i64 first = 0; first < k; first += kDepth) {
    for (i64 band = 0; band < m; band += kBand) {
      const i64 rows = smaller(kBand, m - band);
      pack<kGroupOf<Packed>, kPanel>(smaller(kDepth, k - first), rows,
                                     a.transposed().from(first, band), words,
                                     Fixed<kPanel * kDepth>{});
      for (i64 r = 0; r < rows; r += kPanel) {
        transpose_strip(reinterpret_cast<const char*>(words + r * kDepth), kPanel * sizeof(W),
                        smaller(kPanel, rows - r),
                        reinterpret_cast<W*>(dst + (band + r) * stride + first),
                        stride / kGroupOf<Packed>);
      }
    }
  }
}

}  // namespace tw
