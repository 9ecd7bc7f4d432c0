/// Loads and stores of elements that are not adjacent. Strides and offsets count elements.
///
/// As in access.h, an inactive lane loads as zero and its memory is never touched.
#pragma once

#include "access.h"

namespace tw {
namespace detail {

/// Whether a masked access to T is one instruction, rather than a loop over the lanes.
template <class T>
constexpr bool kMasksInHardware = kLanes == 16 || (kLanes == 8 && sizeof(T) >= 4);

/// Element offsets with a constant step, indexed like an array of them.
struct Strided {
  i64 stride;
  TW_INLINE i64 operator[](int i) const { return stride * i; }
};

template <class R, int kFirst, class T, class Offsets, int... kIndex>
TW_INLINE R read_register(const T* p, const Offsets& offsets, isa::Indices<kIndex...>) {
  using Lane = If<sizeof(T) >= 4, If<Same<T, u32>, i32, T>, Bits<T>>;
  return R{read_unaligned<Lane>(p + offsets[kFirst + kIndex])...};
}

/// Fills the registers directly: a vector load of what scalar stores just wrote would stall.
template <class T, class Offsets>
TW_INLINE Vec<T> read_lanes(const T* p, const Offsets& offsets) {
  if constexpr (sizeof(T) == 8) {
    using Half = decltype(Vec<T>::lo);
    return {read_register<Half, 0>(p, offsets, isa::HalfOfLanes{}),
            read_register<Half, kLanes / 2>(p, offsets, isa::HalfOfLanes{})};
  } else {
    return unpack<T>(read_register<Packed<T>, 0>(p, offsets, isa::EveryLane{}));
  }
}

template <class T, class Offsets>
TW_INLINE void write_lanes(T* p, const Offsets& offsets, Vec<T> v, Vec<bool> mask) {
  T values[kLanes];
  store(values, v);
  for (u32 active = isa::mask_bits(mask.r); active != 0; active &= active - 1) {
    const int i = __builtin_ctz(active);
    write_unaligned(p + offsets[i], values[i]);
  }
}

struct Reversed {
  static constexpr int source(int i) { return kLanes - 1 - i; }
};

// The 2 * kLanes - 1 elements that a stride of two spans are covered by two vectors, which overlap
// in one element. These patterns go from that pair to the lanes, and back.
struct Evens {
  static constexpr int source(int i) { return 2 * i < kLanes ? 2 * i : 2 * i + 1; }
};
template <int kStart>
struct Spread {
  static constexpr int source(int i) { return (kStart + i) % 2 == 0 ? (kStart + i) / 2 : kLanes; }
};

template <class Pattern, class T>
TW_INLINE Vec<T> shuffle_with_zero(Vec<T> v) {
  return shuffle<Pattern>(v, splat(T{}));
}

}  // namespace detail

template <class T, class Offset>
TW_INLINE Vec<T> gather(const T* p, Vec<Offset> offsets) {
  Offset at[kLanes];
  store(at, offsets);
  return detail::read_lanes(p, at);
}

template <class T, class Offset>
TW_INLINE Vec<T> gather(const T* p, Vec<Offset> offsets, Vec<bool> mask) {
  if (!all(mask)) {
    if (!any(mask)) return splat(T{});
    // The inactive lanes read the element of an active one, which spares a branch for each.
    offsets = select(mask, offsets, splat(lane(offsets, first_lane(mask))));
  }
  return select(mask, gather(p, offsets), splat(T{}));
}

/// Lanes are written in order, so of those with equal offsets the last one stays.
template <class T, class Offset>
TW_INLINE void scatter(T* p, Vec<Offset> offsets, Vec<T> v, Vec<bool> mask = splat(true)) {
  Offset at[kLanes];
  store(at, offsets);
  detail::write_lanes(p, at, v, mask);
}

/// With a constant stride of two, this also reads the elements between the lanes.
template <class T>
TW_INLINE Vec<T> load_strided(const T* p, i64 stride) {
  using namespace detail;
  if (__builtin_constant_p(stride)) {
    if (stride == -1) return shuffle_with_zero<Reversed>(load(p - (kLanes - 1)));
    if (stride == 2) return shuffle<Evens>(load(p), load(p + (kLanes - 1)));
  }
  return read_lanes(p, Strided{stride});
}

template <class T>
TW_INLINE Vec<T> load_strided(const T* p, i64 stride, Vec<bool> mask) {
  using namespace detail;
  if (__builtin_constant_p(stride)) {
    if (stride == -1) {
      return shuffle_with_zero<Reversed>(load(p - (kLanes - 1), shuffle_with_zero<Reversed>(mask)));
    }
    if (stride == 2 && kMasksInHardware<T>) {
      return shuffle<Evens>(load(p, shuffle_with_zero<Spread<0>>(mask)),
                            load(p + (kLanes - 1), shuffle_with_zero<Spread<kLanes - 1>>(mask)));
    }
  }
  return gather(p, iota<i64>() * splat(stride), mask);
}

template <class T>
TW_INLINE void store_strided(T* p, i64 stride, Vec<T> v, Vec<bool> mask) {
  using namespace detail;
  if (__builtin_constant_p(stride)) {
    if (stride == -1) {
      store(p - (kLanes - 1), shuffle_with_zero<Reversed>(v), shuffle_with_zero<Reversed>(mask));
      return;
    }
    if (stride == 2 && kMasksInHardware<T>) {
      using Second = Spread<kLanes - 1>;
      store(p, shuffle_with_zero<Spread<0>>(v), shuffle_with_zero<Spread<0>>(mask));
      store(p + (kLanes - 1), shuffle_with_zero<Second>(v), shuffle_with_zero<Second>(mask));
      return;
    }
  }
  write_lanes(p, Strided{stride}, v, mask);
}

template <class T>
TW_INLINE void store_strided(T* p, i64 stride, Vec<T> v) {
  if (__builtin_constant_p(stride) && stride == -1) {
    store(p - (kLanes - 1), detail::shuffle_with_zero<detail::Reversed>(v));
  } else {
    store_strided(p, stride, v, splat(true));
  }
}

}  // namespace tw
