/// What an exported program runs on in place of Tilewright's runtime: OpenMP and the C library.
#pragma once

#include <omp.h>
#include <stdlib.h>

#include "../cpu/abi.h"
#include "../cpu/types.h"

namespace tw {

inline constexpr const char* kOutOfMemory = "there is not enough memory";

/// Aligned bytes, which are null if there are not enough.
class Memory {
 public:
  Memory() = default;
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  ~Memory() { free(start_); }

  /// They are zero whenever they are more than it held before.
  char* at_least(i64 bytes) {
    constexpr i64 kAlignment = 64;
    if (bytes < 0) return nullptr;
    if (bytes > bytes_) {
      free(start_);
      start_ = static_cast<char*>(calloc(bytes + kAlignment, 1));
      bytes_ = start_ == nullptr ? -1 : bytes;
    }
    return start_ == nullptr ? nullptr
                             : start_ + (-reinterpret_cast<u64>(start_) & (kAlignment - 1));
  }

 private:
  char* start_ = nullptr;
  i64 bytes_ = -1;
};

/// A scalar as Context::scalars holds it.
template <class T>
i64 word(T value) {
  i64 bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  return bits;
}

/// Runs the blocks of one launch, on all threads if `parallel`. Returns null, or what went wrong.
inline const char* launch(Entry entry, const Context& shared, i64 blocks, i64 arena_bytes,
                          bool parallel) {
  const auto run = [&](i64 first, i64 last) -> const char* {
    thread_local Memory arena;
    Context context = shared;
    context.arena = arena.at_least(arena_bytes);
    if (context.arena == nullptr) return kOutOfMemory;
    return entry(&context, first, last) == kFinished ? nullptr : "an index is out of range";
  };
  if (blocks <= 0) return nullptr;
  if (blocks == 1 || !parallel) return run(0, blocks);

  // Enough ranges for uneven blocks to finish together.
  const i64 size = 1 + blocks / (32 * omp_get_max_threads());
  const char* failure = nullptr;
#pragma omp parallel for schedule(dynamic)
  for (i64 first = 0; first < blocks; first += size) {
    if (const char* own = run(first, blocks - first < size ? blocks : first + size)) {
      __atomic_store_n(&failure, own, __ATOMIC_RELAXED);
    }
  }
  return failure;
}

}  // namespace tw
