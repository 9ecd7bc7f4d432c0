#include "runtime/files.h"
#include "support/testing.h"

namespace tilewright::test {
namespace {

using namespace tune;

Config increment(const std::string& name, double amount) {
  Builder builder("increment");
  build_increment(builder, amount);
  return {name, compile(builder.finish(), {.out_idx = {1}})};
}

TEST(Autotune, ChoosesACorrectKernelAndThenRemembersIt) {
  const TemporaryFolder folder(testing::TempDir());
  WinnerStore store(folder.path() / "winners.txt");
  const Tensor x = tensor_of({3}, float32, {1, 2, 3});
  const Tensor y = tensor_of({3}, float32, {2, 3, 4});
  const TuningProblem problem{
      "increment",
      {{"unbuilt", std::nullopt, "too large"}, increment("two", 2), increment("one", 1)},
      [&](int) {
        return Workload{{x.view()}, [&] { return Workload::Results{y.view()}; }};
      }};

  const TuningResult first = autotune(problem, store);
  EXPECT_EQ(first.winner, 2);
  EXPECT_FALSE(first.stored);
  EXPECT_EQ(first.outcomes[0].reason, "too large");
  EXPECT_TRUE(holds_all(first.outcomes[1].reason, {"'y' differs in 3 of 3"}));

  const TuningResult second = autotune(problem, store);
  EXPECT_EQ(second.winner, 2);
  EXPECT_TRUE(second.stored);
}

}  // namespace
}  // namespace tilewright::test
