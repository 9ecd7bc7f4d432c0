// Takes the place of tiles/cuda/ptx.h when a kernel is compiled for the host.
#pragma once

#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(...)

#include "../instructions.h"
#include "cuda/types.h"

extern "C" {
#define HARNESS_MATH(name) \
  float name##f(float);    \
  double name(double);
HARNESS_MATH(sqrt)
HARNESS_MATH(floor)
HARNESS_MATH(ceil)
HARNESS_MATH(trunc)
HARNESS_MATH(rint)
HARNESS_MATH(round)
HARNESS_MATH(exp)
HARNESS_MATH(exp2)
HARNESS_MATH(log)
HARNESS_MATH(log2)
HARNESS_MATH(tanh)
HARNESS_MATH(erf)
HARNESS_MATH(sin)
HARNESS_MATH(cos)
HARNESS_MATH(fabs)
float fmaf(float, float, float);
double fma(double, double, double);
double fmod(double, double);
double pow(double, double);
double copysign(double, double);
}

namespace tw::ptx {

using harness::commit_copies;
using harness::pause;
using harness::shared_memory;
using harness::shuffle_xor;
using harness::thread_index;

inline i64 block_index() { return harness::block_index(); }
inline i64 block_count() { return harness::block_count(); }

inline void barrier(int id = 0, int threads = 0) { harness::barrier(id, threads, false, false); }
inline bool barrier_or(bool vote) { return harness::barrier(0, 0, true, vote); }
inline bool barrier_or(int id, int threads, bool vote) {
  return harness::barrier(id, threads, true, vote);
}
inline void fence_block() {}
inline void fence_system() {}

template <int kWords>
void load_words(u32* to, const void* from) {
  harness::load(to, from, 4 * kWords);
}

template <int kWords, bool kShared>
void store_words(void* to, const u32* from) {
  harness::store(to, from, 4 * kWords, kShared);
}

template <int kBytes>
void copy_async(void* to, const void* from, int read) {
  harness::copy_async(to, from, kBytes, read);
}

template <int kPending>
void wait_copies() {
  harness::wait_copies(kPending);
}

template <class T>
__attribute__((no_sanitize("thread"))) void atomic_add(T* cell, T value) {
  static_assert(kOneOf<T, f32, f64, u32, u64>);
  harness::atomic(cell, sizeof(T), true);
  *cell += value;
}

template <class T>
__attribute__((no_sanitize("thread"))) T compare_and_swap(T* cell, T expected, T desired) {
  static_assert(kOneOf<T, u32, u64>);
  harness::atomic(cell, sizeof(T), false);
  const T old = *cell;
  if (old == expected) *cell = desired;
  return old;
}

inline u32 bits_of(f32 x) { return __builtin_bit_cast(u32, x); }
inline u64 bits_of(f64 x) { return __builtin_bit_cast(u64, x); }
inline f32 float_of(u32 bits) { return __builtin_bit_cast(f32, bits); }
inline f64 float_of(u64 bits) { return __builtin_bit_cast(f64, bits); }

inline f32 from_f16(u16 bits) { return harness::decode(bits, 10); }
inline u16 to_f16(f32 x) { return harness::encode(x, 10); }
inline u16 to_bf16(f32 x) { return harness::encode(x, 7); }

/// The instruction takes -0 to be below +0.
inline f32 max_nan(f32 a, f32 b) {
  if (a != a || b != b) return float_of(0x7fffffffU);
  return a == b ? float_of(bits_of(a) & bits_of(b)) : a > b ? a : b;
}
inline f32 min_nan(f32 a, f32 b) { return -max_nan(-a, -b); }
inline f32 rsqrt(f32 x) { return static_cast<f32>(1 / ::sqrt(x)); }

inline u32 permute_bytes(u32 low, u32 high, u32 picks) {
  const u64 all = u64{high} << 32 | low;
  u32 result = 0;
  for (int i = 0; i < 4; ++i) result |= u32(all >> 8 * (picks >> 4 * i & 7) & 0xff) << 8 * i;
  return result;
}

template <bool kTransposed>
void load_matrices(u32* to, const void* row) {
  harness::load_matrices(to, row, kTransposed);
}

template <class T>
constexpr harness::Factor kFactor = kSame<T, f16>    ? harness::Factor::f16
                                    : kSame<T, bf16> ? harness::Factor::bf16
                                    : kSame<T, i8>   ? harness::Factor::s8
                                                     : harness::Factor::u8;

template <class A, class B, class Sum>
void mma(Sum* c, const u32* a, const u32* b) {
  static_assert(kSame<Sum, f32> ? kOneOf<A, f16, bf16> && kSame<A, B>
                                : kSame<Sum, i32> && kOneOf<A, i8, u8> && kOneOf<B, i8, u8>);
  harness::mma(kFactor<A>, kFactor<B>, c, a, b);
}

}  // namespace tw::ptx

namespace harness {

template <auto kKernel, class = decltype(kKernel)>
struct Export;

template <auto kKernel, class... Parameters>
struct Export<kKernel, void (*)(Parameters...)> {
  explicit Export(Parameters... arguments) { kKernel(arguments...); }

  /// Braces evaluate from left to right.
  static void call(void** next) { Export{*static_cast<Parameters*>(*next++)...}; }
  static constexpr int kSizes[] = {sizeof(Parameters)...};
  static constexpr Entry entry(int threads) {
    return {threads, sizeof...(Parameters), kSizes, call};
  }
};

}  // namespace harness
