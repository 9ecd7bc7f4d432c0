#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "ir/text.h"
#include "library/gemm/problem_text.h"
#include "tilewright/gemm_tools.h"
#include "tune/gemm/journal.h"
#include "tune/gemm/limits.h"
#include "tune/gemm/workload.h"

namespace tilewright::tune {
namespace {

/// The fastest of an interrupted run are timed again, as the machine may have been busier then.
constexpr std::size_t kRetimed = 3;
constexpr double kSteadySpread = 0.25;

double now_s() { return SearchOptions().clock() / 1e3; }

double operations_of(const gemm::Problem& problem) {
  const double layers = problem.operation.form == gemm::Form::grouped_rows ? 1 : problem.count;
  return 2 * layers * problem.size.m * problem.size.n * problem.size.k;
}

void check_memory(const gemm::Problem& problem) {
  constexpr double kGiB = 1 << 30;
  const double allowed = 0.5 * sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  const double needed = GemmWorkload::memory_bytes(problem);
  if (needed <= allowed) return;
  throw ValueError(cat("tuning ", to_string(problem), " takes ", std::ceil(needed / kGiB),
                       " GiB, and the limit is half of the machine's memory, ",
                       std::floor(allowed / kGiB), " GiB"));
}

/// From a GPU's nominal rates. Tensor cores do not multiply float32, which is 16 times slower.
double nominal_ms(const Architecture& gpu, DType dtype, double operations, double bytes) {
  const double speed = dtype == DType::float32 ? 1.0 / 16 : 2.0 / size_of(dtype);
  const double per_ns = 2 * gpu.multiply_adds_per_cycle * speed * gpu.matrix_cores * gpu.clock_ghz;
  return std::max(operations / per_ns, bytes / gpu.memory_gb_per_s) / 1e6;
}

/// The search for one job's winner.
class Race {
 public:
  explicit Race(const GemmJob& job)
      : device_(job.device), report_{job.problem}, journal_(job.problem, device_) {
    const gemm::Problem& problem = job.problem;
    const gemm::Schedule incumbent = gemm::select(problem, device_).schedule;
    std::vector<std::pair<double, gemm::Schedule>> ranked;
    for (const gemm::Schedule& schedule : job.schedules) {
      ranked.emplace_back(schedule == incumbent ? 0 : estimate_seconds(problem, schedule, target_),
                          schedule);
    }
    std::ranges::stable_sort(ranked, {}, [](const auto& pair) { return pair.first; });
    for (const auto& [seconds, schedule] : ranked) report_.trials.push_back(trial_of(schedule));
    report_.incumbent = trial_of(incumbent);
    choose_runners();
  }

  GemmReport run(double deadline_s, CpuLimits& limits,
                 const std::function<void(const Progress&)>& progress) {
    if (runners_.empty()) {
      report_.trouble = "none of these kernels suits the size";
      return report_;
    }
    GemmWorkload workload(
        report_.problem, [&] { progress({.total = 1}); }, device_);
    try {
      const DType dtype = report_.problem.operation.a.dtype;
      const double operations = operations_of(report_.problem);
      report_.limit_ms = device_ == gemm::kCpu
                             ? limits.milliseconds(dtype, operations, workload.traffic_bytes())
                             : nominal_ms(target_, dtype, operations, workload.traffic_bytes());
    } catch (const CompileError&) {
      progress({.total = 1});  // Ctrl-C stops the compiler too
      throw;
    }
    const SearchOptions options{
        .warmup_ms = 5,
        .measure_ms = 60,
        .budget_s = deadline_s - now_s(),
        .fewest = fewest_,
        .first_defends = true,
        .progress = progress,
        .finished = [&](int i, const Outcome& outcome) { note(i, outcome); }};
    try {
      const SearchResult result = search(candidates(workload), options);
      for (std::size_t i = 0; i < runners_.size(); ++i) {
        if (result.outcomes[i].status != Status::untried) runners_[i]->outcome = result.outcomes[i];
      }
      settle(*runners_[result.winner]);
    } catch (const TuningError& error) {
      report_.trouble = error.what();
    }
    if (report_.trials[0].schedule == report_.incumbent->schedule) {
      report_.incumbent = report_.trials[0];
    }
    return report_;
  }

 private:
  [[nodiscard]] GemmTrial trial_of(const gemm::Schedule& schedule) const {
    return {schedule, gemm::name({report_.problem.operation, schedule})};
  }

  /// The incumbent and the leaders of an earlier run come first, and then all that it did not time.
  void choose_runners() {
    const std::map<std::string, Timing> earlier = journal_.read();
    std::vector<GemmTrial*> resumed;
    std::vector<GemmTrial*> fresh;
    for (GemmTrial& trial : report_.trials) {
      if (!suits(trial.schedule, gemm::representative(report_.problem))) {
        trial.outcome.reason = "its partial sums would take too much memory at this size";
      } else if (trial.schedule == report_.incumbent->schedule) {
        runners_.push_back(&trial);
      } else if (const auto found = earlier.find(trial.name); found != earlier.end()) {
        trial.outcome = {Status::timed, "", found->second};
        trial.resumed = true;
        resumed.push_back(&trial);
      } else {
        fresh.push_back(&trial);
      }
    }
    const bool listed = !runners_.empty();
    if (!listed && resumed.empty() && fresh.empty()) return;
    if (!listed) runners_.push_back(&*report_.incumbent);
    std::ranges::sort(resumed, {}, [](const GemmTrial* t) { return t->outcome.timing.median_ms; });
    resumed.resize(std::min(resumed.size(), kRetimed));
    runners_.insert(runners_.end(), resumed.begin(), resumed.end());
    fewest_ = std::max(static_cast<int>(runners_.size()), listed ? 1 : 2);
    runners_.insert(runners_.end(), fresh.begin(), fresh.end());
  }

  [[nodiscard]] std::vector<Candidate> candidates(GemmWorkload& workload) const {
    std::vector<Candidate> all;
    for (const GemmTrial* runner : runners_) {
      const gemm::Entry entry{report_.problem.operation, runner->schedule};
      all.push_back({runner->name,
                     [this, entry] {
                       // Code for a device depends on the alignment of the operands, so their first
                       // call builds it.
                       if (device_ == gemm::kCpu) gemm::kernel(entry, target_).prepare();
                     },
                     [this, entry, &workload] {
                       return workload.verify({entry, &gemm::kernel(entry, target_)});
                     }});
    }
    return all;
  }

  /// On a busy machine the lowest median is luck, unless the lead is wider than the spread.
  void settle(const GemmTrial& fastest) {
    const Timing& best = fastest.outcome.timing;
    const Timing& before = runners_[0]->outcome.timing;
    report_.noisy = best.spread > kSteadySpread;
    const bool unclear = report_.noisy && before.samples > 0 &&
                         best.median_ms * (1 + best.spread) > before.median_ms;
    report_.winner = unclear ? *runners_[0] : fastest;
  }

  void note(int runner, const Outcome& outcome) {
    runners_[runner]->outcome = outcome;
    if (outcome.timing.samples > 0) journal_.add(runners_[runner]->name, outcome.timing);
  }

  int device_;
  Architecture target_ = gemm::architecture_of(device_);
  GemmReport report_;
  Journal journal_;
  /// The trials in the report that this run makes, and how many of them whatever the budget.
  std::vector<GemmTrial*> runners_;
  int fewest_ = 1;
};

}  // namespace

std::string GemmReport::title() const { return to_string(problem); }

double GemmReport::gflops(const GemmTrial& trial) const {
  const double ms = trial.outcome.timing.median_ms;
  return ms > 0 ? operations_of(problem) / ms / 1e6 : 0;
}

struct GemmTuner::State {
  std::vector<GemmJob> jobs;
  double deadline_s;
  WinnerStore store;
  CpuLimits limits;
  std::size_t next = 0;
};

GemmTuner::GemmTuner(std::vector<GemmJob> jobs, double budget_s, WinnerStore::Notify notify)
    : state_(new State{std::move(jobs), now_s() + budget_s,
                       WinnerStore(WinnerStore::default_path(), std::move(notify))}) {
  for (const GemmJob& job : state_->jobs) check_memory(job.problem);
}

GemmTuner::~GemmTuner() = default;

std::optional<GemmReport> GemmTuner::tune_next(
    const std::function<void(const Progress&)>& progress) {
  auto& [jobs, deadline_s, store, limits, next] = *state_;
  const double start_s = now_s();
  if (next == jobs.size() || (next > 0 && start_s > deadline_s)) {
    for (std::size_t i = 0; i < next; ++i) Journal(jobs[i].problem, jobs[i].device).remove();
    return std::nullopt;
  }
  const double share_s = (deadline_s - start_s) / static_cast<double>(jobs.size() - next);
  const std::function<void(const Progress&)> quiet = [](const Progress&) {};
  GemmReport report = Race(jobs[next]).run(start_s + share_s, limits, progress ? progress : quiet);
  ++next;
  if (const std::optional<GemmTrial>& winner = report.winner) {
    store.save({gemm::winner_key(report.problem, jobs[next - 1].device),
                gemm::winner_name(report.problem, winner->schedule), winner->outcome.timing});
    gemm::forget_selections();
    const gemm::Selection now = gemm::select(report.problem);
    if (!now.tuned || now.schedule != winner->schedule)
      report.trouble = "the winner could not be stored";
  }
  return report;
}

}  // namespace tilewright::tune
