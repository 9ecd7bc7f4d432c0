// What a schedule costs, and the choice that follows from it.

#include <algorithm>
#include <cmath>

#include "library/gemm/kinds.h"
#include "library/gemm/operation.h"

namespace tilewright::gemm {
namespace {

constexpr std::int64_t kMostPartialSums = std::int64_t{1} << 20;

double divide_up(double a, double b) { return std::ceil(a / b); }

}  // namespace

bool suits(const Schedule& schedule, const Problem& problem) {
  const double sums = static_cast<double>(problem.size.m) * static_cast<double>(problem.size.n) *
                      static_cast<double>(problem.count) * schedule.splits;
  return schedule.splits == 1 || sums <= kMostPartialSums;
}

double estimate_seconds(const Problem& problem, const Schedule& schedule,
                        const Architecture& target) {
  const bool grouped = problem.operation.form == Form::grouped_rows;
  const double count = std::max<double>(problem.count, 1);
  const double m = std::max(problem.size.m / (grouped ? count : 1), 1.0);
  const double n = std::max<double>(problem.size.n, 1);
  const double k = std::max<double>(problem.size.k, 1) / schedule.splits;
  const double rows = std::min<double>(m, schedule.outer.m);
  const double columns = std::min<double>(n, schedule.outer.n);
  const double blocks = divide_up(m, rows) * divide_up(n, columns) * count * schedule.splits;
  const double bytes = size_of(problem.operation.a.dtype);
  const double block = rows * columns * k / target.multiply_adds_per_cycle +
                       (rows + columns) * k * bytes / target.load_bytes_per_cycle +
                       divide_up(k, schedule.outer.k) * target.step_cycles;
  return divide_up(blocks, target.matrix_cores) * block / (target.clock_ghz * 1e9);
}

Schedule choose(const Problem& problem, const Architecture& target) {
  const double groups = problem.operation.form == Form::grouped_rows ? problem.count : 1;
  const Strategy strategy = problem.size.m <= 64 * groups ? Strategy::small_m : Strategy::basic;
  std::vector<Schedule> all = schedules_of(strategy, problem.operation, target);
  return *std::ranges::min_element(all, {}, [&](const Schedule& schedule) {
    return estimate_seconds(problem, schedule, target);
  });
}

}  // namespace tilewright::gemm
