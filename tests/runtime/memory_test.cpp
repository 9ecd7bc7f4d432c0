#include "runtime/memory.h"

#include <algorithm>
#include <cstring>

#include "support/testing.h"

namespace tilewright::test {
namespace {

TEST(Memory, IsAlignedAndZeroedEvenWhenRecycled) {
  for (const std::int64_t bytes : {0, 100, 200'001, 3'000'001}) {
    std::memset(allocate(bytes, Contents::arbitrary).get(), 1, bytes);
    const Tensor tensor = Tensor::zeros({bytes}, uint8);
    const std::int64_t alignment = bytes >= kHugePage ? kHugePage : kAlignment;
    EXPECT_EQ(reinterpret_cast<std::intptr_t>(tensor.data<char>()) % alignment, 0);
    EXPECT_EQ(std::count(tensor.data<char>(), tensor.data<char>() + bytes, 0), bytes);
  }
}

TEST(Memory, ALargeAllocationIsReusedOnlyOnceItIsFree) {
  Tensor first = Tensor::empty({1 << 20}, float32);
  *first.data<float>() = 42;
  const Tensor copy = first;
  first = {};
  Tensor second = Tensor::empty({1 << 20}, float32);
  EXPECT_NE(second.data<float>(), copy.data<float>());
  *second.data<float>() = 43;
  second = {};
  EXPECT_EQ(*Tensor::empty({1 << 20}, float32).data<float>(), 43);
  EXPECT_EQ(*copy.data<float>(), 42);
}

TEST(Memory, ImpossibleShapesAreRefused) {
  EXPECT_THROW(Tensor::empty({-2, -2}, float32), ValueError);
  EXPECT_THROW(Tensor::empty({std::int64_t{1} << 62, 4}, float32), ValueError);
  EXPECT_THROW(Tensor::empty(Shape(kMaxRank + 1, 1), float32), ValueError);
}

TEST(Memory, AReshapedTensorSharesItAndKeepsItsSize) {
  const Tensor rows = counting({2, 3}).reshaped(Shape{3, 1, 2});
  EXPECT_EQ(rows.view().rank, 3);
  EXPECT_EQ(numbers(rows), (Numbers{0, 1, 2, 3, 4, 5}));
  EXPECT_TRUE(throws<ValueError>([&] { (void)rows.reshaped(Shape{-2, -3}); }, {"(3, 1, 2)"}));
}

TEST_ON_EACH_TARGET(Outputs);

TEST_P(Outputs, AndWorkspacesHoldZeroWhereTheKernelDoesNotWrite) {
  constexpr int kSize = 64 * 1024;
  Builder b("partial");
  const Expr blocks = b.scalar("blocks", int32);
  const Buffer direct = b.tensor("direct", {kSize}, float32);
  const Buffer relayed = b.tensor("relayed", {kSize}, float32);
  const Buffer between = b.workspace("between", {kSize}, float32);
  b.launch(blocks, [&](const Expr& block) {
    b.fill(1, direct(slice(block * 1024, block * 1024 + 1024)));
    b.fill(1, between(slice(block * 1024, block * 1024 + 1024)));
  });
  b.copy(between, relayed);
  const Kernel kernel = compile(b, {1, 2});
  for (const int count : {64, 63, 64, 1}) {
    Numbers expected(kSize);
    std::fill_n(expected.begin(), count * 1024, 1);
    for (const Tensor& output : kernel(count)) EXPECT_EQ(numbers(output), expected);
  }
}

}  // namespace
}  // namespace tilewright::test
