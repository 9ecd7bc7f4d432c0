#include "tune/gemm/library_plan.h"

#include <algorithm>

#include "ir/text.h"
#include "standalone/tilewright_gemm.h"
#include "tune/gemm/filter.h"

namespace tilewright::tune {
namespace {

constexpr std::size_t kMostKernels = 10'000;
constexpr std::int64_t kTypicalGroups = 8;

bool holds(const std::vector<gemm::Schedule>& schedules, const gemm::Schedule& schedule) {
  return std::ranges::find(schedules, schedule) != schedules.end();
}

void add_once(std::vector<gemm::Schedule>& schedules, const gemm::Schedule& schedule) {
  if (!holds(schedules, schedule)) schedules.push_back(schedule);
}

/// The cost model's choice for a class of sizes: among those of the family, unless it is `open`.
gemm::Schedule choose_for(const KernelFamily& family, gemm::Extents size, bool open,
                          const Architecture& cpu) {
  using namespace tilewright_gemm::detail;
  const bool grouped = family.operation.form == gemm::Form::grouped_rows;
  const std::int64_t count = grouped ? kTypicalGroups : 1;
  const gemm::Problem problem{family.operation, {size.m * count, size.n, size.k}, count};
  // The last classes have no upper end.
  gemm::Problem largest = problem;
  if (size.m == kRows.back() || size.n == kColumns.back()) largest.size.n = INT32_MAX;

  const gemm::Schedule usual = gemm::choose(problem, cpu);
  if (suits(usual, largest) && (open || holds(family.schedules, usual))) return usual;
  return std::ranges::min(open ? gemm::schedules(family.operation, cpu) : family.schedules, {},
                          [&](const gemm::Schedule& schedule) {
                            return std::pair(!suits(schedule, largest),
                                             estimate_seconds(problem, schedule, cpu));
                          });
}

void fill_classes(PlannedFamily& family, bool open, const Architecture& cpu) {
  using namespace tilewright_gemm::detail;
  for (const std::int64_t m : kRows) {
    for (const std::int64_t n : kColumns) {
      for (const std::int64_t k : kDepths) {
        add_once(family.schedules,
                 family.by_class.emplace_back(choose_for(family, {m, n, k}, open, cpu)));
      }
    }
  }
}

}  // namespace

LibraryPlan plan_library(const KernelFilter& filter, bool all) {
  const Architecture cpu = gemm::this_cpu();
  const Matcher matcher(filter);
  const bool open = !all && (filter.kernels + filter.a + filter.b + filter.c).empty();
  LibraryPlan plan;
  std::vector<PlannedFamily>& families = plan.families;
  if (!open) {
    std::size_t count = 0;
    for (const KernelFamily& family : (all ? matching_kernels : usual_kernels)(filter, cpu)) {
      families.push_back({family});
      count += family.schedules.size();
    }
    if (count > kMostKernels) {
      throw ValueError(cat(count, " kernels match, and a library may have ", kMostKernels,
                           "; narrow --kernels, --A or --B"));
    }
  }

  for (const gemm::Selection& winner : gemm::stored_winners()) {
    const gemm::Operation& operation = winner.problem.operation;
    auto family = std::ranges::find(families, operation, &KernelFamily::operation);
    if (!matcher.matches(operation, gemm::name({operation, winner.schedule}))) {
      plan.winners_left_out += family != families.end() ? 1 : 0;
      continue;
    }
    if (family == families.end()) family = families.insert(family, {{operation}});
    add_once(family->schedules, winner.schedule);
    family->winners.push_back(winner);
  }
  if (families.empty()) {
    throw ValueError(cat("no winners are stored for this machine (", this_machine(),
                         "); run `tilewright tune` first, or name kernels with --kernels"));
  }
  for (PlannedFamily& family : families) fill_classes(family, open, cpu);
  return plan;
}

}  // namespace tilewright::tune
