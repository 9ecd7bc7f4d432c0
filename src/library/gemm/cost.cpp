// What a schedule costs, and the choice that follows from it.

#include "library/gemm/cost.h"

#include <thread>
#include <tuple>

#include "library/gemm/kinds.h"
#include "library/gemm/operation.h"

namespace tilewright::gemm {
namespace {

constexpr std::int64_t kMostPartialSums = std::int64_t{1} << 20;
constexpr double kMostCopiedBytes = 2 << 20;
constexpr double kMostTurnedBytes = 32 << 20;
constexpr double kLaunchCycles = 5000;

/// The cycles of an accelerator, whose blocks overlap their loads with their arithmetic.
double accelerator_cycles(const Problem& problem, const Schedule& schedule,
                          const Architecture& chip) {
  const Work work(problem, schedule);
  const auto [rows, columns, depth] = schedule.outer;
  const double bytes = size_of(problem.operation.a.dtype);
  const double multiply =
      static_cast<double>(rows * columns * depth) * bytes / 2 / chip.multiply_adds_per_cycle;
  const double load =
      static_cast<double>((rows + columns) * depth) * bytes / chip.load_bytes_per_cycle;
  const double step = std::max(multiply, load) + chip.step_cycles / (schedule.stages - 1);
  const double blocks = work.count * divide_up(work.m, rows) * divide_up(work.n, columns);
  const double block = divide_up(work.k, depth) * step + std::min(multiply, load);

  const double copied =
      work.k * bytes *
      (repacks_a(schedule.strategy) * work.m + repacks_b(schedule.strategy) * work.n);
  const double partial = schedule.splits > 1 ? work.m * work.n * 4 : 0;
  const double extra = 2 * work.count * (copied + partial) / chip.memory_gb_per_s * chip.clock_ghz;
  return divide_up(blocks, chip.matrix_cores) * block + (extra > 0 ? extra + kLaunchCycles : 0);
}

/// Where a CPU takes dot products along k, the shorter edge of a tile decides how they are summed.
/// Schedules that agree on this cut the output into tiles whose shorter edges agree.
std::int64_t shorter_edges(const Schedule& schedule, const Problem& problem) {
  if (schedule.outer.n < kColumnUnit) return schedule.outer.m;
  if (!has_few_rows(schedule.strategy) || problem.operation.b.order != Order::column) return 0;
  const auto [m, n, k] = problem.size;
  const std::int64_t last_width = (n - 1) % even_tile(n, schedule.outer.n, kColumnUnit) + 1;
  return std::min({last_width, m, schedule.outer.m});
}

/// Schedules that agree on this give the same bits.
auto order_of_sums(const Schedule& schedule, const Problem& problem) {
  return std::tuple(schedule.strategy, schedule.outer.k, schedule.inner.k, schedule.splits,
                    schedule.outer.n < kColumnUnit, shorter_edges(schedule, problem));
}

/// A CPU cannot multiply an A that lies by columns without turning it. Turning all of it once is
/// like packing, as long as it stays in the cache.
bool copies_much(const Schedule& schedule, const Problem& problem, const Architecture& target) {
  const Work work(problem, schedule);
  const double line = work.count * work.k * size_of(problem.operation.a.dtype);
  const bool turns =
      target.kind == Architecture::Kind::cpu && problem.operation.a.order == Order::column;
  const double most_a =
      turns ? std::min(target.shared_cache / 2.0, kMostTurnedBytes) : kMostCopiedBytes;
  return (repacks_a(schedule.strategy) && line * work.m > most_a) ||
         (repacks_b(schedule.strategy) && line * work.n > kMostCopiedBytes);
}

Schedule cheapest(const std::vector<Schedule>& all, const Problem& problem,
                  const Architecture& target) {
  std::vector<double> seconds;
  seconds.reserve(all.size());
  for (const Schedule& schedule : all)
    seconds.push_back(estimate_seconds(problem, schedule, target));
  return all[std::ranges::min_element(seconds) - seconds.begin()];
}

}  // namespace

Work::Work(const Problem& problem, const Schedule& schedule)
    : count(std::max<double>(problem.count, 1)),
      m(std::max<double>(problem.size.m, 1)),
      n(std::max<double>(problem.size.n, 1)),
      k(divide_up(std::max<double>(problem.size.k, 1), schedule.splits)) {
  if (problem.operation.form == Form::grouped_rows) m = divide_up(m, count);
  count *= schedule.splits;
}

bool suits(const Schedule& schedule, const Problem& problem) {
  const double sums = static_cast<double>(problem.size.m) * static_cast<double>(problem.size.n) *
                      static_cast<double>(problem.count) * schedule.splits;
  return schedule.splits == 1 || sums <= kMostPartialSums;
}

double estimate_seconds(const Problem& problem, const Schedule& schedule,
                        const Architecture& target) {
  const auto cycles = target.kind == Architecture::Kind::cpu ? cpu_cycles : accelerator_cycles;
  return cycles(problem, schedule, target) / (target.clock_ghz * 1e9);
}

Schedule choose(const Problem& problem, const Architecture& target) {
  std::vector<Schedule> all = schedules(problem.operation, target);
  std::erase_if(all, [&](const Schedule& schedule) {
    return !suits(schedule, problem) || copies_much(schedule, problem, target);
  });
  if (target.kind != Architecture::Kind::cpu) return cheapest(all, problem, target);

  // The order of the sums is settled for the whole machine, however many threads are in use.
  static const int kCores = static_cast<int>(std::max(1U, std::thread::hardware_concurrency()));
  Architecture machine = target;
  machine.matrix_cores = kCores;
  const auto order = order_of_sums(cheapest(all, problem, machine), problem);
  std::erase_if(
      all, [&](const Schedule& schedule) { return order_of_sums(schedule, problem) != order; });
  return cheapest(all, problem, target);
}

}  // namespace tilewright::gemm
