#include "tune/gemm/limits.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "library/gemm/operation.h"
#include "library/gemm/selection.h"
#include "runtime/parallel.h"
#include "targets/cpp/source_writer.h"
#include "targets/cpu/toolchain.h"
#include "tilewright/tune.h"

namespace tilewright::tune {
namespace {

/// Noise only adds time.
double shortest_ms(const std::function<void()>& run) {
  constexpr int kRuns = 16;
  const auto clock = SearchOptions().clock;
  double shortest = kUnlimited;
  for (int i = 0; i < kRuns; ++i) {
    const double start = clock();
    run();
    shortest = std::min(shortest, clock() - start);
  }
  return shortest;
}

/// Independent chains of the kernels' own multiply-add, enough to fill every pipe.
constexpr const char* kChains = R"(
#include "cpu/gemm/dot.h"

using namespace tw;
using Dot = gemm_detail::Dot<PACKED>;
constexpr int kChains = kLanes == 16 ? 24 : 12;

// Returns the operations done.
extern "C" double multiply(i64 rounds) {
  Vec<Dot::Acc> factor{};
  asm volatile("" : "+m"(factor));
  Vec<Dot::Acc> sums[kChains];
  for (auto& sum : sums) {
    Vec<Dot::Acc> start{};
    asm volatile("" : "+m"(start));
    sum = start;
  }
  for (i64 round = 0; round < rounds; ++round) {
#pragma GCC unroll 24
    for (auto& sum : sums) sum = Dot::add(sum, factor, factor);
  }
  for (const auto sum : sums) asm volatile("" : : "m"(sum));
  return 2.0 * gemm_detail::kGroupOf<PACKED> * kLanes * kChains * rounds;
})";

double peak_operations_per_ms(DType dtype) {
  constexpr std::int64_t kRounds = 400'000;
  const auto library = cpu::load_source(
      cat("#define PACKED ", type_name(gemm::cpu_format(dtype).dtype), kChains), cpu::host_isa());
  const auto multiply = reinterpret_cast<double (*)(std::int64_t)>(library->symbol("multiply"));
  const int threads = available_threads();
  const auto work = [&](std::int64_t first, std::int64_t last) {
    multiply((last - first) * kRounds);
  };
  return multiply(1) * kRounds * threads /
         shortest_ms([&] { parallel_for(threads, threads, work); });
}

double read_bytes_per_ms() {
  constexpr std::int64_t kPiece = std::int64_t{1} << 20;
  const std::int64_t pieces =
      std::clamp<std::int64_t>(8 * gemm::this_cpu().shared_cache / kPiece, 128, 1024);
  const Tensor memory = Tensor::empty({pieces, kPiece}, DType::uint8);
  std::memset(memory.data<char>(), 1, pieces * kPiece);
  // The C library compares with the widest vectors that the CPU has, and two runs at once keep
  // more reads in flight than one.
  std::atomic<int> differences = 0;
  const auto read = [&](std::int64_t first, std::int64_t last) {
    const char* start = memory.data<char>() + first * kPiece;
    const std::int64_t half = (last - first) * kPiece / 2;
    differences += std::memcmp(start, start + half, half);
  };
  return pieces * kPiece / shortest_ms([&] { parallel_for(pieces, available_threads(), read); });
}

}  // namespace

double CpuLimits::milliseconds(DType dtype, double operations, double bytes) {
  double& rate = operations_per_ms_[dtype];
  if (rate == 0) rate = peak_operations_per_ms(dtype);
  if (bytes == 0) return operations / rate;
  if (bytes_per_ms_ == 0) bytes_per_ms_ = read_bytes_per_ms();
  return std::max(operations / rate, bytes / bytes_per_ms_);
}

}  // namespace tilewright::tune
