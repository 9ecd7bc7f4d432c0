/// The threads that run one instance of a block: their barriers, reductions and faults.
#pragma once

#include "cuda/abi.h"
#include "cuda/convert.h"

namespace tw {

/// kThreads consecutive threads. Unless kMixed, they are the whole thread block.
template <int kThreads, bool kMixed>
struct Team {
  /// 0 for the only or the Cube instance, then 1 and 2.
  TW_DEVICE int instance() const { return kMixed ? ptx::thread_index() / kThreads : 0; }
  TW_DEVICE int thread() const { return ptx::thread_index() & (kThreads - 1); }

  TW_DEVICE void sync() const {
    if constexpr (kMixed) {
      ptx::barrier(1 + instance(), kThreads);
    } else {
      ptx::barrier();
    }
  }

  /// A barrier too.
  TW_DEVICE bool any(bool vote) const {
    if constexpr (kMixed) {
      return ptx::barrier_or(1 + instance(), kThreads, vote);
    } else {
      return ptx::barrier_or(vote);
    }
  }

  /// Combines the values of the threads whose numbers differ only in kBits. All get the same bits,
  /// since all combine in the same order. Between warps it needs 8 bytes of `exchange` a thread.
  template <int kBits, class T, class Combine>
  TW_DEVICE T reduce(T value, char* exchange, const Combine& combine) const {
#pragma unroll
    for (int bit = 1; bit < 32; bit *= 2) {
      if ((kBits & bit) == 0) continue;
      const T other = shuffle(value, bit);
      const bool upper = (thread() & bit) != 0;
      value = combine(upper ? other : value, upper ? value : other);
    }
    constexpr int kWarpBits = kBits & ~31;
    if constexpr (kWarpBits != 0) {
      T* const values = reinterpret_cast<T*>(exchange);
      values[thread()] = value;
      sync();
      const int first = thread() & ~kWarpBits;
      value = values[first];
#pragma unroll
      for (int warp = 32; warp < kThreads; warp += 32) {
        if ((warp & ~kWarpBits) == 0) value = combine(value, values[first + warp]);
      }
      sync();
    }
    return value;
  }

 private:
  template <class T>
  static TW_DEVICE T shuffle(T value, int bit) {
    const u64 bits = to_bits(value);
    u64 other = ptx::shuffle_xor(static_cast<u32>(bits), bit);
    if constexpr (sizeof(T) == 8)
      other |= u64{ptx::shuffle_xor(static_cast<u32>(bits >> 32), bit)} << 32;
    return from_bits<T>(other);
  }
};

/// Records a fault, unless the host has yet to hear of another.
TW_DEVICE void report(const Grid& grid, int site, i64 index, i64 extent) {
  volatile Fault* const fault = grid.fault;
  if (fault->claimed != 0 || ptx::compare_and_swap(&grid.fault->claimed, 0U, 1U) != 0) return;
  fault->site = grid.first_site + site;
  fault->index = index;
  fault->extent = extent;
  ptx::fence_system();
  fault->ready = 1;
}

}  // namespace tw
