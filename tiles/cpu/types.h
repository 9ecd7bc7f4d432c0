/// The element types, and the few traits that stand in for the standard headers, which take longer
/// to parse than a kernel takes to compile.
#pragma once

#define TW_INLINE inline __attribute__((always_inline))
#define TW_OUT_OF_LINE static __attribute__((noinline, unused))

namespace tw {

using i8 = __INT8_TYPE__;
using i16 = __INT16_TYPE__;
using i32 = __INT32_TYPE__;
using i64 = __INT64_TYPE__;
using u8 = __UINT8_TYPE__;
using u16 = __UINT16_TYPE__;
using u32 = __UINT32_TYPE__;
using u64 = __UINT64_TYPE__;
using f32 = float;
using f64 = double;

struct f16 {
  u16 bits;
};
struct bf16 {
  u16 bits;
};
/// OCP e4m3fn: it has no infinity, and overflows to NaN.
struct f8e4m3 {
  u8 bits;
};
struct f8e5m2 {
  u8 bits;
};

template <class A, class B>
concept Same = __is_same(A, B);
template <class T>
concept Float = Same<T, f32> || Same<T, f64>;
template <class T>
concept NarrowFloat = Same<T, f16> || Same<T, bf16> || Same<T, f8e4m3> || Same<T, f8e5m2>;
template <class T>
concept Signed = Same<T, i32> || Same<T, i64> || Same<T, i8> || Same<T, i16>;
template <class T>
concept Integer = Signed<T> || Same<T, u8> || Same<T, u16> || Same<T, u32>;

template <bool kCondition, class Then, class Else>
struct Choice {
  using Type = Then;
};
template <class Then, class Else>
struct Choice<false, Then, Else> {
  using Type = Else;
};
template <bool kCondition, class Then, class Else>
using If = typename Choice<kCondition, Then, Else>::Type;

/// The unsigned integer that is as wide as T.
template <class T>
using Bits = If<sizeof(T) == 1, u8, If<sizeof(T) == 2, u16, If<sizeof(T) == 4, u32, u64>>>;

/// The ends of the range of T: the infinities, for a float.
template <class T>
constexpr T kHighest = Float<T> ? T(__builtin_inf()) : T(Bits<T>(-1) >> (Signed<T> ? 1 : 0));
template <class T>
constexpr T kLowest = Float<T> ? -kHighest<T> : T(Signed<T> ? -kHighest<T> - 1 : 0);

/// An extent or a stride known at compile time. It may stand wherever these headers take an i64.
template <i64 N>
struct Fixed {
  constexpr operator i64() const { return N; }
};

/// Reads a T from an address of any alignment.
template <class T>
TW_INLINE T read_unaligned(const void* p) {
  T value;
  __builtin_memcpy(&value, p, sizeof(T));
  return value;
}

template <class T>
TW_INLINE void write_unaligned(void* p, T value) {
  __builtin_memcpy(p, &value, sizeof(T));
}

}  // namespace tw
