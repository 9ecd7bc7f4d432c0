/// Loads and stores of every element type, at addresses of any alignment.
///
/// The memory of an inactive lane is never touched, and such a lane loads as zero. A bool is one
/// byte: any value but zero loads as true, and true is stored as 1.
#pragma once

#include "convert.h"

namespace tw {
namespace detail {

/// The lanes of a type of at most 32 bits, laid out as in memory.
template <class T>
using Packed = If<sizeof(T) == 4, decltype(Vec<T>::r), isa::Vector<Bits<T>>>;

template <class T>
TW_INLINE Vec<T> unpack(Packed<T> packed) {
  if constexpr (sizeof(T) == 4 || Same<T, f16>) {
    return {packed};
  } else {
    return from_words<T>(isa::extend<T>(packed));
  }
}

template <class T>
TW_INLINE Packed<T> pack(Vec<T> v) {
  if constexpr (sizeof(T) == 4 || Same<T, f16>) {
    return v.r;
  } else {
    return isa::pack<T>(to_words(v));
  }
}

}  // namespace detail

template <class T>
TW_INLINE Vec<T> load(const T* p) {
  if constexpr (sizeof(T) == 8) {
    using Half = decltype(Vec<T>::lo);
    return {read_unaligned<Half>(p), read_unaligned<Half>(p + kLanes / 2)};
  } else {
    return detail::unpack<T>(read_unaligned<detail::Packed<T>>(p));
  }
}

template <class T>
TW_INLINE Vec<T> load(const T* p, Vec<bool> mask) {
  if constexpr (sizeof(T) == 8) {
    using Half = decltype(Vec<T>::lo);
    const auto halves = isa::split_mask(mask.r);
    return {isa::load_masked(p, halves.lo, Half{}),
            isa::load_masked(p + kLanes / 2, halves.hi, Half{})};
  } else {
    return detail::unpack<T>(isa::load_masked(p, mask.r, detail::Packed<T>{}));
  }
}

template <class T>
TW_INLINE void store(T* p, Vec<T> v) {
  if constexpr (sizeof(T) == 8) {
    write_unaligned(p, v.lo);
    write_unaligned(p + kLanes / 2, v.hi);
  } else {
    write_unaligned(p, detail::pack(v));
  }
}

template <class T>
TW_INLINE void store(T* p, Vec<T> v, Vec<bool> mask) {
  if constexpr (sizeof(T) == 8) {
    const auto halves = isa::split_mask(mask.r);
    isa::store_masked(p, halves.lo, v.lo);
    isa::store_masked(p + kLanes / 2, halves.hi, v.hi);
  } else {
    isa::store_masked(p, mask.r, detail::pack(v));
  }
}

/// Stores around the caches. `p` must be aligned to kLanes elements, and stream_fence must be
/// called before another thread reads the data.
template <class T>
TW_INLINE void stream(T* p, Vec<T> v) {
  if constexpr (sizeof(T) == 8) {
    isa::stream(p, v.lo);
    isa::stream(p + kLanes / 2, v.hi);
  } else {
    isa::stream(p, detail::pack(v));
  }
}

TW_INLINE void stream_fence() {
#ifdef __SSE2__
  asm volatile("sfence" ::: "memory");
#endif
}

/// These two fetch into the first and the second cache level. Any address is allowed.
TW_INLINE void prefetch(const void* p) { __builtin_prefetch(p, 0, 3); }
TW_INLINE void prefetch_far(const void* p) { __builtin_prefetch(p, 0, 2); }

}  // namespace tw
