// Ranks GEMM kernels for an Ascend chip by the cycle model.

#include <algorithm>
#include <chrono>
#include <cmath>

#include "check/cycle_model.h"
#include "ir/text.h"
#include "library/gemm/stand_ins.h"
#include "runtime/parallel.h"
#include "tilewright/gemm_tools.h"
#include "tilewright/profile.h"

namespace tilewright::tune {
namespace {

/// The model walks every step of every block, so this bounds the time for one kernel.
constexpr double kMostSteps = 4e6;

double steps_of(const gemm::Problem& problem, const gemm::Schedule& schedule) {
  const auto pieces = [](double size, double tile) { return std::ceil(size / tile); };
  const auto& [operation, size, count] = problem;
  const double rows = operation.form == gemm::Form::grouped_rows
                          ? pieces(size.m, schedule.outer.m) + count
                          : pieces(size.m, schedule.outer.m) * count;
  return rows * pieces(size.n, schedule.outer.n) * pieces(size.k, schedule.inner.k);
}

/// The suitable ones come first, the most promising by a quick estimate at the front.
std::vector<GemmTrial> candidates(const GemmJob& job, const Architecture& chip) {
  std::vector<std::pair<double, GemmTrial>> scored;
  for (const gemm::Schedule& schedule : job.schedules) {
    GemmTrial trial{schedule, gemm::name({job.problem.operation, schedule})};
    if (!suits(schedule, job.problem)) trial.outcome.reason = "its workspace would be too large";
    if (steps_of(job.problem, schedule) > kMostSteps)
      trial.outcome.reason = "it has too many steps";
    const bool suitable = trial.outcome.reason.empty();
    scored.emplace_back(suitable ? estimate_seconds(job.problem, schedule, chip) : INFINITY,
                        std::move(trial));
  }
  std::ranges::stable_sort(scored, {}, [](const auto& entry) { return entry.first; });
  std::vector<GemmTrial> trials;
  trials.reserve(scored.size());
  for (auto& entry : scored) trials.push_back(std::move(entry.second));
  return trials;
}

void estimate(GemmTrial& trial, const gemm::Operation& operation, const gemm::StandIns& operands,
              const Architecture& chip) {
  const Profile result = profile(compile(gemm::program({operation, trial.schedule}, chip)),
                                 operands.arguments(trial.schedule), chip);
  if (!result.fits) {
    trial.outcome = {.status = Status::failed, .reason = "its tiles do not fit"};
    return;
  }
  trial.outcome.status = Status::timed;
  trial.outcome.timing = {.median_ms = result.microseconds / 1e3, .samples = 1};
  trial.busiest_pipe = result.pipes.front().name;
}

}  // namespace

GemmReport rank_kernels(const GemmJob& job, const Architecture& chip, double budget_s,
                        const std::function<void(const Progress&)>& progress) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  GemmReport report{.problem = job.problem, .trials = candidates(job, chip), .estimated = true};
  const auto suitable = static_cast<int>(std::ranges::count_if(
      report.trials, [](const GemmTrial& trial) { return trial.outcome.reason.empty(); }));
  if (suitable == 0) {
    throw ValueError(cat(report.title(), " is too large for the cycle model, which walks at most ",
                         static_cast<std::int64_t>(kMostSteps), " steps of a kernel"));
  }

  const gemm::StandIns operands(job.problem);
  const int threads = available_threads();
  for (int done = 0; done < suitable;) {
    const int count = std::min(threads, suitable - done);
    parallel_for(count, threads, [&](std::int64_t first, std::int64_t last) {
      for (std::int64_t i = done + first; i < done + last; ++i) {
        estimate(report.trials[i], job.problem.operation, operands, chip);
      }
    });
    done += count;
    if (progress) progress({.prepared = done, .finished = done, .total = suitable});
    if (std::chrono::duration<double>(Clock::now() - start).count() > budget_s) break;
  }

  for (const GemmTrial& trial : report.trials) {
    if (trial.outcome.status != Status::timed) continue;
    if (!report.winner ||
        trial.outcome.timing.median_ms < report.winner->outcome.timing.median_ms) {
      report.winner = trial;
    }
  }
  const auto& [operation, size, count] = job.problem;
  const double products = operation.form == gemm::Form::grouped_rows ? 1 : count;
  const double cycles =
      checker::CycleModel(chip, 1).multiply(size.m, size.n, size.k, operation.a.dtype);
  report.limit_ms = products * cycles / chip.matrix_cores / chip.clock_ghz / 1e6;
  return report;
}

}  // namespace tilewright::tune
