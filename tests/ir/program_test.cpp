#include "support/testing.h"

namespace tilewright::test {
namespace {

Program row_sums() {
  Builder b("row_sums");
  const Expr n = variable("n");
  const Buffer x = b.tensor("x", {n, 8}, float16, row_major({n, 8}));
  const Buffer y = b.tensor("y", {n}, float32, row_major({n}));
  b.launch(ceildiv(n, 4), [&](const Expr& block) {
    const Buffer rows = b.tile("rows", {4, 8}, float16, Space::ub);
    const Buffer sums = b.tile("sums", {4}, float32);
    b.copy(x(block * 4, 0), rows);
    b.reduce(Op::add, rows, sums, {1});
    b.parallel(4, [&](const Expr& i) {
      b.when(block * 4 + i < n, [&] { b.store(y(block * 4 + i), sums(i)); });
    });
  });
  return b.finish();
}

TEST(TextForm, ShowsDeclarationsRegionsAndStructure) {
  EXPECT_EQ(to_string(row_sums()), R"(program row_sums:
  tensor x: float16[n, 8]
  tensor y: float32[n]
  launch cid in ((n + 3) // 4):
    tile rows: float16[4, 8] in ub
    tile sums: float32[4]
    copy rows[@0, @1]<4, 8> from clipped x[cid * 4 + @0, @1]<4, 8>
    reduce add sums[@0]<4, 8> = float32($0) from rows[@0, @1]<4, 8>
    for i in parallel(0, 4):
      if cid * 4 + i < n:
        y[cid * 4 + i] = sums[i]
)");
}

TEST(Verifier, RejectsRegionsThatDisagree) {
  Program program = row_sums();
  program.launches[0].body[0].as<TileOp>()->output.axes[1].extent = to_index(7);
  EXPECT_TRUE(throws<CompileError>([&] { verify(program); }, {"program_test.cpp:", "(4, 7)"}));
}

TEST(Verifier, RejectsAVariableOutsideItsLoop) {
  Program program = row_sums();
  Block& body = program.launches[0].body;
  body.push_back(Stmt(body[2].as<For>()->body[0]));
  EXPECT_TRUE(throws<CompileError>([&] { verify(program); }, {"i is not defined here"}));
}

TEST(Verifier, RejectsAStoreOfAnotherDType) {
  Program program = row_sums();
  Stmt& store = program.launches[0].body[2].as<For>()->body[0].as<If>()->then_body[0];
  store.as<Store>()->value = constant(int32, 1);
  EXPECT_TRUE(throws<CompileError>([&] { verify(program); }, {"int32, not float32"}));
}

}  // namespace
}  // namespace tilewright::test
