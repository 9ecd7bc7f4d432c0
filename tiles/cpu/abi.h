#pragma once

// What generated code and the launcher agree on. Both include this file.

namespace tw {

inline constexpr int kLockCount = 256;
/// Lock words are a cache line apart.
inline constexpr int kLockSpacing = 16;

/// What one thread, or one instance of a mixed block, runs with.
struct Context {
  using Word = __INT64_TYPE__;

  /// In the order of Program::tensors() and Program::scalars().
  void* const* tensors;
  const Word* scalars;
  /// Room for the tiles, 64-byte aligned, with arbitrary contents.
  char* arena;
  Word sub_block;
  /// kLockCount * kLockSpacing zeroed words, or null if one thread runs every block.
  int* locks;
  /// Returns false if the block must stop, as after a deadlock.
  bool (*signal)(Context* context, int site, Word id);
  /// `layout` holds an extent and a stride for each axis.
  void (*print)(Context* context, int site, const void* data, const Word* layout);
  /// The index and the extent of a failed check.
  Word fault_index;
  Word fault_extent;
};

inline constexpr int kFinished = -1;
inline constexpr int kStopped = -2;

/// Runs blocks [first, last). Returns kFinished, kStopped, or the site of the failed check.
using Entry = int (*)(Context* context, Context::Word first, Context::Word last);

}  // namespace tw
