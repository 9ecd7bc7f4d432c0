#include <cmath>

#include "support/testing.h"

namespace tilewright::test {
namespace {

using tune::compare;

std::string with_changes(DType dtype, std::int64_t size, int count, double value,
                         const tune::Tolerance& tolerance = {}) {
  Numbers values(size, 1);
  const Tensor expected = tensor_of({size / 10, 10}, float32, values);
  std::fill(values.end() - count, values.end(), value);
  return compare(tensor_of({size / 10, 10}, dtype, values), expected, tolerance).problem;
}

TEST(Compare, LetsAFewElementsMissNarrowlyAndNoneWidely) {
  EXPECT_EQ(with_changes(float32, 1000, 1000, 1.015), "");
  EXPECT_EQ(with_changes(float32, 1000, 10, 1.05), "");
  EXPECT_TRUE(holds_all(with_changes(float32, 1000, 11, 1.05), {"11 of 1000", "[98, 9]"}));
  EXPECT_TRUE(holds_all(with_changes(float32, 1000, 1, 1.5), {"[99, 9]", "1.5 instead of 1"}));
  EXPECT_NE(with_changes(float32, 1000, 1, NAN), "");
  EXPECT_EQ(with_changes(float32, 1000, 1, 1.5, {.max_miss = tune::kUnlimited}), "");
}

TEST(Compare, FindsTheLastElementOfALongHalfTensor) {
  EXPECT_TRUE(holds_all(with_changes(float16, 300'000, 1, -2), {"1 of 300000", "[29999, 9]"}));
}

TEST(Compare, MatchesNanAndInfinityOnlyWithThemselves) {
  const Numbers specials{NAN, INFINITY, -INFINITY, 1};
  for (std::size_t i = 0; i < specials.size(); ++i) {
    for (std::size_t j = 0; j < specials.size(); ++j) {
      const Tensor actual = tensor_of({1}, float16, {specials[i]});
      EXPECT_EQ(compare(actual, tensor_of({1}, float64, {specials[j]})).problem.empty(), i == j);
    }
  }
}

TEST(Compare, HoldsIntegersExactHoweverLarge) {
  const Tensor actual = tensor_of({1}, int64, {0x1p60});
  const Tensor expected = tune::copy_of(actual);
  ++*actual.data<std::int64_t>();
  EXPECT_NE(compare(actual, expected).problem, "");
  EXPECT_EQ(compare(actual, expected, {.atol = 1}).problem, "");
}

TEST(Compare, IgnoresUnitExtentsButNoOtherChangeOfShape) {
  EXPECT_EQ(compare(counting({6, 1}), counting({6})).problem, "");
  EXPECT_TRUE(holds_all(compare(counting({2, 3}), counting({3, 2})).problem, {"(2, 3)", "(3, 2)"}));
}

}  // namespace
}  // namespace tilewright::test
