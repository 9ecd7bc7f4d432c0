// The statements that only passes make.

#include "support/testing.h"

namespace tilewright::test {
namespace {

class LoweredStatements : public testing::Test {
 protected:
  Numbers run(Block body) {
    builder_.launch(1, [](const Expr&) {});
    Program program = builder_.finish();
    program.launches[0].body = std::move(body);
    return numbers(Kernel(program, {{0}, Target::interpreter})()[0]);
  }

  [[nodiscard]] Stmt store(const Expr& index, const Expr& value) const {
    return {Store{y_, {to_index(index)}, to_index(value)}};
  }

  Builder builder_{"lowered"};
  Buffer y_ = builder_.tensor("y", {5}, int64);
  Expr i_ = variable("i");
};

TEST_F(LoweredStatements, AVectorLoopRunsItsSteadyBodyBelowTheSteadyStop) {
  const VectorLoop loop{i_, to_index(4), {store(i_, 1)}, to_index(3), {store(i_, 2)}};
  EXPECT_EQ(run({{loop}}), (Numbers{2, 2, 2, 1, 0}));
}

TEST_F(LoweredStatements, AReductionGivesItsRunningAndItsFinalValue) {
  const Expr product = variable("product");
  const Expr running = variable("running");
  const For loop{.var = i_,
                 .start = to_index(0),
                 .stop = to_index(4),
                 .body = {{Accumulate{product, i_ + 2, running}}, store(i_, running)},
                 .reductions = {{product, Op::mul}}};
  EXPECT_EQ(run({{loop}, store(4, -product)}), (Numbers{2, 6, 24, 120, -120}));
}

TEST_F(LoweredStatements, HintsAndIdleChecksDoNothing) {
  EXPECT_EQ(run({{Prefetch{y_, {to_index(99)}}},
                 {Check{false, to_index(9), to_index(5), "y"}},
                 {Locked{to_index(3), {store(1, 7)}}}}),
            (Numbers{0, 7, 0, 0, 0}));
}

TEST_F(LoweredStatements, AFailedCheckIsAFaultAtItsLine) {
  const Stmt check{Check{true, to_index(9), to_index(5), "table", 2}, {"user.py", 3}};
  EXPECT_TRUE(throws<KernelError>([&] { run({check}); }, {"user.py:3", "dimension 2 of table"}));
}

}  // namespace
}  // namespace tilewright::test
