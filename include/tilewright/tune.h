#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <limits>
#include <stdexcept>
#include <string>
#include <vector>

namespace tilewright::tune {

inline constexpr double kUnlimited = std::numeric_limits<double>::infinity();

/// No candidate can be trusted. The message gives the reasons.
class TuningError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A candidate together with its inputs.
struct Trial {
  /// One call, which is timed.
  std::function<void()> run;
  /// Optional: puts back what a call overwrites. It precedes each call and is not timed.
  std::function<void()> reset = {};
  /// Optional: takes the place of `run` where a device keeps the time. Returns milliseconds a call.
  std::function<double()> time = {};
};

/// A std::exception from any of its functions skips the candidate, with `what()` as the reason.
struct Candidate {
  std::string name;
  /// Builds it. Runs on any thread, beside the `prepare` of others and nothing else.
  std::function<void()> prepare;
  /// Checks its results, and returns what is to be timed. Runs alone, on the caller's thread.
  std::function<Trial()> verify;
};

struct Timing {
  double median_ms = 0;
  /// The interquartile range as a share of the median.
  double spread = 0;
  int samples = 0;
};

/// `outrun` is correct, but so much slower than another that its timing was cut short.
enum class Status : std::uint8_t { untried, failed, verified, outrun, timed };

struct Outcome {
  Status status = Status::untried;
  /// Why it failed.
  std::string reason;
  Timing timing;
};

struct Progress {
  int prepared = 0;
  int finished = 0;
  int total = 0;
  /// The time of the fastest so far.
  double best_ms = kUnlimited;
};

struct SearchOptions {
  /// The most time to spend on warming a candidate up, and roughly on timing it.
  double warmup_ms = 25;
  double measure_ms = 100;
  /// A candidate fails if one call takes longer. The call is not cut short.
  double timeout_s = kUnlimited;
  /// After this long, and once a candidate has survived, no other is started.
  double budget_s = kUnlimited;
  /// The first so many are tried whatever the budget.
  int fewest = 1;
  /// Whether the first is timed again beside the leaders, however slow it seemed.
  bool first_defends = false;
  /// For `prepare`; zero means as many as kernels run on.
  int threads = 0;
  /// Called on the caller's thread: after each step, between timed calls, and 20 times a second
  /// while candidates are prepared. What it throws ends the search, so it can answer Ctrl-C.
  std::function<void(const Progress&)> progress = {};
  /// Called on the caller's thread as each candidate is done with. Leaders are timed again later.
  std::function<void(int candidate, const Outcome&)> finished = {};
  /// In milliseconds from any origin.
  std::function<double()> clock = [] {
    const auto now = std::chrono::steady_clock::now().time_since_epoch();
    return std::chrono::duration<double, std::milli>(now).count();
  };
};

struct SearchResult {
  int winner = 0;
  /// In the order of the candidates.
  std::vector<Outcome> outcomes;
};

/// Finds the fastest correct candidate. They are tried in order, so put the likely ones first.
/// Close leaders are timed again in alternation. Throws TuningError if none survives.
SearchResult search(const std::vector<Candidate>& candidates, const SearchOptions& options = {});

/// Prepares and verifies as `search` does, but times nothing.
std::vector<Outcome> screen(const std::vector<Candidate>& candidates,
                            const SearchOptions& options = {});

/// Times a trial as `search` times a candidate.
Timing measure(const Trial& trial, const SearchOptions& options = {});

}  // namespace tilewright::tune
