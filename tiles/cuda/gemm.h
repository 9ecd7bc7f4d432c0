/// Matrix products. A warp works on pieces of 16 x 16 sums, which it holds as mma.sync does,
/// whether tensor cores or fused multiply-adds compute them.
///
/// B is seen transposed, so that both operands are "lines" that run along the depth.
#pragma once

#include "cuda/access.h"
#include "cuda/arithmetic.h"

namespace tw {

/// Pieces are dealt out in turn to kRows x kColumns warps. Of a piece, lane 4g + t holds rows g and
/// g + 8, and four columns in runs of kRun: 2t, 2t + 1, 2t + 8, 2t + 9, or else 4t to 4t + 3.
/// src/targets/cuda/spread.cpp describes the same order.
template <int kRows, int kColumns, int kRunLength>
struct Warps {
  static constexpr int kRun = kRunLength;
  static constexpr int kHeight = 16 * kRows;
  static constexpr int kWidth = 16 * kColumns;

  TW_DEVICE int lane() const { return thread % 32U; }
  TW_DEVICE int top(int piece) const {
    return piece * kHeight + thread / (32U * kColumns) % kRows * 16;
  }
  TW_DEVICE int left(int piece) const { return piece * kWidth + thread / 32U % kColumns * 16; }
  TW_DEVICE int row(int slot) const { return top(slot / 2) + slot % 2 * 8 + lane() / 4; }
  TW_DEVICE int column(int slot) const {
    return left(slot / 4) + slot % 4 / kRun * 8 + lane() % 4 * kRun + slot % kRun;
  }

  int thread;
};

// An operand's `fragment` is that of A in mma.sync, for the 16 lines from `first` and the 32 bytes
// from depth k. Words 0 and 2 hold one line, words 1 and 3 another: g and g + 8, or if kPaired, 2g
// and 2g + 1. Read as B, each of the two is the fragment of one 8-column product.

/// Any operand. `at(line, k)` is zero outside it.
template <class T, class At>
struct Cells {
  using Type = T;

  template <bool kPaired>
  TW_DEVICE void fragment(u32* words, int lane, int /*piece*/, i64 first, i64 k) const {
    last_fragment<kPaired>(words, lane, first, k);
  }

  template <bool kPaired>
  TW_DEVICE void last_fragment(u32* words, int lane, i64 first, i64 k) const {
    constexpr int kCells = 4 / sizeof(T);
#pragma unroll
    for (int word = 0; word < 4; ++word) {
      const i64 line = first + (kPaired ? lane / 4 * 2 + word % 2 : lane / 4 + word % 2 * 8);
      T run[kCells];
#pragma unroll
      for (int i = 0; i < kCells; ++i)
        run[i] = at(line, k + (word / 2 * 4 + lane % 4) * kCells + i);
      words[word] = pack_word(run);
    }
  }

  At at;
};

/// An operand in shared memory, whose runs of 16 bytes go along the depth or else across it. Lines
/// past the end repeat earlier ones, since nothing uses their sums.
template <class T, bool kAlongDepth, class At, class Address>
struct Matrices : Cells<T, At> {
  template <bool kPaired>
  TW_DEVICE void fragment(u32* words, int lane, int /*piece*/, i64 first, i64 k) const {
    constexpr int kRun = 16 / sizeof(T);
    const int row = lane % 8;
    const int second = lane / 8 % 2;
    const i64 depth = k + lane / 16 * kRun;
    if constexpr (kAlongDepth) {
      const i64 line = first + (kPaired ? 2 * row + second : row + 8 * second);
      ptx::load_matrices<false>(words, address(min(line, lines - 1), depth));
    } else if constexpr (sizeof(T) == 2) {
      static_assert(!kPaired);
      ptx::load_matrices<true>(words,
                               address(min(first + 8 * second, (lines - 1) & -8), depth + row));
    } else {
      // A transposed pair of bytes is two lines. With the rows in this order, two matrices give a
      // lane four consecutive depths of both.
      static_assert(kPaired);
      u32 mixed[4];
      ptx::load_matrices<true>(mixed, address(min(first, (lines - 1) & -16),
                                              depth + row / 2 * 4 + 2 * second + row % 2));
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        words[i] = ptx::permute_bytes(mixed[i & 2], mixed[i | 1], i % 2 == 0 ? 0x6420 : 0x7531);
      }
    }
  }

  Address address;
  i64 lines;
};

/// A 16-bit A that lies in registers as the sums of another product would.
template <class T, int kPitch>
struct Registers {
  using Type = T;

  template <bool kPaired>
  TW_DEVICE void fragment(u32* words, int /*lane*/, int piece, i64 /*first*/, i64 k) const {
#pragma unroll
    for (int word = 0; word < 4; ++word) {
      words[word] = pack_word(cells + (2 * piece + word % 2) * kPitch + k / 4 + word / 2 * 2);
    }
  }

  /// The depth is a multiple of 16, so there is none.
  template <bool kPaired>
  TW_DEVICE void last_fragment(u32*, int, i64, i64) const {}

  const T* cells;
};

template <class T, class At>
TW_DEVICE Cells<T, At> cells(At at) {
  return {at};
}

template <class T, bool kAlongDepth, class At, class Address>
TW_DEVICE Matrices<T, kAlongDepth, At, Address> matrices(At at, Address address, i64 lines) {
  return {{at}, address, lines};
}

/// A thread's kDown x kAcross pieces of a product, in an array with kPitch slots a row.
template <class Warps, int kDown, int kAcross, int kPitch, class Sum>
struct Sums {
  /// Adds the product. Operands of the type of the sums do not use tensor cores.
  template <int kUnroll, class A, class B>
  TW_DEVICE void add(const A& a, const B& b, i64 depth) const {
    if constexpr (kSame<typename A::Type, Sum>) {
#pragma unroll kUnroll
      for (i64 k = 0; k < depth; ++k) add_outer_product(a, b, k);
    } else {
      constexpr int kStep = 32 / sizeof(typename A::Type);
#pragma unroll kUnroll
      for (i64 k = 0; k + kStep <= depth; k += kStep) add_fragments<false>(a, b, k);
      if (depth > 0 && depth % kStep != 0) add_fragments<true>(a, b, depth - depth % kStep);
    }
  }

  /// Calls `visit(sum, row, column)` for each.
  template <class Visit>
  TW_DEVICE void each(const Visit& visit) const {
#pragma unroll
    for (int i = 0; i < 2 * kDown; ++i) {
#pragma unroll
      for (int j = 0; j < 4 * kAcross; ++j) {
        visit(slots[i * kPitch + j], top + warps.row(i), left + warps.column(j));
      }
    }
  }

  TW_DEVICE void clear() const {
    each([](Sum& sum, i64, i64) { sum = 0; });
  }

  template <class A, class B>
  TW_DEVICE void add_outer_product(const A& a, const B& b, i64 k) const {
    Sum right[4 * kAcross];
#pragma unroll
    for (int j = 0; j < 4 * kAcross; ++j) right[j] = b.at(left + warps.column(j), k);
#pragma unroll
    for (int i = 0; i < 2 * kDown; ++i) {
      const Sum factor = a.at(top + warps.row(i), k);
#pragma unroll
      for (int j = 0; j < 4 * kAcross; ++j) {
        slots[i * kPitch + j] = fma(factor, right[j], slots[i * kPitch + j]);
      }
    }
  }

  template <bool kLast, bool kPaired, class Operand>
  TW_DEVICE void load(u32* words, const Operand& operand, int piece, i64 first, i64 k) const {
    if constexpr (kLast) {
      operand.template last_fragment<kPaired>(words, warps.lane(), first, k);
    } else {
      operand.template fragment<kPaired>(words, warps.lane(), piece, first, k);
    }
  }

  template <bool kLast, class A, class B>
  TW_DEVICE void add_fragments(const A& a, const B& b, i64 k) const {
    constexpr bool kPaired = Warps::kRun == 4;
    u32 lefts[kDown][4] = {};
#pragma unroll
    for (int p = 0; p < kDown; ++p) load<kLast, false>(lefts[p], a, p, top + warps.top(p), k);
#pragma unroll
    for (int q = 0; q < kAcross; ++q) {
      u32 rights[4];
      load<kLast, kPaired>(rights, b, q, left + warps.left(q), k);
#pragma unroll
      for (int step = 0; step < 2 * kDown; ++step) {
        const int half = step % 2;
        Sum* const upper = slots + (step - half) * kPitch + 4 * q + (kPaired ? half : 2 * half);
        Sum* const lower = upper + kPitch;
        constexpr int kNext = kPaired ? 2 : 1;
        Sum c[4] = {upper[0], upper[kNext], lower[0], lower[kNext]};
        const u32 right[2] = {rights[half], rights[half + 2]};
        ptx::mma<typename A::Type, typename B::Type>(c, lefts[step / 2], right);
        upper[0] = c[0], upper[kNext] = c[1], lower[0] = c[2], lower[kNext] = c[3];
      }
    }
  }

  Warps warps;
  Sum* slots;
  i64 top = 0;
  i64 left = 0;
};

/// For sums that lie in memory: takes them through registers, a part at a time.
template <class Sum, int kPieces, int kUnroll, class Warps, class A, class B, class Load,
          class Store>
TW_DEVICE void gemm_in_memory(Warps warps, i64 rows, i64 columns, i64 depth, const A& a, const B& b,
                              const Load& load, const Store& store) {
#pragma unroll 1
  for (i64 top = 0; top < rows; top += kPieces * Warps::kHeight) {
#pragma unroll 1
    for (i64 left = 0; left < columns; left += kPieces * Warps::kWidth) {
      Sum slots[8 * kPieces * kPieces];
      const Sums<Warps, kPieces, kPieces, 4 * kPieces, Sum> sums{warps, slots, top, left};
      sums.each([&](Sum& sum, i64 i, i64 j) { sum = i < rows && j < columns ? load(i, j) : 0; });
      sums.template add<kUnroll>(a, b, depth);
      sums.each([&](Sum& sum, i64 i, i64 j) {
        if (i < rows && j < columns) store(i, j, sum);
      });
    }
  }
}

}  // namespace tw
