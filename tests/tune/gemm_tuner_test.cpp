#include <algorithm>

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

TEST_F(GemmTuning, AWinnerThatNamesNoKernelIsPassedOver) {
  store("catlass_gemm_00_basic_matmul_fp32xRowMajor_fp32xRowMajor_fp32xRowMajor_0x0x0");
  EXPECT_FALSE(gemm::select(problem).tuned);
  EXPECT_TRUE(gemm::stored_winners().empty());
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
