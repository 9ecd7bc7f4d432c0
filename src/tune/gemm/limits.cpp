#include "tune/gemm/limits.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "library/gemm/operation.h"
#include "library/gemm/selection.h"
#include "runtime/parallel.h"
#include "tilewright/builder.h"
#include "tilewright/tune.h"

namespace tilewright::tune {
namespace {

/// Noise only adds time.
double shortest_ms(const std::function<void()>& run) {
  constexpr int kRuns = 8;
  const auto clock = SearchOptions().clock;
  double shortest = kUnlimited;
  for (int i = 0; i < kRuns; ++i) {
    const double start = clock();
    run();
    shortest = std::min(shortest, clock() - start);
  }
  return shortest;
}

/// The rate of a kernel that multiplies the same tiles again and again, in the nearest cache.
double peak_operations_per_ms(DType dtype) {
  constexpr std::int64_t kRounds = 1500;
  const PackedFormat format = gemm::cpu_format(dtype);
  const DType sum = gemm::sum_type({.a = {dtype}});
  const DType input = format.dtype == DType::float32 ? format.dtype : dtype;
  const std::int64_t m = 2 * gemm::kRowUnit;
  const std::int64_t n = format.panel;
  const std::int64_t k = 96 * format.group;

  Builder builder("peak_rate");
  const Expr blocks = builder.scalar("blocks", DType::int64);
  const Buffer a = builder.tensor("a", {m, k}, input);
  const Buffer b = builder.tensor("b", {k, n}, input);
  const Buffer out = builder.tensor("out", {blocks, m, n}, sum);
  builder.launch(blocks, [&](const Expr& block) {
    const Buffer left = builder.tile("left", {m, k}, input);
    const Buffer right = builder.tile("right", {k, n}, input);
    const Buffer sums = builder.tile("sums", {m, n}, sum);
    builder.copy(a, left);
    builder.copy(b, right);
    builder.serial(kRounds, [&](const Expr&) { builder.gemm(left, right, sums); });
    builder.copy(sums, out(block, slice(), slice()));
  });
  const Kernel kernel = compile(builder.finish(), {.out_idx = {-1}});
  const Tensor left = Tensor::zeros({m, k}, input);
  const Tensor right = Tensor::zeros({k, n}, input);
  const std::int64_t count = 4 * available_threads();
  return 2.0 * m * n * k * kRounds * count / shortest_ms([&] { kernel(count, left, right); });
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
