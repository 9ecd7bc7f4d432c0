// That the optimisations happen. That they are right is for the random programs to show.

#include "analysis/effects.h"
#include "analysis/facts.h"
#include "support/testing.h"
#include "targets/cpu/module.h"

namespace tilewright::test {
namespace {

constexpr cpu::Isa kAvx512{cpu::Family::avx512, true, true};

class Lowered : public testing::Test {
 protected:
  Buffer dense(const std::string& name, const Exprs& shape, DType dtype = float32) {
    return b.tensor(name, shape, dtype, row_major(shape));
  }

  void lower() {
    program = cpu::lower(b.finish(), kAvx512);
    verify(program);
  }

  template <class Node>
  [[nodiscard]] std::vector<Node> all() const {
    std::vector<Node> nodes;
    walk(program.launches[0].body, [&](const Stmt& stmt) {
      if (const auto* node = stmt.as<Node>()) nodes.push_back(*node);
    });
    return nodes;
  }

  [[nodiscard]] std::vector<std::string> tile_shapes() const {
    std::vector<std::string> shapes;
    for (const Buffer& buffer : buffers_of(program.launches[0].body)) {
      if (!buffer.is_tensor()) shapes.push_back(to_string(buffer->shape));
    }
    return shapes;
  }

  void TearDown() override {
    if (HasFailure()) std::cout << to_string(program);
  }

  Builder b{"kernel"};
  Program program;
  const Expr m = variable("m");
  const Expr n = variable("n");
};

TEST_F(Lowered, AnElementwiseChainIsOneLoopOnTheTensors) {
  const Buffer x = dense("x", {m, n}, float16);
  const Buffer y = dense("y", {m, n}, float16);
  b.launch(ceildiv(n, 128), ceildiv(m, 64), [&](const Expr& bx, const Expr& by) {
    const Buffer t = b.tile("t", {64, 128}, float16);
    const Buffer u = b.tile("u", {64, 128}, float16);
    b.copy(x(by * 64, bx * 128), t);
    b.apply(Op::exp, {t}, u);
    b.parallel(64, 128, [&](const Expr& i, const Expr& j) { b.store(u(i, j), u(i, j) * t(i, j)); });
    b.copy(u, y(by * 64, bx * 128));
  });
  lower();
  ASSERT_EQ(all<VectorLoop>().size(), 1);
  EXPECT_FALSE(contains<If>(all<VectorLoop>()[0].steady));
  EXPECT_TRUE(tile_shapes().empty());
  EXPECT_TRUE(all<Check>().empty());
  EXPECT_EQ(cpu::emit(program, kAvx512).in_place, (std::vector{std::pair(0, 1)}));
}

TEST_F(Lowered, WholeTileOperationsFuseWithPartialCopiesInAPersistentLoop) {
  const Buffer x = dense("x", {n});
  const Buffer y = dense("y", {n});
  b.launch(4, [&](const Expr& core) {
    const Buffer t = b.tile("t", {256}, float32);
    b.serial(ceildiv(n, 1024), [&](const Expr& k) {
      const Expr start = (k * 4 + core) * 256;
      const Expr count = min(256, n - start);
      b.copy(x(slice(start, start + count)), t(slice(0, count)));
      b.apply(Op::tanh, {t}, t);
      b.copy(t(slice(0, count)), y(slice(start, start + count)));
    });
  });
  lower();
  EXPECT_EQ(all<VectorLoop>().size(), 1);
  EXPECT_TRUE(tile_shapes().empty());
}

TEST_F(Lowered, APersistentLoopOverSeparateTilesBecomesAGrid) {
  const Buffer x = dense("x", {n});
  const Buffer y = dense("y", {n});
  b.launch(20, [&](const Expr& core) {
    const Buffer t = b.tile("t", {256}, float32);
    b.serial(ceildiv(ceildiv(n, 256), 20), [&](const Expr& round) {
      const Expr tile = round * 20 + core;
      b.when(tile < ceildiv(n, 256), [&] {
        b.copy(x(tile * 256), t);
        b.copy(t, y(tile * 256));
      });
    });
  });
  lower();
  EXPECT_EQ(to_string(program.launches[0].grid), "((n + 255) // 256,)");
  EXPECT_TRUE(all<For>().empty());
}

TEST_F(Lowered, APersistentLoopWhoseTilesOverlapKeepsItsOrder) {
  const Buffer x = dense("x", {8192});
  const Buffer y = dense("y", {8192});
  b.launch(1, [&](const Expr&) {
    const Buffer t = b.tile("t", {256}, float32);
    b.serial(32, [&](const Expr& tile) {
      b.copy(x(tile * 256), t);
      b.copy(t, y(tile * 255));
    });
  });
  lower();
  EXPECT_EQ(to_string(program.launches[0].grid), "(1,)");
}

TEST_F(Lowered, SoftmaxRunsARowAtATime) {
  const Buffer x = dense("x", {m, 1000});
  const Buffer y = dense("y", {m, 1000});
  b.launch(ceildiv(m, 64), [&](const Expr& block) {
    const Buffer t = b.tile("t", {64, 1000}, float32);
    const Buffer r = b.tile("r", {64, 1}, float32);
    b.copy(x(block * 64, 0), t);
    b.reduce(Op::max, t, r, {1});
    b.apply(Op::sub, {t, r}, t);
    b.apply(Op::exp, {t}, t);
    b.reduce(Op::add, t, r, {1});
    b.apply(Op::div, {t, r}, t);
    b.copy(t, y(block * 64, 0));
  });
  lower();
  EXPECT_EQ(all<For>().size(), 1);
  EXPECT_EQ(all<VectorLoop>().size(), 3);
  EXPECT_EQ(tile_shapes(), std::vector<std::string>{"(1000,)"});
  EXPECT_FALSE(all<Prefetch>().empty());
}

TEST_F(Lowered, NarrowRowsFillWholeVectors) {
  const Buffer x = dense("x", {m, 3});
  const Buffer y = dense("y", {m, 3});
  b.launch(ceildiv(m, 128), [&](const Expr& block) {
    const Buffer t = b.tile("t", {128, 3}, float32);
    b.copy(x(block * 128, 0), t);
    b.apply(Op::exp, {t}, t);
    b.copy(t, y(block * 128, 0));
  });
  lower();
  ASSERT_EQ(all<VectorLoop>().size(), 1);
  EXPECT_EQ(Facts().range(all<VectorLoop>()[0].stop).high, 128 * 3);
}

TEST_F(Lowered, AGemmLoopPacksFromTheTensorAndFetchesTheNextTiles) {
  const Buffer x = dense("x", {m, 512}, bfloat16);
  const Buffer w = dense("w", {512, n}, bfloat16);
  const Buffer y = dense("y", {m, n});
  b.launch(ceildiv(n, 128), ceildiv(m, 128), [&](const Expr& bx, const Expr& by) {
    const Buffer left = b.tile("left", {128, 64}, bfloat16);
    const Buffer right = b.tile("right", {64, 128}, bfloat16);
    const Buffer sums = b.tile("sums", {128, 128}, float32);
    b.pipelined(8, 2, [&](const Expr& k) {
      b.copy(x(by * 128, k * 64), left);
      b.copy(w(k * 64, bx * 128), right);
      b.gemm(left, right, sums, {.clear = k == 0});
    });
    b.copy(sums, y(by * 128, bx * 128));
  });
  lower();
  const std::vector<TileOp> ops = all<TileOp>();
  ASSERT_EQ(ops.size(), 2);
  EXPECT_EQ(ops[0].inputs[0].buffer, w);
  EXPECT_EQ(ops[0].output.buffer->layout[0].block, 2);
  EXPECT_EQ(ops[1].inputs[0].buffer, x);
  EXPECT_EQ(ops[1].upcoming.size(), 2);
  EXPECT_EQ(tile_shapes().size(), 2);
}

TEST_F(Lowered, AnOperandThatALoopKeepsIsPackedOnce) {
  const Buffer x = dense("x", {1024, 64});
  const Buffer w = dense("w", {64, 64});
  const Buffer y = dense("y", {1024, 64});
  const Buffer weights = b.tile("weights", {64, 64}, float32);
  b.copy(w, weights);
  b.serial(16, [&](const Expr& k) {
    const Subscript rows = slice(k * 64, k * 64 + 64);
    b.gemm(x(rows, slice()), weights, y(rows, slice()), {.clear = true});
  });
  lower();
  const auto* first = program.launches[0].body[0].as<TileOp>();
  ASSERT_NE(first, nullptr);
  EXPECT_EQ(first->kind, TileOpKind::pack);
  EXPECT_EQ(first->inputs[0].buffer, w);
}

TEST_F(Lowered, ACopyIntoWholePanelsIsAPackButOneIntoPartOfAPairIsNot) {
  const Buffer w = dense("w", {24, n});
  const Buffer packed = b.tensor("packed", {n, 24}, float32, packed_layout({n, 24}, 2, 24));
  b.launch(ceildiv(n, 64), [&](const Expr& block) {
    for (const int length : {64, 63}) {
      const Subscript rows = slice(block * 64, block * 64 + min(length, n - block * 64));
      b.transpose(w(slice(), rows), packed(rows, slice()), {1, 0});
    }
  });
  lower();
  ASSERT_EQ(all<TileOp>().size(), 1);
  EXPECT_EQ(all<TileOp>()[0].kind, TileOpKind::pack);
  EXPECT_FALSE(all<Store>().empty());
}

TEST_F(Lowered, SeveralStoresToATensorStreamOnlyIfTheyNeverMeet) {
  const Buffer x = dense("x", {m, n});
  const Buffer apart = dense("apart", {m, 2, n});
  const Buffer mixed = dense("mixed", {m + 1, 2, n});
  b.launch(m, [&](const Expr& row) {
    for (const int k : {0, 1}) {
      b.parallel(n, [&](const Expr& j) {
        b.store(apart(row, k, j), x(row, j));
        b.store(mixed(row * k, 0, j), x(row, j));
      });
    }
  });
  lower();
  std::vector<Buffer> streamed;
  for (const VectorLoop& loop : all<VectorLoop>()) {
    for (const Stream& stream : loop.streams) streamed.push_back(stream.tensor);
  }
  EXPECT_EQ(streamed, (std::vector{apart, apart}));
}

TEST_F(Lowered, AnEvenIndexIsCheckedOutsideItsLoopAndALoadedOneInside) {
  const Buffer table = dense("table", {m});
  const Buffer ids = dense("ids", {n}, int32);
  const Buffer y = dense("y", {256});
  b.parallel(256, [&](const Expr& i) { b.store(y(i), table(ids(i))); });
  lower();
  ASSERT_EQ(all<VectorLoop>().size(), 1);
  const Block body = all<VectorLoop>()[0].body;
  ASSERT_EQ(body.size(), 2);
  EXPECT_EQ(body[0].as<Check>()->buffer, "table");
  EXPECT_EQ(program.launches[0].body[0].as<Check>()->buffer, "ids");
}

TEST_F(Lowered, ALoopThatCarriesAValueStaysScalar) {
  const Buffer y = dense("y", {257});
  b.parallel(256, [&](const Expr& i) { b.store(y(i + 1), y(i) * 0.5); });
  lower();
  EXPECT_TRUE(all<VectorLoop>().empty());
}

}  // namespace
}  // namespace tilewright::test
