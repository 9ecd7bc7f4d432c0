#include <algorithm>
#include <atomic>
#include <future>
#include <map>

#include "ir/text.h"
#include "runtime/parallel.h"
#include "tilewright/error.h"
#include "tilewright/tune.h"
#include "tune/sampler.h"

namespace tilewright::tune {
namespace {

constexpr std::size_t kMostFinalists = 3;
/// A machine's speed drifts by about this much between one trial and a later one.
constexpr double kDrift = 1.2;
constexpr std::chrono::milliseconds kProgressInterval{50};
constexpr std::size_t kMostReasonsShown = 20;

class Search {
 public:
  Search(const std::vector<Candidate>& candidates, const SearchOptions& options)
      : candidates_(candidates),
        options_(options),
        threads_(options.threads > 0 ? options.threads : available_threads()),
        deadline_(options.clock() + options.budget_s * 1e3),
        outcomes_(candidates.size()) {
    if (candidates.empty()) throw ValueError("there are no candidates to choose from");
  }

  void try_all(bool timed) {
    const int count = std::ssize(candidates_);
    int ready = 0;
    for (int index = 0; index < count && (index < options_.fewest || !out_of_time()); ++index) {
      if (index == ready) {
        ready = std::min(index + batch_from(index), count);
        prepare(index, ready);
      }
      if (outcomes_[index].status != Status::failed) try_one(index, timed);
      ++finished_;
      if (options_.finished) options_.finished(index, outcomes_[index]);
      report();
    }
    if (!any_survived()) give_up();
  }

  /// Alternating the calls exposes each finalist to the same drift.
  int run_final() {
    if (defender_.run && std::ranges::count(finalists_, 0, &Finalist::index) == 0) {
      finalists_.push_back({0, defender_});
    }
    if (finalists_.size() == 1) return finalists_[0].index;
    std::map<int, Sampler> samplers;
    for (const auto& [index, trial] : finalists_) samplers.try_emplace(index, trial, options_);
    const auto unfinished = [](const auto& entry) { return !entry.second.done(); };
    while (std::any_of(samplers.begin(), samplers.end(), unfinished)) {
      std::erase_if(samplers, [&](const auto& entry) {
        return !attempt(entry.first, [&] { samplers.at(entry.first).step(); });
      });
      report();
    }
    for (const auto& [index, sampler] : samplers) outcomes_[index].timing = sampler.timing();
    int winner = -1;
    for (int index = 0; index < std::ssize(outcomes_); ++index) {
      const bool eligible =
          samplers.empty() ? survived(outcomes_[index]) : samplers.contains(index);
      if (eligible && (winner < 0 || median(index) < median(winner))) winner = index;
    }
    if (winner < 0) give_up();
    return winner;
  }

  [[nodiscard]] const std::vector<Outcome>& outcomes() const { return outcomes_; }

 private:
  struct Finalist {
    int index;
    Trial trial;
  };

  static bool survived(const Outcome& outcome) { return outcome.status > Status::failed; }
  [[nodiscard]] bool any_survived() const {
    return std::any_of(outcomes_.begin(), outcomes_.end(), survived);
  }
  [[nodiscard]] bool out_of_time() const { return options_.clock() > deadline_ && any_survived(); }
  [[nodiscard]] double median(int index) const { return outcomes_[index].timing.median_ms; }
  [[nodiscard]] double best_ms() const {
    return finalists_.empty() ? kUnlimited : median(finalists_[0].index);
  }

  /// Under a budget, small batches keep the compiler from using all of it.
  [[nodiscard]] int batch_from(int index) const {
    if (options_.budget_s == kUnlimited) return static_cast<int>(candidates_.size());
    return options_.clock() > deadline_ ? std::max(options_.fewest - index, 1) : 2 * threads_;
  }

  void report() const {
    if (!options_.progress) return;
    options_.progress({prepared_, finished_, static_cast<int>(candidates_.size()), best_ms()});
  }

  template <class Action>
  bool attempt(int index, const Action& action) {
    try {
      action();
      return true;
    } catch (const std::exception& error) {
      outcomes_[index] = {Status::failed, error.what()};
      return false;
    }
  }

  void prepare(int first, int last) {
    std::atomic<int> next = first;
    const auto work = [&] {
      for (int index = next++; index < last; index = next++) {
        if (candidates_[index].prepare) attempt(index, candidates_[index].prepare);
        ++prepared_;
      }
    };
    // Their destructors wait, so no compiler outlives the search.
    std::vector<std::future<void>> workers;
    try {
      while (std::ssize(workers) < std::min(threads_, last - first)) {
        workers.push_back(std::async(std::launch::async, work));
      }
      for (std::future<void>& worker : workers) {
        while (worker.wait_for(kProgressInterval) != std::future_status::ready) report();
        worker.get();
      }
    } catch (...) {
      next = last;
      throw;
    }
    report();
  }

  void try_one(int index, bool timed) {
    Trial trial;
    if (!attempt(index, [&] { trial = candidates_[index].verify(); })) return;
    outcomes_[index].status = Status::verified;
    if (!timed) return;

    Sampler sampler(trial, options_);
    while (!sampler.done() && !sampler.outrun_by(best_ms())) {
      report();
      if (!attempt(index, [&] { sampler.step(); })) return;
    }
    outcomes_[index] = {sampler.done() ? Status::timed : Status::outrun, "", sampler.timing()};

    if (index == 0 && options_.first_defends) defender_ = trial;
    finalists_.push_back({index, std::move(trial)});
    std::stable_sort(finalists_.begin(), finalists_.end(), [&](const auto& a, const auto& b) {
      return median(a.index) < median(b.index);
    });
    while (finalists_.size() > kMostFinalists ||
           median(finalists_.back().index) > kDrift * best_ms()) {
      finalists_.pop_back();
    }
  }

  [[noreturn]] void give_up() const {
    std::string message = "every candidate failed:";
    const std::size_t shown = std::min(outcomes_.size(), kMostReasonsShown);
    for (std::size_t i = 0; i < shown; ++i) {
      const bool repeats = i > 0 && outcomes_[i].reason == outcomes_[i - 1].reason;
      message += cat("\n  ", candidates_[i].name, ": ", repeats ? "the same" : outcomes_[i].reason);
    }
    if (shown < outcomes_.size()) message += cat("\n  and ", outcomes_.size() - shown, " more");
    throw TuningError(message);
  }

  const std::vector<Candidate>& candidates_;
  const SearchOptions& options_;
  int threads_;
  double deadline_;
  std::vector<Outcome> outcomes_;
  /// The fastest first.
  std::vector<Finalist> finalists_;
  Trial defender_;
  std::atomic<int> prepared_ = 0;
  int finished_ = 0;
};

}  // namespace

SearchResult search(const std::vector<Candidate>& candidates, const SearchOptions& options) {
  Search state(candidates, options);
  state.try_all(true);
  const int winner = state.run_final();
  return {winner, state.outcomes()};
}

std::vector<Outcome> screen(const std::vector<Candidate>& candidates,
                            const SearchOptions& options) {
  Search state(candidates, options);
  state.try_all(false);
  return state.outcomes();
}

}  // namespace tilewright::tune
