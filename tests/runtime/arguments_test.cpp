#include <thread>

#include "support/testing.h"

namespace tilewright::test {
namespace {

/// y[i, j] = x[i, j] * scale + count, and z is only declared.
Program scaled() {
  Builder b("scaled");
  const Expr n = variable("n");
  const Buffer x = b.tensor("x", {n, 3}, float32);
  const Expr scale = b.scalar("scale", float32);
  const Expr count = b.scalar("count", int8);
  const Buffer y = b.tensor("y", {n, 3}, float32);
  b.tensor("z", {2 * n + count}, int32);
  b.parallel(n, 3, [&](const Expr& i, const Expr& j) {
    b.store(y(i, j), x(i, j) * scale + cast(count, float32));
  });
  return b.finish();
}

class Arguments : public testing::Test {
 protected:
  template <class Error>
  testing::AssertionResult refuses(int index, const Argument& wrong,
                                   const std::vector<std::string>& parts) {
    std::vector<Argument> arguments{x_.view(), 2.0, std::int64_t{1}, y_.view(), z_.view()};
    arguments[index] = wrong;
    return throws<Error>([&] { kernel_.run(arguments); }, parts);
  }

  Kernel kernel_{scaled(), {.target = Target::interpreter}};
  Tensor x_ = counting({2, 3});
  Tensor y_ = counting({2, 3});
  Tensor z_ = counting({5}, int32);
};

TEST_F(Arguments, AFloatParameterTakesAnInteger) {
  kernel_(x_, 2, 1, y_, z_);
  EXPECT_EQ(numbers(y_), (Numbers{1, 3, 5, 7, 9, 11}));
}

TEST_F(Arguments, AWrongCountIsRefusedWithTheNames) {
  EXPECT_TRUE(throws<TypeError>([&] { kernel_(x_); }, {"5 arguments (x, scale,", "got 1"}));
}

TEST_F(Arguments, AWrongKindOrDtypeIsATypeError) {
  EXPECT_TRUE(refuses<TypeError>(0, 1.0, {"'x'", "tensor"}));
  EXPECT_TRUE(refuses<TypeError>(1, x_.view(), {"'scale'", "tensor"}));
  EXPECT_TRUE(refuses<TypeError>(2, 1.5, {"'count'", "1.5"}));
  EXPECT_TRUE(
      refuses<TypeError>(3, counting({2, 3}, float16).view(), {"'y'", "float32", "float16"}));
}

TEST_F(Arguments, AWrongShapeIsRefusedWithTheSizes) {
  EXPECT_TRUE(refuses<ValueError>(0, window(x_, 0, {6}, {1}), {"'x'", "(n, 3)", "(6,)"}));
  EXPECT_TRUE(refuses<ValueError>(3, window(y_, 0, {1, 3}, {3, 1}), {"'y'", "(2, 3)", "(1, 3)"}));
  EXPECT_TRUE(refuses<ValueError>(4, window(z_, 0, {4}, {1}), {"'z'", "(5,)", "(4,)"}));
}

TEST_F(Arguments, AScalarMustFitItsDtype) {
  EXPECT_TRUE(refuses<ValueError>(2, std::int64_t{128}, {"'count'", "127", "128"}));
}

TEST_F(Arguments, OnlyAWrittenTensorMustBeWritable) {
  TensorView frozen = x_;
  frozen.writable = false;
  kernel_(frozen, 1, 1, y_, z_);
  EXPECT_TRUE(refuses<ValueError>(3, frozen, {"'y'", "read-only"}));
}

TEST_F(Arguments, ATensorMustBeInTheCpusMemory) {
  TensorView view = x_;
  view.data = nullptr;
  EXPECT_TRUE(refuses<ValueError>(0, view, {"'x'", "no memory"}));
  view.device = Device::cuda;
  EXPECT_TRUE(refuses<ValueError>(0, view, {"'x'", "CUDA"}));
}

TEST_F(Arguments, OutputsComeInTheGivenOrderWithEvaluatedShapes) {
  const Kernel kernel(scaled(), {{-1, 3}, Target::interpreter});
  EXPECT_EQ(kernel.inputs(), (std::vector{0, 1, 2}));
  EXPECT_EQ(kernel.outputs(), (std::vector{4, 3}));
  const auto out = kernel(x_, 1, 3);
  EXPECT_EQ(numbers(out[0]), Numbers(7, 0));
  EXPECT_EQ(numbers(out[1]), (Numbers{3, 4, 5, 6, 7, 8}));
  EXPECT_TRUE(throws<ValueError>([&] { kernel(x_, 1, -5); }, {"'z'", "negative"}));
}

TEST_F(Arguments, ABadOutIdxIsRefusedAtConstruction) {
  const auto with = [](const std::vector<int>& out_idx) {
    return [=] { const Kernel kernel(scaled(), {out_idx}); };
  };
  EXPECT_TRUE(throws<ValueError>(with({5}), {"5", "out of range"}));
  EXPECT_TRUE(throws<ValueError>(with({1}), {"scalar 'scale'"}));
  EXPECT_TRUE(throws<ValueError>(with({3, -2}), {"'y' twice"}));
  EXPECT_TRUE(throws<ValueError>(with({0, 3}), {"size 'n'"}));
}

TEST(ParseTarget, KnowsTheNamesAndRefusesOthers) {
  EXPECT_EQ(parse_target("npuir"), Target::automatic);
  EXPECT_EQ(parse_target("cpu"), Target::cpu);
  EXPECT_EQ(parse_target("interpreter"), Target::interpreter);
  EXPECT_TRUE(throws<ValueError>([] { parse_target("tpu"); }, {"'tpu'", "cpu"}));
}

TEST_ON_EACH_TARGET(Calls);

TEST_P(Calls, TakeMoreArgumentsThanFitOnTheStack) {
  Builder b("many");
  const Buffer y = b.tensor("y", {1, 1, 1, 2}, float32);
  const Tensor x = counting({1, 1, 1, 2});
  for (int i = 0; i < 40; ++i) b.apply(Op::add, {y, b.tensor("x", {1, 1, 1, 2}, float32)}, y);
  EXPECT_EQ(numbers(compile(b, {0}).run(std::vector<Argument>(40, x.view()))[0]), (Numbers{0, 40}));
}

TEST_P(Calls, AreSafeFromSeveralThreadsFromTheFirst) {
  Builder b("increment");
  build_increment(b);
  const Kernel kernel = compile(b, {1});
  std::vector<std::thread> threads;
  threads.reserve(4);
  for (int t = 0; t < 4; ++t) {
    threads.emplace_back([&, t] {
      const Tensor base = counting({40000});
      for (int size = 5000; size < 20000; size += 5000) {
        const TensorView x = window(base, 0, {size + t}, {1 + t % 2});
        Numbers expected = numbers(x);
        for (double& value : expected) ++value;
        EXPECT_EQ(numbers(kernel(x)[0]), expected);
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
}

TEST_P(Calls, RefuseAbsurdGridsTilesAndOutputsAtOnce) {
  Builder b("absurd");
  const Expr grid = b.scalar("grid", int64);
  const Expr side = b.scalar("side", int64);
  const Expr rows = b.scalar("rows", int64);
  const Buffer y = b.tensor("y", {rows, rows}, int32);
  b.launch(grid, grid, [&](const Expr&, const Expr&) {
    const Buffer tile = b.tile("tile", {side, side}, int32);
    b.arange(tile, {1, 1}, 5);
    b.store(y(0, 0), tile(y(0, 0), y(0, 0)));
  });
  const Kernel kernel = compile(b, {3});
  const std::int64_t huge = std::int64_t{1} << 32;
  EXPECT_EQ(numbers(kernel(1, 3, 1)[0]), Numbers{5});
  EXPECT_EQ(numbers(kernel(-2, 3, 1)[0]), Numbers{0});
  EXPECT_TRUE(throws<KernelError>([&] { kernel(huge, 1, 1); }, {"grid of 4294967296 x", "limit"}));
  EXPECT_TRUE(throws<KernelError>([&] { kernel(1, huge, 1); }, {"tiles", "1 GiB"}));
  EXPECT_TRUE(throws<ValueError>([&] { kernel(1, 1, huge); }, {"'y'", "too large"}));
}

}  // namespace
}  // namespace tilewright::test
