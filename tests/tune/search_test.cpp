#include <atomic>
#include <map>
#include <thread>

#include "support/testing.h"

namespace tilewright::test {
namespace {

using namespace tune;

/// Candidates that take no real time: each call moves a clock of their own.
class Search : public testing::Test {
 protected:
  Search() {
    options.clock = [this] { return now; };
  }

  Candidate taking(const std::string& name, const std::function<double()>& milliseconds) {
    return {name, {}, [=, this] {
              return Trial{[=, this] {
                ++calls[name];
                now += milliseconds();
              }};
            }};
  }
  Candidate taking(const std::string& name, double milliseconds) {
    return taking(name, [=] { return milliseconds; });
  }

  double now = 0;
  std::map<std::string, int> calls;
  SearchOptions options;
};

[[noreturn]] Trial wrong() { throw std::runtime_error("wrong tail"); }

TEST_F(Search, ReportsTheFastestWithItsMedianAndSpread) {
  int turn = 0;
  const auto uneven = [&] {
    return std::array{1.5, 2.0, 2.0, 2.5, 2.5, 1.5, 2.0, 9.0}[turn++ % 8];
  };
  const SearchResult result = search({taking("slow", 5), taking("fast", uneven)}, options);
  EXPECT_EQ(result.winner, 1);
  EXPECT_EQ(result.outcomes[0].timing.median_ms, 5);
  EXPECT_EQ(result.outcomes[0].timing.spread, 0);
  EXPECT_EQ(result.outcomes[1].timing.median_ms, 2);
  EXPECT_GE(result.outcomes[1].timing.spread, 0.25);
  EXPECT_LE(result.outcomes[1].timing.spread, 0.5);
}

TEST_F(Search, ADefenderThatWasTimedInABusyMomentStillWins) {
  options.first_defends = true;
  const auto busy_at_first = [&] { return calls.contains("rival") ? 1.0 : 9.0; };
  EXPECT_EQ(search({taking("defender", busy_at_first), taking("rival", 2)}, options).winner, 0);
}

TEST_F(Search, TheFewestAreTriedWhateverTheBudget) {
  options.budget_s = 0;
  options.fewest = 2;
  std::vector<int> finished;
  options.finished = [&](int candidate, const Outcome&) { finished.push_back(candidate); };
  EXPECT_EQ(search({taking("a", 3), taking("b", 2), taking("c", 1)}, options).winner, 1);
  EXPECT_EQ(finished, (std::vector{0, 1}));
}

TEST_F(Search, SkipsAFailureAtAnyStageWithItsReason) {
  Candidate unbuilt = taking("unbuilt", 1);
  unbuilt.prepare = [] { throw CompileError("too large"); };
  const auto fault = []() -> double { throw KernelError("out of range"); };
  options.timeout_s = 1;
  const SearchResult result = search({unbuilt,
                                      {"wrong", {}, wrong},
                                      taking("faulty", fault),
                                      taking("endless", 2000),
                                      taking("good", 9)},
                                     options);
  EXPECT_EQ(result.winner, 4);
  const std::vector<std::string> reasons{"too large", "wrong tail", "out of range", "timeout"};
  for (std::size_t i = 0; i < reasons.size(); ++i) {
    EXPECT_EQ(result.outcomes[i].status, Status::failed);
    EXPECT_TRUE(holds_all(result.outcomes[i].reason, {reasons[i]}));
  }
  EXPECT_EQ(calls["unbuilt"], 0);
}

TEST_F(Search, ListsTheReasonsIfNoneSurvives) {
  EXPECT_TRUE(throws<TuningError>(
      [&] {
        search({{"a", {}, wrong}, {"b", {}, wrong}});
      },
      {"a: wrong tail", "b: the same"}));
  EXPECT_THROW(search({}), ValueError);
}

TEST_F(Search, StopsTimingAClearLoserEarly) {
  options.warmup_ms = 0;
  const SearchResult result =
      search({taking("best", 1), taking("slow", 2), taking("awful", 400)}, options);
  EXPECT_EQ(result.outcomes[0].status, Status::timed);
  EXPECT_EQ(result.outcomes[1].status, Status::outrun);
  EXPECT_EQ(calls, (std::map<std::string, int>{{"best", 100}, {"slow", 3}, {"awful", 1}}));
}

TEST_F(Search, IsNotFooledByAMachineThatSpeedsUp) {
  const auto drifting = [&](double time) {
    return [&, time] { return now < 115 ? 1.15 * time : time; };
  };
  EXPECT_EQ(search({taking("best", drifting(1)), taking("next", drifting(1.05))}, options).winner,
            0);
}

TEST_F(Search, ResetsBeforeEachCallWithoutTimingIt) {
  bool fresh = false;
  const Trial trial{[&] {
                      EXPECT_TRUE(std::exchange(fresh, false));
                      now += 1;
                    },
                    [&] {
                      fresh = true;
                      now += 7;
                    }};
  EXPECT_EQ(measure(trial, options).median_ms, 1);
}

TEST_F(Search, KeepsToItsBudgetOnceACandidateHasSurvived) {
  options.budget_s = 0;
  const auto slowly_wrong = [&] {
    now += 10;
    return wrong();
  };
  const SearchResult result =
      search({{"wrong", {}, slowly_wrong}, taking("first", 5), taking("better", 1)}, options);
  EXPECT_EQ(result.winner, 1);
  EXPECT_EQ(result.outcomes[2].status, Status::untried);
}

TEST_F(Search, PreparesInParallelButNeverDuringATrial) {
  std::atomic<int> begun = 0;
  std::atomic<int> ended = 0;
  const auto prepare = [&] {
    // Each waits for a partner, which one thread alone could not supply.
    const int pair_end = (begun++ / 2 + 1) * 2;
    for (int tries = 0; begun < pair_end && tries < 20'000; ++tries) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    EXPECT_GE(begun, pair_end);
    ++ended;
  };
  const auto alone = [&] { EXPECT_EQ(begun, ended); };
  const Candidate candidate{"any", prepare, [&] {
                              alone();
                              return Trial{alone};
                            }};
  options.threads = 2;
  options.budget_s = 1000;
  search(std::vector(10, candidate), options);
  EXPECT_EQ(ended, 10);
}

TEST_F(Search, EndsWithWhatTheProgressCallbackThrows) {
  options.progress = [&](const Progress& progress) {
    EXPECT_EQ(progress.total, 2);
    if (calls["first"] == 2) throw std::out_of_range("interrupted");
  };
  EXPECT_THROW(search({taking("first", 1), taking("second", 1)}, options), std::out_of_range);
  EXPECT_EQ(calls["first"] + calls["second"], 2);
}

TEST_F(Search, PreparesNoMoreOnceInterrupted) {
  std::atomic<int> prepared = 0;
  Candidate candidate = taking("any", 1);
  candidate.prepare = [&] {
    ++prepared;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  };
  options.progress = [](const Progress&) { throw std::out_of_range("interrupted"); };
  options.threads = 2;
  EXPECT_THROW(search(std::vector(5000, candidate), options), std::out_of_range);
  EXPECT_LT(prepared, 5000);
}

}  // namespace
}  // namespace tilewright::test
