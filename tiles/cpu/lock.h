/// A spin lock for atomic regions. Its word is zero while the lock is free.
#pragma once

#include "types.h"

namespace tw {
namespace detail {

/// Named apart from the C library's declaration, so that either may come first.
int yield_thread() asm("sched_yield");

TW_OUT_OF_LINE void wait_until_free(const i32* word) {
  // After this many the holder has probably lost its core, and needs ours.
  constexpr int kSpins = 1000;
  for (u32 spins = 0; __atomic_load_n(word, __ATOMIC_RELAXED) != 0; ++spins) {
    if (spins >= kSpins) yield_thread();
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
  }
}

}  // namespace detail

TW_INLINE void lock(i32* word) {
  while (__atomic_exchange_n(word, 1, __ATOMIC_ACQUIRE) != 0) detail::wait_until_free(word);
}

TW_INLINE void unlock(i32* word) { __atomic_store_n(word, 0, __ATOMIC_RELEASE); }

}  // namespace tw
