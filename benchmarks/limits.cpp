// What this machine can do at best. It shares no code with Tilewright, and is built with
// -march=native and -fopenmp by limits.py.

#include <omp.h>

#include <cstdint>
#include <cstring>
#include <utility>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace {

#if defined(__AVX512F__)
constexpr int kBytes = 64;
#elif defined(__AVX2__)
constexpr int kBytes = 32;
#else
constexpr int kBytes = 16;
#endif
constexpr int kLanes = kBytes / 4;
/// Enough independent chains to fill every pipe.
constexpr int kChains = kBytes == 32 ? 12 : 24;

using Floats = float __attribute__((vector_size(kBytes)));

/// Returns the operations done by all threads, given the products in one lane of one step.
template <class Step>
double repeat(std::int64_t rounds, int products, Step step) {
  double operations = 0;
#pragma omp parallel reduction(+ : operations)
  {
    volatile float seed = 1e-3F;
    const Floats factor = Floats{} + seed;
    Floats sums[kChains];
    for (Floats& sum : sums) sum = Floats{} + seed;
    for (std::int64_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 24
      for (Floats& sum : sums) sum = step(sum, factor);
    }
    for (const Floats& sum : sums) seed = sum[0];
    operations += 2.0 * products * kLanes * kChains * static_cast<double>(rounds);
  }
  return operations;
}

void store_past_caches(Floats* address, Floats value) {
#if defined(__AVX512F__)
  _mm512_stream_ps(reinterpret_cast<float*>(address), value);
#elif defined(__AVX2__)
  _mm256_stream_ps(reinterpret_cast<float*>(address), value);
#else
  *address = value;
#endif
}

/// Reads the calling thread's share.
template <int kStreams>
void read(const char* data, std::int64_t bytes) {
  constexpr int kAhead = 2048;
  const std::int64_t run = bytes / omp_get_num_threads() / kStreams / kBytes * kBytes;
  data += omp_get_thread_num() * run * kStreams;
  for (std::int64_t at = 0; at < run; at += kBytes) {
#pragma GCC unroll 8
    for (int stream = 0; stream < kStreams; ++stream) {
      using Unaligned = float __attribute__((vector_size(kBytes), aligned(1)));
      [[maybe_unused]] const Floats value =
          *reinterpret_cast<const volatile Unaligned*>(data + stream * run + at);
      __builtin_prefetch(data + stream * run + at + kAhead);
    }
  }
}

}  // namespace

/// Multiply-adds with the best instruction for inputs of `bytes` bytes: 4, 2 (bfloat16) or 1.
extern "C" double multiply(std::int64_t rounds, [[maybe_unused]] int bytes) {
#if defined(__AVX512BF16__)
  if (bytes == 2) {
    return repeat(rounds, 2, [](Floats sum, Floats x) -> Floats {
      return _mm512_dpbf16_ps(sum, reinterpret_cast<__m512bh>(x), reinterpret_cast<__m512bh>(x));
    });
  }
#endif
#if defined(__AVX512VNNI__)
  if (bytes == 1) {
    return repeat(rounds, 4, [](Floats sum, Floats x) {
      asm("vpdpbusd %1, %1, %0" : "+v"(sum) : "v"(x));
      return sum;
    });
  }
#endif
  return repeat(rounds, 1, [](Floats sum, Floats x) { return sum * x + x; });
}

/// Reads `inputs` runs of `bytes` from `memory`, prefetching `ahead` bytes, and writes the run
/// after them.
extern "C" void move(void* memory, std::int64_t bytes, int inputs, bool past_caches, int ahead) {
  auto* const first = static_cast<Floats*>(memory);
  const std::int64_t count = bytes / kBytes;
#pragma omp parallel for schedule(static)
  for (std::int64_t i = 0; i < count; ++i) {
    Floats sum{};
    for (int input = 0; input < inputs; ++input) {
      sum += first[input * count + i];
      __builtin_prefetch(&first[input * count + i + ahead / kBytes]);
    }
    if (past_caches) {
      store_past_caches(&first[inputs * count + i], sum);
    } else {
      first[inputs * count + i] = sum;
    }
  }
}

/// Reads two runs of bytes, each in `streams` streams to a thread, and writes a third.
extern "C" void touch(const char* first, std::int64_t first_bytes, const char* second,
                      std::int64_t second_bytes, char* result, std::int64_t result_bytes,
                      int streams, std::int64_t passes) {
#pragma omp parallel
  for (std::int64_t pass = 0; pass < passes; ++pass) {
    for (const auto& [data, bytes] : {std::pair(first, first_bytes), {second, second_bytes}}) {
      streams == 1 ? read<1>(data, bytes) : read<8>(data, bytes);
    }
#pragma omp for schedule(static) nowait
    for (std::int64_t at = 0; at < result_bytes - kBytes + 1; at += kBytes) {
      std::memset(result + at, static_cast<int>(pass), kBytes);
    }
  }
}
