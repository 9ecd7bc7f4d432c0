#include <cmath>

#include "support/testing.h"

namespace tilewright::test {
namespace {

TEST_ON_EACH_TARGET(Operations);

TEST_P(Operations, CopyReadsZeroAndDropsWritesOutsideTheTensor) {
  Builder b("clip");
  const Buffer x = b.tensor("x", {2, 3}, float32);
  const Buffer seen = b.tensor("seen", {3, 3}, float32);
  const Buffer y = b.tensor("y", {2, 2}, float32);
  const Buffer tile = b.tile("tile", {3, 3}, float32);
  b.fill(9, tile);
  b.copy(x(-1, 1), tile);
  b.copy(tile, seen);
  b.copy(tile, y(-1, 0));
  const Tensor around = counting({4, 4});
  const auto out = compile(b, {1})(counting({2, 3}), window(around, 5, {2, 2}, {4, 1}));
  EXPECT_EQ(numbers(out[0]), (Numbers{0, 0, 0, 1, 2, 0, 4, 5, 0}));
  EXPECT_EQ(numbers(around), (Numbers{0, 1, 2, 3, 4, 1, 2, 7, 8, 4, 5, 11, 12, 13, 14, 15}));
}

TEST_P(Operations, TilesStartAsZeroInEveryBlock) {
  Builder b("fresh");
  const Buffer y = b.tensor("y", {3, 2}, int32);
  b.launch(3, [&](const Expr& block) {
    const Buffer tile = b.tile("tile", {2}, int32);
    b.apply(Op::add, {tile, block + 1}, tile);
    b.copy(tile, y(block, 0));
  });
  EXPECT_EQ(numbers(compile(b, {0})()[0]), (Numbers{1, 1, 2, 2, 3, 3}));
}

TEST_P(Operations, MultipliesAndAddsInTheWidestDType) {
  Builder b("fma");
  const Buffer x = b.tensor("x", {3}, bfloat16);
  const Buffer y = b.tensor("y", {3}, float32);
  const Buffer z = b.tensor("z", {3}, float32);
  b.apply(Op::fma, {x, y, x}, z);
  const auto out =
      compile(b, {2})(counting({3}, bfloat16), tensor_of({3}, float32, {7, 1000, 0.25}));
  EXPECT_EQ(numbers(out[0]), (Numbers{0, 1001, 2.5}));
}

TEST_P(Operations, BroadcastsTransposesAndFlips) {
  Builder b("rearrange");
  const Buffer x = b.tensor("x", {2, 3}, float32);
  const Buffer y = b.tensor("y", {3, 2}, float32);
  const Buffer row = b.tile("row", {1, 2}, float32);
  b.arange(row, {0, 10}, 100);
  b.transpose(x, y, {1, 0});
  b.flip(y, y, 0);
  b.apply(Op::add, {y, row}, y);
  EXPECT_EQ(numbers(compile(b, {1})(counting({2, 3}))[0]), (Numbers{102, 115, 101, 114, 100, 113}));
}

TEST_P(Operations, ReducesAlongEachAxisAndAccumulates) {
  Builder b("reduce");
  const Buffer x = b.tensor("x", {2, 3, 2}, float32);
  const Buffer middle = b.tensor("middle", {2, 2}, float32);
  const Buffer outer = b.tensor("outer", {3}, float32);
  b.reduce(Op::max, x, middle, {1});
  b.fill(100, outer);
  b.reduce(Op::add, x, outer, {0, 2}, true);
  const auto out = compile(b, {1, 2})(counting({2, 3, 2}));
  EXPECT_EQ(numbers(out[0]), (Numbers{4, 5, 10, 11}));
  EXPECT_EQ(numbers(out[1]), (Numbers{114, 122, 130}));
}

TEST_P(Operations, AReductionOverNothingGivesTheIdentity) {
  Builder b("nothing");
  const Buffer x = b.tensor("x", {2, variable("n")}, float32);
  const Buffer y = b.tensor("y", {2}, float32);
  b.reduce(Op::max, x, y, {1});
  EXPECT_EQ(numbers(compile(b, {1})(counting({2, 0}))[0]), (Numbers{-INFINITY, -INFINITY}));
}

TEST_P(Operations, ScansInBothDirections) {
  Builder b("scan");
  const Buffer x = b.tensor("x", {2, 3}, int32);
  const Buffer down = b.tensor("down", {2, 3}, int32);
  const Buffer back = b.tensor("back", {2, 3}, int32);
  b.scan(Op::add, x, down, 0);
  b.scan(Op::add, x, back, 1, true);
  const auto out = compile(b, {1, 2})(counting({2, 3}, int32));
  EXPECT_EQ(numbers(out[0]), (Numbers{0, 1, 2, 3, 5, 7}));
  EXPECT_EQ(numbers(out[1]), (Numbers{3, 3, 2, 12, 9, 5}));
}

TEST_P(Operations, ReshapesInRowMajorOrder) {
  Builder b("reshape");
  const Buffer x = b.tensor("x", {2, 4}, float32);
  const Buffer y = b.tensor("y", {3, 2}, float16);
  b.reshape(x(slice(), slice(1, 4)), y);
  EXPECT_EQ(numbers(compile(b, {1})(counting({2, 4}))[0]), (Numbers{1, 2, 3, 5, 6, 7}));
}

TEST_P(Operations, GathersAndRefusesABadIndex) {
  Builder b("gather");
  const Buffer x = b.tensor("x", {2, 3}, float32);
  const Buffer which = b.tensor("which", {2, 2}, int32);
  const Buffer y = b.tensor("y", {2, 2}, float32);
  b.gather(x, which, y, {"user.py", 7});
  const Kernel kernel = compile(b, {2});
  EXPECT_EQ(numbers(kernel(counting({2, 3}), tensor_of({2, 2}, int32, {2, 0, 1, 1}))[0]),
            (Numbers{2, 0, 4, 4}));
  EXPECT_TRUE(throws<KernelError>(
      [&] {
        kernel(counting({2, 3}), tensor_of({2, 2}, int32, {2, 3, 1, 1}));
      },
      {"user.py:7", "index 3", "of x"}));
}

TEST_P(Operations, GemmWidensBeforeItMultiplies) {
  Builder b("wide");
  const Buffer halves = b.tensor("halves", {1, 2}, float16);
  const Buffer bytes = b.tensor("bytes", {1, 2}, int8);
  const Buffer real = b.tensor("real", {1, 1}, float32);
  const Buffer whole = b.tensor("whole", {1, 1}, int32);
  b.gemm(halves, halves, real, {.clear = true, .transpose_b = true});
  b.fill(5, whole);
  b.gemm(bytes, bytes, whole, {.transpose_b = true});
  const auto out = compile(b, {2, 3})(tensor_of({1, 2}, float16, {300, 400}),
                                      tensor_of({1, 2}, int8, {-128, -128}));
  EXPECT_EQ(numbers(out[0]), Numbers{250000});
  EXPECT_EQ(numbers(out[1]), Numbers{32773});
}

TEST_P(Operations, AtomicAddsFromManyBlocksAllArrive) {
  Builder b("histogram");
  const Buffer total = b.tensor("total", {3}, int32);
  b.launch(30000, [&](const Expr& block) { b.atomic_add(2, total(block % 3)); });
  EXPECT_EQ(numbers(compile(b, {0})()[0]), (Numbers{20000, 20000, 20000}));
}

TEST_P(Operations, AnIndexOutOfRangeIsAFaultAtItsLine) {
  Builder b("store");
  const Buffer y = b.tensor("y", {2, 4}, float32);
  b.store(y(1, b.scalar("at", int32)), 1, {"user.py", 12});
  const Kernel kernel = compile(b);
  const Tensor around = Tensor::zeros({4, 4}, float32);
  for (const int at : {-1, 4}) {
    EXPECT_TRUE(throws<KernelError>(
        [&] {
          kernel(window(around, 4, {2, 4}, {4, 1}), at);
        },
        {"user.py:12", "index " + std::to_string(at), "dimension 1 of y", "extent is 4"}));
  }
  EXPECT_EQ(numbers(around), Numbers(16, 0));
}

TEST_P(Operations, AnEmptyRegionIsNeverAFault) {
  Builder b("empty");
  const Buffer y = b.tensor("y", {4}, float32);
  const Expr start = b.scalar("start", int32);
  b.fill(1, y(slice(start, start + b.scalar("count", int32))));
  const Kernel kernel = compile(b, {0});
  EXPECT_EQ(numbers(kernel(100, 0)[0]), Numbers(4, 0));
  EXPECT_EQ(numbers(kernel(100, -3)[0]), Numbers(4, 0));
  EXPECT_EQ(numbers(kernel(2, 2)[0]), (Numbers{0, 0, 1, 1}));
  EXPECT_THROW(kernel(2, 3), KernelError);
}

TEST_P(Operations, OnlyTheChosenArmOfASelectReads) {
  Builder b("shift");
  const Buffer x = b.tensor("x", {3}, float32);
  const Buffer y = b.tensor("y", {3}, float32);
  b.parallel(3, [&](const Expr& i) { b.store(y(i), select(i < 2, x(i + 1), -1)); });
  EXPECT_EQ(numbers(compile(b, {1})(counting({3}))[0]), (Numbers{1, 2, -1}));
}

TEST_P(Operations, PrintsBlocksInOrder) {
  Builder b("show");
  const Buffer x = b.tensor("x", {2, 2}, int16);
  b.launch(2, [&](const Expr& block) {
    b.print(block, "block");
    b.when(
        block == 0, [&] { b.print(x, "all of"); }, [&] { b.print(x(1, 1), "", true); });
  });
  const Kernel kernel = compile(b);
  kernel.prepare();
  testing::internal::CaptureStdout();
  kernel(tensor_of({2, 2}, int16, {1, 2, 3, -2}));
  EXPECT_EQ(testing::internal::GetCapturedStdout(),
            "block value = 0\nall of x (2, 2) int16 =\n[[1, 2],\n [3, -2]]\n"
            "block value = 1\nx = 0xfffe\n");
}

}  // namespace
}  // namespace tilewright::test
