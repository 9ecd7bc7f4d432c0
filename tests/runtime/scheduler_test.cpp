#include "support/testing.h"

namespace tilewright::test {
namespace {

using enum SignalKind;

TEST_ON_EACH_TARGET(Scheduler);

TEST_P(Scheduler, AMixedBlockRunsThreeInstancesWithPrivateTiles) {
  Builder b("instances");
  const Buffer y = b.tensor("y", {2, 3}, int32);
  b.launch(2, [&](const Expr& block) {
    const Buffer tile = b.tile("tile", {1}, int32);
    b.apply(Op::add, {tile, 10 * block + b.sub_block() + 1}, tile);
    b.scope(ScopeKind::cube, [&] { b.atomic_add(tile, y(block, 0)); });
    b.scope(ScopeKind::vector, [&] { b.atomic_add(tile, y(block, 1 + b.sub_block())); });
  });
  EXPECT_EQ(numbers(compile(b, {0})()[0]), (Numbers{1, 1, 2, 11, 11, 12}));
}

TEST_P(Scheduler, CubeAndVectorTakeTurnsThroughSignals) {
  constexpr int kBlocks = 300;
  Builder b("ping_pong");
  const Buffer y = b.tensor("y", {kBlocks, 3}, int32);
  b.launch(kBlocks, [&](const Expr& block) {
    b.scope(ScopeKind::vector, [&] {
      b.serial(4, [&](const Expr& step) {
        b.signal(block_wait, 1000 * step - 7);
        b.store(y(block, 1 + b.sub_block()), y(block, 0) + b.sub_block());
        b.signal(block_set, 1000 * step - 7);
      });
    });
    b.scope(ScopeKind::cube, [&] {
      b.store(y(block, 0), block);
      b.serial(4, [&](const Expr& step) {
        b.signal(block_set, 1000 * step - 7);
        b.signal(block_wait, 1000 * step - 7);
        b.store(y(block, 0), load(y, {block, 1}) + y(block, 2));
      });
    });
  });
  const Numbers result = numbers(compile(b, {0})()[0]);
  for (int block = 0; block < kBlocks; ++block) ASSERT_EQ(result[3 * block], 16 * block + 15);
}

TEST_P(Scheduler, SignalsCountAndADeadlockNamesEachWaitingLine) {
  Builder b("counting");
  const Expr sets = b.scalar("sets", int32);
  const Buffer y = b.tensor("y", {1}, int32);
  b.launch(2, [&](const Expr&) {
    b.scope(ScopeKind::cube, [&] {
      b.serial(sets, [&](const Expr&) { b.signal(block_set, 3); });
      b.signal(block_wait, 4, "", {"user.py", 10});
      b.store(y(0), 1);
    });
    b.scope(ScopeKind::vector, [&] {
      b.serial(15, [&](const Expr&) { b.signal(block_wait, 3, "", {"user.py", 20}); });
      b.signal(block_set, 4);
    });
  });
  const Kernel kernel = compile(b, {1});
  EXPECT_TRUE(throws<KernelError>([&] { kernel(14); },
                                  {"deadlock in block 0", "user.py:10: Cube waits for signal 4",
                                   "user.py:20: Vector 0", "user.py:20: Vector 1"}));
  EXPECT_EQ(numbers(kernel(15)[0]), Numbers{1});
}

TEST_P(Scheduler, AFaultIsReportedWhileOtherInstancesWait) {
  Builder b("fault");
  const Expr at = b.scalar("at", int32);
  const Buffer y = b.tensor("y", {2}, int32);
  b.scope(ScopeKind::cube, [&] { b.signal(block_wait); });
  b.scope(ScopeKind::vector, [&] {
    b.store(y(at + b.sub_block()), 1, {"user.py", 5});
    b.signal(block_set);
  });
  const Kernel kernel = compile(b, {1});
  EXPECT_TRUE(throws<KernelError>([&] { kernel(1); }, {"user.py:5", "index 2"}));
  EXPECT_EQ(numbers(kernel(0)[0]), (Numbers{1, 1}));
}

TEST_P(Scheduler, InAPlainLaunchOnlyAWaitMatters) {
  Builder b("plain");
  const Expr waits = b.scalar("waits", boolean);
  const Buffer y = b.tensor("y", {1}, int32);
  for (const SignalKind kind : {block_set, subblock_barrier, set_flag, wait_flag}) b.signal(kind);
  b.when(waits, [&] { b.signal(block_wait, 0, "", {"user.py", 8}); });
  b.store(y(0), 1);
  const Kernel kernel = compile(b, {1});
  EXPECT_EQ(numbers(kernel(0)[0]), Numbers{1});
  EXPECT_TRUE(throws<KernelError>([&] { kernel(1); }, {"user.py:8", "deadlock"}));
}

TEST_P(Scheduler, ASubblockBarrierJoinsTheVectorInstances) {
  Builder b("exchange");
  const Buffer y = b.tensor("y", {2, 2}, int32);
  b.scope(ScopeKind::vector, [&] {
    b.store(y(0, b.sub_block()), 5 + b.sub_block());
    b.signal(subblock_barrier);
    b.store(y(1, b.sub_block()), y(0, 1 - b.sub_block()));
  });
  EXPECT_EQ(numbers(compile(b, {0})()[0]), (Numbers{5, 6, 6, 5}));
}

/// Each block passes a value to its neighbour three times, keeping a total in a tile.
void build_ring(Builder& b, bool mixed) {
  const Expr n = b.scalar("n", int32);
  const Buffer y = b.tensor("y", {n}, int32);
  const Buffer mail = b.workspace("mail", {n}, int32);
  b.launch(n, [&](const Expr& block) {
    b.scope(mixed ? ScopeKind::vector : ScopeKind::cube, [&] {
      const Buffer kept = b.tile("kept", {2}, int32);
      b.store(kept(0), block);
      b.serial(3, [&](const Expr&) {
        b.store(mail(block), kept(0));
        b.signal(block_barrier);
        b.store(kept(0), mail((block + 1) % n));
        b.store(kept(1), load(kept, {0}) + kept(1));
        b.signal(block_barrier);
      });
      b.store(y(block), kept(1));
    });
  });
}

TEST_P(Scheduler, ABlockBarrierJoinsAllBlocksAndKeepsTheirTiles) {
  for (const bool mixed : {false, true}) {
    Builder b("ring");
    build_ring(b, mixed);
    const Kernel kernel = compile(b, {1});
    constexpr int kBlocks = 500;
    Numbers expected;
    for (int i = 0; i < kBlocks; ++i) {
      expected.push_back((i + 1) % kBlocks + (i + 2) % kBlocks + (i + 3) % kBlocks);
    }
    EXPECT_EQ(numbers(kernel(kBlocks)[0]), expected);
    EXPECT_TRUE(throws<KernelError>([&] { kernel(5000); }, {"block_barrier", "4096", "5000"}));
  }
}

TEST_P(Scheduler, ABlockThatNeverReachesTheBarrierIsADeadlock) {
  Builder b("stuck");
  b.launch(3, [&](const Expr& block) {
    b.when(block == 1, [&] { b.signal(block_wait, 0, "", {"user.py", 4}); });
    b.signal(block_barrier);
  });
  const Kernel kernel = compile(b);
  EXPECT_TRUE(throws<KernelError>([&] { kernel(); }, {"deadlock in block 1", "user.py:4"}));
}

}  // namespace
}  // namespace tilewright::test
