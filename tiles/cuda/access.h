/// Loads, stores and atomics, of single cells and of runs of 4, 8 or 16 bytes.
#pragma once

#include "cuda/convert.h"

namespace tw {

template <class T>
TW_DEVICE T read(const T* cell) {
  return *cell;
}

/// Any byte but zero is true.
TW_DEVICE bool read(const bool* cell) { return *reinterpret_cast<const u8*>(cell) != 0; }

template <int kCells, class T>
TW_DEVICE bool is_aligned(const T* run) {
  return reinterpret_cast<u64>(run) % (kCells * sizeof(T)) == 0;
}

/// The word that holds the cells from `first` on.
template <class T>
TW_DEVICE u32 pack_word(const T* first) {
  u32 word = 0;
#pragma unroll
  for (int i = 0; i < 4 / sizeof(T); ++i) word |= u32{to_bits(first[i])} << 8 * sizeof(T) * i;
  return word;
}

template <int kCells, class T>
TW_DEVICE void load_run(T* cells, const T* run) {
  u32 words[kCells * sizeof(T) / 4];
  ptx::load_words<kCells * sizeof(T) / 4>(words, run);
#pragma unroll
  for (int i = 0; i < kCells; ++i) {
    if constexpr (sizeof(T) == 8) {
      cells[i] = from_bits<T>(words[2 * i] | u64{words[2 * i + 1]} << 32);
    } else {
      cells[i] = from_bits<T>(words[i * sizeof(T) / 4] >> i * sizeof(T) % 4 * 8);
    }
  }
}

template <int kCells, bool kShared, class T>
TW_DEVICE void store_run(T* run, const T* cells) {
  u32 words[kCells * sizeof(T) / 4];
#pragma unroll
  for (int i = 0; i < kCells * sizeof(T) / 4; ++i) {
    if constexpr (sizeof(T) == 8) {
      words[i] = static_cast<u32>(to_bits(cells[i / 2]) >> i % 2 * 32);
    } else {
      words[i] = pack_word(cells + i * 4 / sizeof(T));
    }
  }
  ptx::store_words<kCells * sizeof(T) / 4, kShared>(run, words);
}

/// Starts to copy a run of `tensor` to shared memory, or to clear it there unless `present`.
template <int kCells, class T>
TW_DEVICE void fetch_run(T* to, const T* tensor, i64 offset, bool present) {
  constexpr int kBytes = kCells * sizeof(T);
  ptx::copy_async<kBytes>(to, present ? tensor + offset : tensor, present ? kBytes : 0);
}

TW_DEVICE void atomic_add(f32* cell, f32 value) { ptx::atomic_add(cell, value); }
TW_DEVICE void atomic_add(f64* cell, f64 value) { ptx::atomic_add(cell, value); }
template <class T>
TW_DEVICE void atomic_add(T* cell, T value) {
  ptx::atomic_add(reinterpret_cast<Bits<T>*>(cell), to_bits(value));
}

/// Replaces a cell by `change` of it. A narrow cell is swapped with the rest of its word.
template <class T, class Change>
TW_DEVICE void atomic_update(T* cell, const Change& change) {
  using Word = typename Unsigned<sizeof(T) < 4 ? 4 : sizeof(T)>::Type;
  const int skew = reinterpret_cast<u64>(cell) % sizeof(Word);
  Word* const word = reinterpret_cast<Word*>(reinterpret_cast<char*>(cell) - skew);
  const Word mask = Word{static_cast<Bits<T>>(-1)} << 8 * skew;
  for (Word seen = 0;;) {
    const Word changed = Word{to_bits(change(from_bits<T>(seen >> 8 * skew)))} << 8 * skew;
    const Word found = ptx::compare_and_swap(word, seen, (seen & ~mask) | changed);
    if (found == seen) return;
    seen = found;
  }
}

}  // namespace tw
