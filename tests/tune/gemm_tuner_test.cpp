#include <algorithm>

#include "ir/text.h"
#include "library/gemm/kinds.h"
#include "library/gemm/problem_text.h"
#include "runtime/files.h"
#include "support/testing.h"
#include "tune/gemm/workload.h"

namespace tilewright::test {
namespace {

using gemm::Activation;
using gemm::Form;
using gemm::Order;

const gemm::Operation kPlain{.a = {float32}, .b = {float32}, .out = float32};

std::vector<gemm::Problem> varied_problems() {
  const gemm::Matrix half{float16, Order::column};
  return {
      {kPlain, {3, 5, 37}, 2},
      {{.form = Form::grouped_rows, .a = half, .b = half, .offsets = int64}, {9, 5, 7}, 4},
      {{.form = Form::grouped_free, .a = {bfloat16}, .b = {bfloat16}, .out = bfloat16},
       {3, 5, 7},
       3},
      {{.a = {int8}, .b = {int8, Order::column}, .out = int32}, {3, 5, 70}},
      {{.a = {int8}, .b = {int8}, .scale = float16, .token_scale = float16}, {3, 5, 70}},
      {{.a = half, .activation = Activation::gelu_tanh}, {3, 5, 7}},
      {{.out = float32, .activation = Activation::gelu, .bias = float32}, {3, 5, 7}},
      {{.activation = Activation::silu, .bias = float16}, {3, 5, 7}},
  };
}

gemm::SelectedKernel interpreted(const gemm::Problem& problem) {
  const Architecture cpu = gemm::this_cpu();
  const gemm::Entry entry{problem.operation, gemm::choose(problem, cpu)};
  return {entry, &gemm::kernel(entry, cpu, Target::interpreter)};
}

TEST(GemmWorkload, AgreesWithTheInterpreterOnEveryForm) {
  for (const gemm::Problem& problem : varied_problems()) {
    EXPECT_NO_THROW(tune::GemmWorkload(problem, [] {}).verify(interpreted(problem)))
        << to_string(problem);
  }
}

TEST(GemmWorkload, RefusesAKernelThatComputesSomethingElse) {
  gemm::Problem problem{kPlain, {9, 11, 37}};
  problem.operation.activation = Activation::gelu;
  tune::GemmWorkload workload(problem, [] {});
  problem.operation.activation = Activation::gelu_tanh;
  EXPECT_TRUE(
      throws<tune::TuningError>([&] { workload.verify(interpreted(problem)); }, {"differs"}));
}

TEST(ProblemText, ReadsBackAndRefusesAnythingElse) {
  for (gemm::Problem problem : varied_problems()) {
    problem.operation.bias.reset();
    EXPECT_EQ(gemm::parse_problem(to_string(problem)), problem);
  }
  for (const char* text : {"", "matmul(", "matmul(M=512, N=512)", "matmul(a=, m=)"}) {
    EXPECT_FALSE(gemm::parse_problem(text)) << text;
  }
}

TEST(KernelName, GivesBackEveryScheduleOnOffer) {
  for (const char* name : {"cpu", "h100"}) {
    const Architecture target = find_architecture(name);
    for (const gemm::Problem& problem : varied_problems()) {
      for (const gemm::Schedule& schedule : gemm::schedules(problem.operation, target)) {
        const gemm::Entry entry{problem.operation, schedule};
        ASSERT_EQ(gemm::parse_schedule(entry.operation, gemm::name(entry)), schedule);
        ASSERT_TRUE(gemm::admits(target, entry)) << gemm::name(entry);
      }
    }
  }
}

/// Has a store of its own, but shares the compiled kernels.
class GemmTuning : public testing::Test {
 protected:
  GemmTuning() {
    std::filesystem::create_directories(shared / "kernels");
    std::filesystem::create_directory_symlink(shared / "kernels", folder.path() / "kernels");
    gemm::forget_selections();
  }
  ~GemmTuning() override { gemm::forget_selections(); }

  /// A few that share a program with the usual choice.
  [[nodiscard]] std::vector<gemm::Schedule> alike() const {
    const gemm::Schedule usual = gemm::choose(problem, cpu);
    std::vector<gemm::Schedule> all = gemm::schedules(kPlain, cpu);
    std::erase_if(all, [&](const gemm::Schedule& schedule) {
      return schedule == usual || schedule.strategy != usual.strategy ||
             &gemm::kernel({kPlain, schedule}, cpu) != &gemm::kernel({kPlain, usual}, cpu);
    });
    all.resize(std::min<std::size_t>(all.size(), 6));
    return all;
  }

  void store(const std::string& name) const {
    tune::WinnerStore().save({gemm::winner_key(problem), name, {1, 0, 1}});
  }

  Path shared = cache_directory();
  TemporaryFolder folder{testing::TempDir()};
  ScopedVariable cache{"TILEWRIGHT_CACHE_DIR", folder.path()};
  Architecture cpu = gemm::this_cpu();
  gemm::Problem problem{kPlain, {200, 130, 40}};
};

TEST_F(GemmTuning, OpsRunTheStoredWinnerOfExactlyTheirProblem) {
  const gemm::Schedule winner = alike().at(0);
  store(gemm::winner_name(problem, winner));
  const Tensor a = random_whole({200, 40}, float32, 1);
  const Tensor b = random_whole({40, 130}, float32, 2);
  const Numbers tuned = numbers(ops::matmul(a, b));
  const Numbers untuned = numbers(ops::matmul(window(a, 0, {199, 40}, {40, 1}), b));
  EXPECT_TRUE(std::equal(untuned.begin(), untuned.end(), tuned.begin()));

  const std::vector<gemm::Selection> calls = gemm::remembered_selections();
  ASSERT_EQ(calls.size(), 2);
  EXPECT_TRUE(calls[0].tuned && calls[0].schedule == winner);
  EXPECT_FALSE(calls[1].tuned);

  gemm::Problem biased = problem;
  biased.operation.bias = float32;
  EXPECT_EQ(gemm::select(biased).schedule, winner);
}

TEST_F(GemmTuning, AWinnerThatNamesNoSafeKernelIsPassedOver) {
  const std::string head =
      "catlass_gemm_00_basic_matmul_fp32xRowMajor_fp32xRowMajor_fp32xRowMajor_";
  store(head + "8x8x8_8x8x8_swizzle0x1");
  ASSERT_TRUE(gemm::select(problem).tuned);
  for (const char* tail :
       {"", "0x0x0", "0x8x8_0x8x8_swizzle0x1", "8x-8x8_8x-8x8_swizzle0x1", "8x8x8_8x8x0_swizzle0x1",
        "8x8x8_4x8x8_swizzle0x1", "8x8x8_8x8x8_swizzle-1x1", "8x8x8_8x8x8_swizzle0x2",
        "8x8x8_8x8x8_swizzle0x1_splits4", "8x8x8_8x8x8_swizzle0x1_stages0",
        "8x8x8_8x8x8_swizzle0x1_unknown", "65536x65536x8_65536x65536x8_swizzle0x1",
        "8x8x99999999999999999999_8x8x8_swizzle0x1"}) {
    store(head + tail);
    gemm::forget_selections();
    EXPECT_FALSE(gemm::select(problem).tuned) << tail;
    EXPECT_TRUE(gemm::stored_winners().empty()) << tail;
  }
}

// Users have such files. Add to these records, but never change one.
TEST_F(GemmTuning, WinnersOfFormatOneAreUsedWhetherOrNotTheyAreOnOffer) {
  using enum gemm::Strategy;
  struct Record {
    const char* problem;
    const char* winner;
    gemm::Schedule schedule;
  };
  const std::vector<Record> records{
      {"matmul(a=fp16:row, b=fp16:row, out=fp16, m=25, n=70, k=40, count=1)",
       "catlass_gemm_00_basic_matmul_fp16xRowMajor_fp16xRowMajor_fp16xRowMajor_"
       "96x256x512_96x256x512_swizzle0x1",
       {basic, {96, 256, 512}, {96, 256, 512}, 2, {0, 1}}},
      {"matmul(a=bf16:column, b=bf16:row, out=fp32, activation=silu, m=25, n=70, k=40, count=2)",
       "catlass_gemm_06_optimized_matmul_padding_ab_bf16xColumnMajor_bf16xRowMajor_fp32xRowMajor_"
       "10x20x30_10x20x16_swizzle3x0_stages3_silu",
       {repack_ab, {10, 20, 30}, {10, 20, 16}, 3, {3, 0}}},
      {"quant_matmul(a=int8:row, b=int8:packed, out=fp16, m=3, n=70, k=200, count=1)",
       "catlass_gemm_12_quant_matmul_int8xRowMajor_int8xPacked_fp16xRowMajor_"
       "32x100x50_32x100x50_swizzle0x1_split_k_splits3",
       {split_k, {32, 100, 50}, {32, 100, 50}, 2, {0, 1}, 3}},
      {"matmul(a=fp16:zN, b=fp16:nZ, out=fp16, activation=gelu_tanh, m=9, n=7, k=40, count=1)",
       "catlass_gemm_27_matmul_gelu_fp16xzN_fp16xnZ_fp16xRowMajor_7x64x33_7x64x33_swizzle0x1",
       {basic, {7, 64, 33}, {7, 64, 33}, 2, {0, 1}}},
      {"grouped_matmul(a=fp32:row, b=fp32:column, out=fp32, m=25, n=70, k=40, count=4)",
       "catlass_gemm_02_grouped_matmul_slice_m_fp32xRowMajor_fp32xColumnMajor_fp32xRowMajor_"
       "64x192x8192_64x192x8192_swizzle0x0_small_m",
       {small_m, {64, 192, 8192}, {64, 192, 8192}}},
      {"grouped_matmul_list(a=int8:row, b=int8:row, out=int32, m=16, n=64, k=32, count=1)",
       "catlass_gemm_08_grouped_matmul_int8xRowMajor_int8xRowMajor_int32xRowMajor_"
       "48x48x32768_48x48x32768_swizzle0x1_padding_b",
       {repack_b, {48, 48, 32768}, {48, 48, 32768}, 2, {0, 1}}},
  };
  std::string text = "tilewright winners, format 1\n\n";
  for (const Record& record : records) {
    text += cat("problem: ", record.problem, "\ncontent: gemm\nmachine: ", tune::this_machine(),
                "\nwinner: ", record.winner,
                "\nmedian_ms: 0.5\nspread: 0.04\nsamples: 9\ndate: 2027-01-02T12:13:59Z\n\n");
  }
  write_file(folder.path() / "winners.txt", text + "end\n");

  EXPECT_EQ(gemm::stored_winners().size(), records.size());
  for (const Record& record : records) {
    const gemm::Problem own = gemm::parse_problem(record.problem).value();
    const gemm::Entry entry{own.operation, gemm::select(own).schedule};
    EXPECT_EQ(entry.schedule, record.schedule) << record.winner;
    const gemm::SelectedKernel kernel{entry, &gemm::kernel(entry, cpu, Target::interpreter)};
    EXPECT_NO_THROW(tune::GemmWorkload(own, [] {}).verify(kernel)) << record.winner;
  }
}

TEST_F(GemmTuning, AnInterruptedRunGoesOnWhereItStopped) {
  const tune::GemmJob job{problem, alike()};
  ASSERT_EQ(job.schedules.size(), 6);
  struct Stop {};
  const auto stop_after_five = [](const tune::Progress& progress) {
    if (progress.finished == 5) throw Stop{};
  };
  EXPECT_THROW(tune::GemmTuner({job}, tune::kUnlimited).tune_next(stop_after_five), Stop);
  EXPECT_FALSE(gemm::select(problem).tuned);

  tune::GemmTuner tuner({job}, tune::kUnlimited);
  const tune::GemmReport report = tuner.tune_next().value();
  // The first of the five was the incumbent.
  EXPECT_EQ(std::ranges::count(report.trials, true, &tune::GemmTrial::resumed), 4);
  for (const tune::GemmTrial& trial : report.trials) EXPECT_GT(trial.outcome.timing.samples, 0);
  EXPECT_GT(report.incumbent->outcome.timing.samples, 0);
  EXPECT_EQ(gemm::select(problem).schedule, report.winner->schedule);

  EXPECT_FALSE(tuner.tune_next());
  EXPECT_TRUE(std::filesystem::is_empty(folder.path() / "tuning"));
}

}  // namespace
}  // namespace tilewright::test
