#include "runtime/parallel.h"

#include <atomic>
#include <cfenv>
#include <thread>

#include "support/testing.h"

namespace tilewright::test {
namespace {

TEST(ParallelFor, VisitsEachItemOnce) {
  for (const int count : {0, 1, 2, 3, 1000, 100003}) {
    for (const Workers threads :
         {Workers(1), Workers(available_threads()), Workers(100), Workers(100, false)}) {
      std::vector<int> visits(count);
      parallel_for(count, threads, [&](std::int64_t first, std::int64_t last) {
        for (std::int64_t i = first; i < last; ++i) ++std::atomic_ref(visits[i]);
      });
      EXPECT_EQ(visits, std::vector<int>(count, 1));
    }
  }
}

TEST(ParallelFor, RethrowsTheFailureOfTheLowestItem) {
  const auto body = [](std::int64_t first, std::int64_t last) {
    for (std::int64_t i = first; i < last; ++i) {
      if (i >= 4990) throw ValueError("item " + std::to_string(i));
    }
  };
  for (int trial = 0; trial < 20; ++trial) {
    EXPECT_TRUE(
        throws<ValueError>([&] { parallel_for(10000, available_threads(), body); }, {"item 4990"}));
  }
}

TEST(ParallelFor, OtherThreadsTakeOverTheShareOfABusyOne) {
  if (available_threads() < 2) GTEST_SKIP() << "there is one thread";
  std::atomic<int> done = 0;
  parallel_for(64, 2, [&](std::int64_t first, std::int64_t last) {
    done += static_cast<int>(last - first);
    while (first == 0 && done < 64) std::this_thread::yield();
  });
  EXPECT_EQ(done, 64);
}

TEST(ParallelFor, EveryThreadHasTheCallersFloatingPointModesAndCannotNest) {
  const int threads = available_threads();
  parallel_for(threads, threads, [](std::int64_t, std::int64_t) {});
  std::atomic<int> arrived = 0;
  std::fesetround(FE_UPWARD);
  parallel_for(threads, threads, [&](std::int64_t, std::int64_t) {
    EXPECT_EQ(std::fegetround(), FE_UPWARD);
    EXPECT_EQ(available_threads(), 1);
    for (++arrived; arrived < threads;) std::this_thread::yield();
  });
  std::fesetround(FE_TONEAREST);
}

TEST(ParallelFor, TinyWorkGetsOneThread) {
  EXPECT_EQ(workers_for(4, 100).threads, 1);
  EXPECT_EQ(workers_for(1, 1e9).threads, 1);
  EXPECT_EQ(workers_for(4, 1e9).threads, available_threads());
}

TEST_ON_EACH_TARGET(Threads);

TEST_P(Threads, ACallAfterForkRunsOnOneThread) {
  Builder b("increment");
  build_increment(b);
  const Kernel kernel = compile(b, {1});
  const Tensor x = counting({200000});
  const Numbers expected = numbers(kernel(x)[0]);
  ASSERT_EQ(expected.back(), 200000);
  EXPECT_TRUE(Child([&] {
                return numbers(kernel(x)[0]) == expected && available_threads() == 1;
              }).succeeded());
}

TEST_P(Threads, TheFaultOfTheLowestBlockIsReported) {
  Builder b("overrun");
  const Buffer y = b.tensor("y", {49000}, float32);
  b.launch(100000, [&](const Expr& block) { b.store(y(block), 1); });
  const Kernel kernel = compile(b, {0});
  EXPECT_TRUE(throws<KernelError>([&] { kernel(); }, {"index 49000 "}));
}

}  // namespace
}  // namespace tilewright::test
