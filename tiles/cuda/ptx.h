/// Every instruction and built-in of the device that kernels use, with no logic around it. The host
/// harness of the tests replaces this file alone.
#pragma once

#include "cuda/types.h"

namespace tw::ptx {

TW_DEVICE int thread_index() { return threadIdx.x; }
TW_DEVICE i64 block_index() { return blockIdx.x; }
TW_DEVICE i64 block_count() { return gridDim.x; }

TW_DEVICE char* shared_memory() {
  extern __shared__ __align__(128) char dynamic_shared[];
  return dynamic_shared;
}

TW_DEVICE u32 shared_address(const void* pointer) {
  return static_cast<u32>(__cvta_generic_to_shared(pointer));
}

// Barriers: of the whole thread block, and of some of its warps.

TW_DEVICE void barrier() { __syncthreads(); }
TW_DEVICE bool barrier_or(bool vote) { return __syncthreads_or(vote) != 0; }

TW_DEVICE void barrier(int id, int threads) {
  asm volatile("barrier.sync %0, %1;" ::"r"(id), "r"(threads) : "memory");
}

TW_DEVICE bool barrier_or(int id, int threads, bool vote) {
  u32 any;
  asm volatile(
      "{ .reg .pred vote, any;\n"
      "  setp.ne.u32 vote, %3, 0;\n"
      "  barrier.red.or.pred any, %1, %2, vote;\n"
      "  selp.u32 %0, 1, 0, any; }"
      : "=r"(any)
      : "r"(id), "r"(threads), "r"(static_cast<u32>(vote))
      : "memory");
  return any != 0;
}

TW_DEVICE void fence_block() { __threadfence_block(); }
TW_DEVICE void fence_system() { __threadfence_system(); }
TW_DEVICE void pause() { __nanosleep(40); }

/// The value of lane `own ^ bits`. The whole warp takes part.
TW_DEVICE u32 shuffle_xor(u32 value, int bits) { return __shfl_xor_sync(~0U, value, bits); }

// Memory. An address is aligned to the size of its access.

template <int kWords>
TW_DEVICE void load_words(u32* to, const void* from) {
  if constexpr (kWords == 4) {
    const uint4 all = *static_cast<const uint4*>(from);
    to[0] = all.x, to[1] = all.y, to[2] = all.z, to[3] = all.w;
  } else if constexpr (kWords == 2) {
    const uint2 all = *static_cast<const uint2*>(from);
    to[0] = all.x, to[1] = all.y;
  } else {
    to[0] = *static_cast<const u32*>(from);
  }
}

#define TW_STORE(space, address)                                                             \
  if constexpr (kWords == 4) {                                                               \
    asm volatile("st." space ".v4.u32 [%0], {%1, %2, %3, %4};" ::address, "r"(from[0]),      \
                 "r"(from[1]), "r"(from[2]), "r"(from[3])                                    \
                 : "memory");                                                                \
  } else if constexpr (kWords == 2) {                                                        \
    asm volatile("st." space ".v2.u32 [%0], {%1, %2};" ::address, "r"(from[0]), "r"(from[1]) \
                 : "memory");                                                                \
  } else {                                                                                   \
    asm volatile("st." space ".u32 [%0], %1;" ::address, "r"(from[0]) : "memory");           \
  }

/// The compiler would take a store of a struct apart, and not always put it together again.
template <int kWords, bool kShared>
TW_DEVICE void store_words(void* to, const u32* from) {
  if constexpr (kShared) {
    TW_STORE("shared", "r"(shared_address(to)))
  } else {
    TW_STORE("global", "l"(static_cast<u64>(__cvta_generic_to_global(to))))
  }
}

#undef TW_STORE

/// Starts to copy `read` bytes from global to shared memory, and to clear the rest of kBytes.
template <int kBytes>
TW_DEVICE void copy_async(void* to, const void* from, int read) {
  const u64 source = __cvta_generic_to_global(from);
  if constexpr (kBytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)),
                 "l"(source), "r"(read)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(shared_address(to)),
                 "l"(source), "n"(kBytes), "r"(read)
                 : "memory");
  }
}

TW_DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// Waits until at most this thread's kPending latest groups are unfinished.
template <int kPending>
TW_DEVICE void wait_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

/// For f32, f64, u32 and u64.
template <class T>
TW_DEVICE void atomic_add(T* cell, T value) {
  atomicAdd(cell, value);
}

/// For u32 and u64. Returns the old value.
template <class T>
TW_DEVICE T compare_and_swap(T* cell, T expected, T desired) {
  return atomicCAS(cell, expected, desired);
}

// Scalars.

TW_DEVICE u32 bits_of(f32 x) { return __float_as_uint(x); }
TW_DEVICE u64 bits_of(f64 x) { return __double_as_longlong(x); }
TW_DEVICE f32 float_of(u32 bits) { return __uint_as_float(bits); }
TW_DEVICE f64 float_of(u64 bits) { return __longlong_as_double(bits); }

TW_DEVICE f32 from_f16(u16 bits) {
  f32 x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
}

TW_DEVICE u16 to_f16(f32 x) {
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}

TW_DEVICE u16 to_bf16(f32 x) {
  u16 bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}

/// NaN if either is.
TW_DEVICE f32 max_nan(f32 a, f32 b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

TW_DEVICE f32 min_nan(f32 a, f32 b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

/// Correctly rounded.
TW_DEVICE f32 rsqrt(f32 x) { return __frsqrt_rn(x); }

/// Each hexadecimal digit of `picks` names a byte: 0 to 3 of `low`, 4 to 7 of `high`.
TW_DEVICE u32 permute_bytes(u32 low, u32 high, u32 picks) { return __byte_perm(low, high, picks); }

// Matrices. The whole warp takes part.

/// Four 8 x 8 matrices of 16-bit cells. Lane 8i + r gives the address of row r of matrix i.
template <bool kTransposed>
TW_DEVICE void load_matrices(u32* to, const void* row) {
  if constexpr (kTransposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(shared_address(row))
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(shared_address(row))
                 : "memory");
  }
}

#define TW_MMA(shape, types, sum)                                \
  asm volatile("mma.sync.aligned." shape ".row.col." types       \
               " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, " \
               "{%0, %1, %2, %3};"                               \
               : sum(c[0]), sum(c[1]), sum(c[2]), sum(c[3])      \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))

/// C (16 x 8) += A (16 x 32 bytes) times B (32 bytes x 8), in the fragments of the PTX manual.
template <class A, class B, class Sum>
TW_DEVICE void mma(Sum* c, const u32* a, const u32* b) {
  if constexpr (kSame<A, f16>) {
    TW_MMA("m16n8k16", "f32.f16.f16.f32", "+f");
  } else if constexpr (kSame<A, bf16>) {
    TW_MMA("m16n8k16", "f32.bf16.bf16.f32", "+f");
  } else if constexpr (kSame<A, i8> && kSame<B, i8>) {
    TW_MMA("m16n8k32", "s32.s8.s8.s32", "+r");
  } else if constexpr (kSame<A, i8>) {
    TW_MMA("m16n8k32", "s32.s8.u8.s32", "+r");
  } else if constexpr (kSame<B, i8>) {
    TW_MMA("m16n8k32", "s32.u8.s8.s32", "+r");
  } else {
    TW_MMA("m16n8k32", "s32.u8.u8.s32", "+r");
  }
}

#undef TW_MMA

}  // namespace tw::ptx
