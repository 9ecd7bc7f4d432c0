/// Reductions and scans over a sequence of vectors. Minima and maxima propagate NaN.
#pragma once

#include "arithmetic.h"

namespace tw {

// NOLINTBEGIN(bugprone-macro-parentheses)
#define TW_COMBINER(Name, identity, combined) \
  struct Name {                               \
    template <class T>                        \
    static constexpr T kIdentity = identity;  \
    template <class X>                        \
    static TW_INLINE X apply(X a, X b) {      \
      return combined;                        \
    }                                         \
  }
// NOLINTEND(bugprone-macro-parentheses)
TW_COMBINER(Add, T(0), a + b);
TW_COMBINER(Mul, T(1), (a * b));
TW_COMBINER(Min, kHighest<T>, min(a, b));
TW_COMBINER(Max, kLowest<T>, max(a, b));
TW_COMBINER(BitAnd, T(-1), bit_and(a, b));
TW_COMBINER(BitOr, T(0), bit_or(a, b));
TW_COMBINER(BitXor, T(0), bit_xor(a, b));
#undef TW_COMBINER

namespace detail {

template <int kDistance>
struct Swapped {
  static constexpr int source(int i) { return i ^ kDistance; }
};

/// Moves lanes up, and fills the gap from the second vector.
template <int kDistance>
struct Shifted {
  static constexpr int source(int i) { return i < kDistance ? kLanes + i : i - kDistance; }
};

struct LastLane {
  static constexpr int source(int) { return kLanes - 1; }
};

}  // namespace detail

/// Combines every lane that it is given. The order depends only on kLanes and kChains.
template <class Op, class T, int kChains = 2>
class Reducer {
 public:
  /// Two chains take turns, so that a step need not wait for the one before.
  TW_INLINE void add(Vec<T> v) {
    const Vec<T> next = combine(even_, v);
    even_ = kChains == 1 ? next : odd_;
    odd_ = next;
    if constexpr (kTracksNan) nans_ = select(is_nan(v), v, nans_);
  }

  TW_INLINE void add(Vec<T> v, Vec<bool> mask) { add(select(mask, v, splat(kIdentity))); }

  TW_INLINE T result() const {
    const Vec<T> partial = kChains == 1 ? even_ : combine(even_, odd_);
    if constexpr (Same<T, bool>) {
      if constexpr (Same<Op, BitXor>) return __builtin_parity(isa::mask_bits(partial.r));
      return Same<Op, BitAnd> ? all(partial) : any(partial);
    } else {
      if constexpr (kTracksNan) {
        if (__builtin_expect(any(is_nan(nans_)), 0)) return T(__builtin_nan(""));
      }
      return fold<kLanes / 2>(partial);
    }
  }

 private:
  static constexpr T kIdentity = Op::template kIdentity<T>;
  /// Noting NaNs apart leaves a single instruction between one partial result and the next.
  static constexpr bool kTracksNan = Float<T> && (Same<Op, Min> || Same<Op, Max>);

  static TW_INLINE Vec<T> combine(Vec<T> partial, Vec<T> v) {
    if constexpr (!kTracksNan) {
      return Op::apply(partial, v);
    } else if constexpr (Same<Op, Min>) {
      return detail::lesser(partial, v);
    } else {
      return detail::greater(partial, v);
    }
  }

  template <int kDistance>
  static TW_INLINE T fold(Vec<T> v) {
    if constexpr (kDistance == 0) {
      return lane(v, 0);
    } else {
      return fold<kDistance / 2>(combine(v, shuffle<detail::Swapped<kDistance>>(v, v)));
    }
  }

  Vec<T> even_ = splat(kIdentity);
  Vec<T> odd_ = splat(kIdentity);
  Vec<T> nans_ = splat(T{});
};

/// Gives, for each lane, the combination of that lane and of all that came before it.
template <class Op, class T>
class Scanner {
 public:
  TW_INLINE Vec<T> add(Vec<T> v) {
    const Vec<T> within = prefix<1>(v), before = carry_;
    carry_ = Op::apply(before, shuffle<detail::LastLane>(within, within));
    return Op::apply(before, within);
  }

  TW_INLINE Vec<T> add(Vec<T> v, Vec<bool> mask) { return add(select(mask, v, splat(kIdentity))); }

  TW_INLINE T result() const { return lane(carry_, 0); }

 private:
  static constexpr T kIdentity = Op::template kIdentity<T>;

  template <int kDistance>
  static TW_INLINE Vec<T> prefix(Vec<T> v) {
    if constexpr (kDistance == kLanes) {
      return v;
    } else {
      const Vec<T> earlier = shuffle<detail::Shifted<kDistance>>(v, splat(kIdentity));
      return prefix<2 * kDistance>(Op::apply(earlier, v));
    }
  }

  Vec<T> carry_ = splat(kIdentity);
};

}  // namespace tw
