#include "analysis/coverage.h"

#include <algorithm>
#include <random>

#include "analysis/cell_set.h"
#include "support/testing.h"

namespace tilewright::test {
namespace {

TEST(CellSet, CountsTheUnionOfRandomBoxes) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 300; ++trial) {
    CellSet set(2);
    std::vector<bool> cells(36);
    for (int i = 0; i < trial % 9; ++i) {
      CellSet::Cells box;
      for (int dim = 0; dim < 2; ++dim) {
        box.low[dim] = static_cast<int>(random() % 4);
        box.high[dim] = box.low[dim] + 1 + static_cast<int>(random() % 3);
      }
      set.add(box);
      for (auto row = box.low[0]; row < box.high[0]; ++row) {
        for (auto j = box.low[1]; j < box.high[1]; ++j) cells[row * 6 + j] = true;
      }
    }
    ASSERT_EQ(set.size(1000), std::count(cells.begin(), cells.end(), true));
  }
}

class DryRunTest : public testing::Test {
 protected:
  /// "complete", "once", both or neither.
  std::string prove(Bits count, std::int64_t budget = 100000) {
    if (!program_) program_ = b_.finish();
    std::vector<Bits> scalars(program_->scalars().size());
    scalars[0] = count;
    const Coverage result = DryRun(*program_, y_)(scalars, budget);
    return std::string(result.complete ? "complete" : "") + (result.written_once ? " once" : "");
  }

  Builder b_{"coverage"};
  Expr count_ = b_.scalar("count", int32);
  Buffer y_ = b_.tensor("y", {30, 50}, int32);
  Buffer data_ = b_.tensor("data", {1}, int32);
  Buffer tile_ = b_.tile("tile", {8, 16}, int32);
  std::optional<Program> program_;
};

TEST_F(DryRunTest, FollowsAPersistentLoopWithTails) {
  b_.launch(3, [&](const Expr& core) {
    b_.serial(6, [&](const Expr& step) {
      const Expr task = step * 3 + core;
      b_.when(task < count_, [&] { b_.copy(tile_, y_(floordiv(task, 4) % 4 * 8, task % 4 * 16)); });
    });
  });
  EXPECT_EQ(prove(15), " once");
  EXPECT_EQ(prove(16), "complete once");
  EXPECT_EQ(prove(17), "complete");
  EXPECT_EQ(prove(16, 20), "");
}

TEST_F(DryRunTest, TakesANestOfStoresAsAWhole) {
  b_.launch(3, [&](const Expr& block) {
    b_.parallel(10, count_,
                [&](const Expr& i, const Expr& j) { b_.store(y_(block * 10 + i, j), 1); });
  });
  EXPECT_EQ(prove(50, 50), "complete once");
  EXPECT_EQ(prove(49, 50), " once");
}

TEST_F(DryRunTest, SeesStoresRepeatedByAnOuterLoop) {
  b_.serial(2, [&](const Expr&) {
    b_.parallel(30, 50, [&](const Expr& i, const Expr& j) { b_.store(y_(i, j), 1); });
  });
  EXPECT_EQ(prove(0), "complete");
}

TEST_F(DryRunTest, RunsBothVectorInstances) {
  b_.scope(ScopeKind::vector,
           [&] { b_.fill(1, y_(slice(b_.sub_block() * 15, b_.sub_block() * 15 + 15), slice())); });
  EXPECT_EQ(prove(0), "complete once");
}

TEST_F(DryRunTest, TrustsNothingThatDependsOnData) {
  const Expr loaded = b_.let("loaded", data_(0));
  b_.when(loaded == 0, [&] { b_.fill(1, y_); });
  b_.serial(loaded + 1, [&](const Expr&) { b_.fill(1, y_); });
  b_.copy(b_.tile("all", {30, 50}, int32), y_(loaded, 0));
  EXPECT_EQ(prove(0), "");
}

TEST_F(DryRunTest, AnAtomicAddNeedsTheOldContents) {
  b_.atomic_add(1, y_);
  EXPECT_EQ(prove(0), "");
}

TEST_F(DryRunTest, AReadInALaterLaunchIsHarmless) {
  b_.launch(count_, [&](const Expr& row) { b_.fill(1, y_(row, slice())); });
  b_.store(data_(0), y_(29, 0));
  b_.fill(2, y_);
  EXPECT_EQ(prove(30), "complete");
  EXPECT_EQ(prove(29), "");
}

}  // namespace
}  // namespace tilewright::test
