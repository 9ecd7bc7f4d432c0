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

/// The elements that a small stride spans, cut into vectors. The last is moved back to end with
/// the last lane.
template <int kStride, int kPart>
struct Part {
  static constexpr int kSpan = (kLanes - 1) * kStride + 1;
  static constexpr bool kIsLast = (kPart + 1) * kLanes >= kSpan;
  static constexpr int kStart = kIsLast ? kSpan - kLanes : kPart * kLanes;

  /// Adds this part's lanes to those of the earlier parts; part 0 comes as it lies in memory.
  struct Collect {
    static constexpr int source(int i) {
      const int part = i * kStride / kLanes;
      if (part == kPart) return kLanes + i * kStride - kStart;
      return kPart == 1 && part == 0 ? i * kStride : i;
    }
  };
  struct Spread {
    static constexpr int source(int i) {
      return (kStart + i) % kStride == 0 ? (kStart + i) / kStride : kLanes;
    }
  };
};

template <class Pattern, class T>
TW_INLINE Vec<T> shuffle_with_zero(Vec<T> v) {
  return shuffle<Pattern>(v, splat(T{}));
}

template <int kStride, int kPart, class T, class... Mask>
TW_INLINE Vec<T> load_parts(const T* p, Vec<T> lanes, Mask... mask) {
  using This = Part<kStride, kPart>;
  const Vec<T> part = load(p + This::kStart, shuffle_with_zero<typename This::Spread>(mask)...);
  lanes = kPart == 0 ? part : shuffle<typename This::Collect>(lanes, part);
  if constexpr (This::kIsLast) {
    return lanes;
  } else {
    return load_parts<kStride, kPart + 1>(p, lanes, mask...);
  }
}

template <int kStride, int kPart, class T>
TW_INLINE void store_parts(T* p, Vec<T> v, Vec<bool> mask) {
  using This = Part<kStride, kPart>;
  using Spread = typename This::Spread;
  store(p + This::kStart, shuffle_with_zero<Spread>(v), shuffle_with_zero<Spread>(mask));
  if constexpr (!This::kIsLast) store_parts<kStride, kPart + 1>(p, v, mask);
}

/// Whether whole vectors and shuffles beat one access for each lane.
template <i64 kStride>
constexpr bool kIsSmall = 2 <= kStride&& kStride <= kLanes / 2;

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

template <class T>
TW_INLINE Vec<T> load_strided(const T* p, i64 stride) {
  return detail::read_lanes(p, detail::Strided{stride});
}

template <class T>
TW_INLINE Vec<T> load_strided(const T* p, i64 stride, Vec<bool> mask) {
  return gather(p, iota<i64>() * splat(stride), mask);
}

template <class T>
TW_INLINE void store_strided(T* p, i64 stride, Vec<T> v, Vec<bool> mask = splat(true)) {
  detail::write_lanes(p, detail::Strided{stride}, v, mask);
}

/// With a small stride and no mask, this also reads the elements between the lanes.
template <class T, i64 kStride, class... Mask>
TW_INLINE Vec<T> load_strided(const T* p, Fixed<kStride>, Mask... mask) {
  using namespace detail;
  if constexpr (kStride == -1) {
    return shuffle_with_zero<Reversed>(
        load(p - (kLanes - 1), shuffle_with_zero<Reversed>(mask)...));
  } else if constexpr (kIsSmall<kStride> && (sizeof...(mask) == 0 || kMasksInHardware<T>)) {
    return load_parts<kStride, 0>(p, splat(T{}), mask...);
  } else {
    return load_strided(p, kStride, mask...);
  }
}

template <class T, i64 kStride, class... Mask>
TW_INLINE void store_strided(T* p, Fixed<kStride>, Vec<T> v, Mask... mask) {
  using namespace detail;
  if constexpr (kStride == -1) {
    store(p - (kLanes - 1), shuffle_with_zero<Reversed>(v), shuffle_with_zero<Reversed>(mask)...);
  } else if constexpr (kIsSmall<kStride> && kMasksInHardware<T>) {
    store_parts<kStride, 0>(p, v, (splat(true), ..., mask));
  } else {
    store_strided(p, kStride, v, mask...);
  }
}

}  // namespace tw
