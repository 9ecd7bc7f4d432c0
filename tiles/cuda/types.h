/// The element types. No standard header is used, since NVRTC has none.
#pragma once

#define TW_DEVICE __device__ __forceinline__

namespace tw {

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;

struct f16 {
  u16 bits;
};
struct bf16 {
  u16 bits;
};
struct f8e4m3 {
  u8 bits;
};
struct f8e5m2 {
  u8 bits;
};

template <class A, class B>
constexpr bool kSame = false;
template <class A>
constexpr bool kSame<A, A> = true;
template <class T, class... Others>
constexpr bool kOneOf = (kSame<T, Others> || ...);
template <class T>
constexpr bool kFloat = kOneOf<T, f32, f64>;
template <class T>
constexpr bool kNarrowFloat = kOneOf<T, f16, bf16, f8e4m3, f8e5m2>;

template <int kBytes>
struct Unsigned;
template <>
struct Unsigned<1> {
  using Type = u8;
};
template <>
struct Unsigned<2> {
  using Type = u16;
};
template <>
struct Unsigned<4> {
  using Type = u32;
};
template <>
struct Unsigned<8> {
  using Type = u64;
};
template <class T>
using Bits = typename Unsigned<sizeof(T)>::Type;

}  // namespace tw
