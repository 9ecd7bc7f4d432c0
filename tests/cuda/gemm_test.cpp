// The matrix products on CUDA tensors, against the interpreter, and their machine code.

#include <algorithm>

#include "cuda/machine_code.h"
#include "cuda/on_cuda.h"
#include "library/gemm/selection.h"
#include "tilewright/cuda.h"
#include "tilewright/gemm_tools.h"

namespace tilewright::test {
namespace {

using cuda::to_device;
using cuda::to_host;
using gemm::Order;

constexpr const char* kWideFetch = "LDGSTS.E.BYPASS.128";

Tensor on_device(const Shape& shape, DType dtype, unsigned seed) {
  return to_device(random_whole(shape, dtype, seed));
}

TensorView transposed(TensorView view) {
  std::swap(view.shape[view.rank - 2], view.shape[view.rank - 1]);
  std::swap(view.strides[view.rank - 2], view.strides[view.rank - 1]);
  return view;
}

/// Rows [first, end) of A times one matrix of B, in float64.
Numbers product(const TensorView& a, const TensorView& b, std::int64_t first = 0,
                std::int64_t end = -1, std::int64_t matrix = 0) {
  const Numbers left = numbers(to_host(a));
  const Numbers right = numbers(to_host(b));
  const std::int64_t k = b.shape[b.rank - 2];
  const std::int64_t n = b.shape[b.rank - 1];
  Numbers sums;
  for (std::int64_t i = first; i < (end < 0 ? a.shape[0] : end); ++i) {
    for (std::int64_t j = 0; j < n; ++j) {
      double& sum = sums.emplace_back(0);
      for (std::int64_t d = 0; d < k; ++d) sum += left[i * k + d] * right[(matrix * k + d) * n + j];
    }
  }
  return sums;
}

/// Runs one kernel of the manifest on sizes with tails, as the interpreter does.
void expect_right(const gemm::Entry& entry, const std::vector<std::string>& instructions) {
  SCOPED_TRACE(name(entry));
  const Architecture gpu = find_architecture("a100");
  const gemm::Operation& operation = entry.operation;
  const gemm::Extents size{entry.schedule.outer.m + 16, entry.schedule.outer.n + 16, 272};
  const auto run = [&](bool on_cuda) {
    std::vector<Tensor> kept;
    const auto matrix = [&](const gemm::Matrix& kind, std::int64_t rows, std::int64_t columns) {
      const bool turned = kind.order == Order::column;
      const Tensor values =
          random_whole({1, turned ? columns : rows, turned ? rows : columns}, kind.dtype, rows);
      kept.push_back(on_cuda ? to_device(values) : values);
      return turned ? transposed(kept.back()) : kept.back().view();
    };
    const gemm::Operands operands{matrix(operation.a, size.m, size.k),
                                  matrix(operation.b, size.k, size.n),
                                  matrix({operation.out}, size.m, size.n)};
    kernel(entry, gpu, on_cuda ? Target::automatic : Target::interpreter)
        .run(arguments(entry, size, 1, operands));
    return numbers(on_cuda ? to_host(operands.out) : kept.back());
  };
  EXPECT_EQ(run(true), run(false));
  expect_machine_code(kernel(entry, gpu).source(Target::cuda), instructions);
}

std::vector<std::string> instructions_for(DType dtype) {
  if (dtype == float32) return {kWideFetch, "FFMA"};
  return {kWideFetch, "LDSM", dtype == int8 ? "IMMA.16832" : "HMMA.16816"};
}

/// A sweep takes every schedule instead.
TEST(GpuManifest, ItsLargestTilesAreRightAndUseTensorCoresWithoutSpilling) {
  const gemm::Operation operations[] = {
      {.a = {bfloat16}, .b = {bfloat16}, .out = bfloat16},
      {.a = {float16, Order::column}, .b = {float16, Order::column}, .out = float32},
      {.a = {int8}, .b = {int8}, .out = int32},
      {.a = {float32}, .b = {float32}, .out = float32}};
  for (const gemm::Operation& operation : operations) {
    const Architecture gpu = find_architecture("a100");
    std::vector<gemm::Schedule> all = schedules(operation, gpu);
    if (!sweeps()) {
      all = {gemm::choose({operation, {8192, 8192, 8192}}, gpu)};
    }
    for (const gemm::Schedule& schedule : all) {
      expect_right({operation, schedule}, instructions_for(operation.a.dtype));
    }
  }
}

TEST(GpuManifest, SplitsOfKAndRepackedOperandsAreRight) {
  const gemm::Operation operation{.a = {float16}, .b = {float16, Order::column}};
  const std::vector<gemm::Schedule> all = schedules(operation, find_architecture("a100"));
  for (const auto strategy : {gemm::Strategy::split_k, gemm::Strategy::repack_ab}) {
    expect_right({operation, *std::ranges::find(all, strategy, &gemm::Schedule::strategy)},
                 instructions_for(float16));
  }
}

TEST(GpuOps, MatmulFusesBiasAndActivation) {
  const MachineCodeWatch watch(instructions_for(bfloat16));
  const Tensor a = on_device({70, 40}, bfloat16, 1);
  const Tensor b = on_device({72, 40}, bfloat16, 2);
  const Tensor bias = on_device({72}, float32, 3);
  Numbers expected = product(a, transposed(b));
  const Numbers added = numbers(to_host(bias));
  for (std::size_t i = 0; i < expected.size(); ++i) {
    expected[i] = std::max(expected[i] + added[i % 72], 0.0);
  }
  const Tensor out = ops::matmul(a, transposed(b), {bias, ops::Activation::relu, float32});
  EXPECT_EQ(numbers(to_host(out)), expected);
}

TEST(GpuOps, QuantMatmulScalesRowsAndColumns) {
  const MachineCodeWatch watch(instructions_for(int8));
  const Tensor a = on_device({19, 80}, int8, 1);
  const Tensor b = on_device({80, 48}, int8, 2);
  const Tensor scale = on_device({48}, float16, 3);
  const Tensor token_scale = on_device({19}, float32, 4);
  Numbers expected = product(a, b);
  const Numbers across = numbers(to_host(scale));
  const Numbers down = numbers(to_host(token_scale));
  for (std::size_t i = 0; i < expected.size(); ++i) expected[i] *= across[i % 48] * down[i / 48];
  EXPECT_EQ(numbers(to_host(ops::quant_matmul(a, b, scale, token_scale, float32))), expected);
}

TEST(GpuOps, GroupedMatmulReadsItsOffsetsOnTheDeviceAndClampsThem) {
  const MachineCodeWatch watch(instructions_for(float16));
  const Tensor a = on_device({50, 24}, float16, 1);
  const Tensor b = on_device({4, 24, 16}, float16, 2);
  const Tensor offsets = to_device(tensor_of({4}, int32, {37, 37, 5, 999}));
  Numbers expected = product(a, b, 0, 37);
  for (const double sum : product(a, b, 37, 50, 3)) expected.push_back(sum);
  EXPECT_EQ(numbers(to_host(ops::grouped_matmul(a, b, offsets))), expected);
}

TEST(GpuOps, TakePackedWeightsListsAndAnOutputThatIsAlsoAnInput) {
  const Tensor a = on_device({9, 9}, float16, 1);
  const Tensor b = on_device({9, 9}, float16, 2);
  const Numbers expected = product(a, b);
  const ops::Packed packed = ops::pack(b);
  EXPECT_EQ(numbers(to_host(ops::unpack(packed))), numbers(to_host(b)));
  EXPECT_EQ(numbers(to_host(ops::matmul(a, packed))), expected);
  const std::vector<ops::MatrixView> lefts{a, b};
  const std::vector<ops::MatrixView> rights{b, a};
  EXPECT_EQ(numbers(to_host(ops::grouped_matmul(lefts, rights)[1])), product(b, a));
  EXPECT_EQ(numbers(to_host(ops::grouped_outer(a, b, to_device(tensor_of({1}, int64, {9}))))),
            product(transposed(a), b));
  ops::matmul(a, b, a, {});
  EXPECT_EQ(numbers(to_host(a)), expected);
  EXPECT_TRUE(throws<ValueError>(
      [&] {
        ops::matmul(a, counting({9, 9}, float16));
      },
      {"'b' is on the CPU"}));
}

TEST(GpuTuner, VerifiesAndTimesOnTheDeviceAndItsWinnerHoldsThereAlone) {
  const TemporaryFolder cache(std::filesystem::temp_directory_path());
  const ScopedVariable variable("TILEWRIGHT_CACHE_DIR", cache.path());
  const gemm::Extents size{16, 24, 32};
  std::vector<tune::GemmJob> jobs =
      tune::jobs_for_sizes({"small_m_matmul"}, gemm::architecture_of(0), {&size, 1}, 1, 0);
  jobs[0].schedules.resize(1);
  const tune::GemmReport report = *tune::GemmTuner(jobs, 100).tune_next();
  ASSERT_TRUE(report.winner) << report.trouble;
  EXPECT_GT(report.trials[0].outcome.timing.median_ms, 0) << report.trials[0].outcome.reason;
  EXPECT_TRUE(gemm::select(report.problem, 0).tuned);
  EXPECT_EQ(gemm::select(report.problem, 0).schedule, report.winner->schedule);
  EXPECT_FALSE(gemm::select(report.problem).tuned);
  gemm::forget_selections();
}

}  // namespace
}  // namespace tilewright::test
