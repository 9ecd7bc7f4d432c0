#include <cstring>

#include "support/testing.h"

namespace tilewright::test {
namespace {

TEST_ON_EACH_TARGET(Layouts);

void build_doubling(Builder& b) {
  const Exprs shape{variable("m"), variable("n")};
  const Buffer x = b.tensor("x", shape, float32);
  const Buffer y = b.tensor("y", shape, float32);
  b.launch(ceildiv(shape[0], 4), ceildiv(shape[1], 16), [&](const Expr& i, const Expr& j) {
    const Buffer tile = b.tile("tile", {4, 16}, float32);
    b.copy(x(i * 4, j * 16), tile);
    b.apply(Op::mul, {tile, 2}, tile);
    b.copy(tile, y(i * 4, j * 16));
  });
}

Numbers doubled(Numbers values) {
  for (double& value : values) value *= 2;
  return values;
}

TEST_P(Layouts, AnyStridesGiveTheSameResult) {
  Builder b("doubling");
  build_doubling(b);
  const Kernel kernel = compile(b);
  const Tensor source = counting({4000});
  for (const Shape& strides : {Shape{19, 1}, {30, 1}, {1, 5}, {-50, -2}, {0, 1}, {3, 0}}) {
    const TensorView x = window(source, 2000, {5, 19}, strides);
    const Tensor target = Tensor::zeros({5, 19, 2}, float32);
    const TensorView y = window(target, 152, {5, 19}, {-38, 2});
    kernel(x, y);
    EXPECT_EQ(numbers(y), doubled(numbers(x)));
    EXPECT_EQ(numbers(window(target, 1, {95}, {2})), Numbers(95, 0));
  }
}

TEST_P(Layouts, MisalignedAndEmptyTensorsWork) {
  Builder b("doubling");
  build_doubling(b);
  const Kernel kernel = compile(b);
  const Tensor source = counting({5, 19});
  std::vector<char> bytes(2 * 95 * sizeof(float) + 2, 7);
  TensorView x = source;
  TensorView y = source;
  x.data = std::memcpy(&bytes[1], source.data<char>(), 95 * sizeof(float));
  y.data = &bytes[1 + 95 * sizeof(float)];
  kernel(x, y);
  EXPECT_EQ(numbers(y), doubled(numbers(source)));
  EXPECT_EQ(bytes.back(), 7);

  const TensorView nothing = TensorView::dense(nullptr, float32, Shape{3, 0});
  EXPECT_TRUE(kernel(nothing, nothing).empty());
}

TEST_P(Layouts, AnInputThatOverlapsTheOutputIsReadAsItWas) {
  Builder b("doubling");
  build_doubling(b);
  const Kernel kernel = compile(b);
  struct Case {
    std::int64_t offset;
    Shape strides;
  };
  for (const auto& [offset, strides] :
       {Case{80, {80, 1}}, {79, {80, 1}}, {0, {80, 1}}, {80, {1, 80}}, {80, {0, 1}}}) {
    const Tensor memory = counting({81, 80});
    const TensorView x = window(memory, offset, {80, 80}, strides);
    const TensorView y = window(memory, 80, {80, 80}, {80, 1});
    const Numbers expected = doubled(numbers(x));
    kernel(x, y);
    EXPECT_EQ(numbers(y), expected);
  }
}

TEST_P(Layouts, InPlaceIsRightWhenBlocksWriteTheSameCells) {
  Builder b("overlapping_blocks");
  const Buffer x = b.tensor("x", {8192}, float32);
  const Buffer y = b.tensor("y", {8192}, float32);
  b.launch(128, [&](const Expr& block) {
    const Buffer tile = b.tile("tile", {128}, float32);
    b.copy(x(block * 64), tile);
    b.apply(Op::mul, {tile, 2}, tile);
    b.copy(tile, y(block * 64));
  });
  const Tensor both = counting({8192});
  compile(b)(both, both);
  EXPECT_EQ(numbers(both), doubled(numbers(counting({8192}))));
}

TEST_P(Layouts, WrittenTensorsMayInterleaveButNotOverlap) {
  Builder b("two_outputs");
  const Buffer first = b.tensor("first", {2, 2}, float32);
  const Buffer second = b.tensor("second", {2, 2}, float32);
  b.fill(1, first);
  b.fill(2, second);
  const Kernel kernel = compile(b);
  const Tensor memory = Tensor::zeros({8}, float32);
  const auto part = [&](int offset, const Shape& strides) {
    return window(memory, offset, {2, 2}, strides);
  };
  kernel(part(0, {4, 1}), part(2, {4, 1}));
  EXPECT_EQ(numbers(memory), (Numbers{1, 1, 2, 2, 1, 1, 2, 2}));
  kernel(part(0, {4, 2}), part(1, {4, 2}));
  EXPECT_EQ(numbers(memory), (Numbers{1, 2, 1, 2, 1, 2, 1, 2}));
  EXPECT_TRUE(throws<ValueError>(
      [&] {
        kernel(part(0, {4, 1}), part(1, {4, 1}));
      },
      {"'first' overlaps argument 'second'"}));
  EXPECT_TRUE(throws<ValueError>(
      [&] {
        kernel(part(0, {2, 1}), part(4, {0, 1}));
      },
      {"'second'", "overlap", "(0, 1)"}));
}

/// Takes a 20 x 37 matrix into the layout with one kernel, and back out with another.
void expect_layout(Target target, const Layout& layout, std::int64_t storage,
                   const std::function<std::int64_t(int, int)>& offset) {
  const auto copier = [&](const Layout& from, const Layout& to) {
    Builder b("relayout");
    const Buffer x = b.tensor("x", {20, 37}, float16, from);
    const Buffer y = b.tensor("y", {20, 37}, float16, to);
    b.launch(3, [&](const Expr& block) {
      const Buffer tile = b.tile("tile", {7, 40}, float16);
      b.copy(x(block * 7, 0), tile);
      b.copy(tile, y(block * 7, 0));
    });
    return Kernel(b.finish(), {{1}, target});
  };
  Numbers expected(storage);
  for (int i = 0; i < 20 * 37; ++i) expected[offset(i / 37, i % 37)] = i;
  const Tensor matrix = counting({20, 37}, float16);
  const Tensor stored = copier({}, layout)(matrix)[0];
  EXPECT_EQ(numbers(stored), expected);

  const Kernel unpack = copier(layout, {});
  EXPECT_EQ(numbers(unpack(stored)[0]), numbers(matrix));
  EXPECT_TRUE(throws<ValueError>([&] { unpack(matrix); }, {"'x'", std::to_string(storage)}));
  EXPECT_TRUE(
      throws<ValueError>([&] { unpack(window(stored, 0, {storage}, {0})); }, {"contiguous"}));
}

TEST_P(Layouts, ZnParametersAreColumnsOfFractals) {
  expect_layout(GetParam(), zn_layout({20, 37}, float16), 32 * 48,
                [](int i, int j) { return j / 16 * 32 * 16 + i * 16 + j % 16; });
}

TEST_P(Layouts, NzParametersAreRowsOfFractals) {
  expect_layout(GetParam(), nz_layout({20, 37}, float16), 32 * 48,
                [](int i, int j) { return i / 16 * 48 * 16 + j * 16 + i % 16; });
}

TEST_P(Layouts, PackedParametersArePanelsOfInterleavedRows) {
  expect_layout(GetParam(), packed_layout({20, 37}, 2, 8), 20 * 40,
                [](int i, int j) { return j / 8 * 160 + i / 2 * 16 + j % 8 * 2 + i % 2; });
}

TEST_P(Layouts, SplitKSumsThroughAWorkspaceWithAStridedOperand) {
  Builder b("split_k");
  const Expr m = variable("m");
  const Expr k = variable("k");
  const Buffer left = b.tensor("a", {m, k}, float32);
  const Buffer right = b.tensor("b", {k, 21}, float32);
  const Buffer product = b.tensor("c", {m, 21}, float32);
  const Buffer partial = b.workspace("partial", {3, m, 21}, float32);
  b.launch(ceildiv(m, 16), 3, [&](const Expr& row, const Expr& part) {
    const Buffer a = b.tile("a_tile", {16, 8}, float32);
    const Buffer w = b.tile("b_tile", {8, 32}, float32);
    const Buffer sum = b.tile("sum", {16, 32}, float32);
    b.pipelined(ceildiv(k, 24), 2, [&](const Expr& step) {
      b.copy(left(row * 16, (step * 3 + part) * 8), a);
      b.copy(right((step * 3 + part) * 8, 0), w);
      b.gemm(a, w, sum);
    });
    b.copy(sum, partial(part, row * 16, 0));
  });
  b.launch(m, [&](const Expr& row) {
    b.reduce(Op::add, partial(slice(), row, slice()), product(row, slice()), {0});
  });
  const Kernel kernel = compile(b, {2});

  for (const int depth : {53, 0}) {
    const Tensor a = random_whole({35, depth}, float32, 1);
    const Tensor memory = random_whole({21, 53}, float32, 2);
    const TensorView transposed = window(memory, 0, {depth, 21}, {1, 53});
    const Numbers x = numbers(a);
    const Numbers w = numbers(transposed);
    Numbers expected(35 * 21);
    for (int cell = 0; cell < 35 * 21; ++cell) {
      for (int i = 0; i < depth; ++i)
        expected[cell] += x[cell / 21 * depth + i] * w[i * 21 + cell % 21];
    }
    EXPECT_EQ(numbers(kernel(a, transposed)[0]), expected);
  }
}

}  // namespace
}  // namespace tilewright::test
