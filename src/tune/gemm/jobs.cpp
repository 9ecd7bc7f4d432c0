// From flags, or from the calls of a program, to what the tuner works through.

#include <algorithm>
#include <set>

#include "ir/text.h"
#include "library/gemm/problem_text.h"
#include "library/gemm/selection.h"
#include "tune/gemm/filter.h"

namespace tilewright::tune {
namespace {

constexpr std::int64_t kLargestSize = UINT32_MAX;
constexpr std::int64_t kMostGroups = 65535;

void check_range(const char* flag, std::int64_t value, std::int64_t most) {
  if (value >= 1 && value <= most) return;
  throw ValueError(cat(flag, " must be from 1 to ", most, ", not ", value));
}

/// tilewright::ops takes a B of one column as column-major, so its winner must be for that.
KernelFilter for_one_column(KernelFilter filter) {
  const std::size_t colon = std::min(filter.b.find(':'), filter.b.size());
  const std::string layout = filter.b.substr(colon);
  const bool pinned = filter.kernels.find("Major") != std::string::npos;
  if (!pinned && (layout.size() <= 1 || layout == ":row")) {
    filter.b = filter.b.substr(0, colon) + ":column";
  }
  return filter;
}

}  // namespace

std::vector<GemmJob> jobs_for_sizes(const KernelFilter& filter, const Architecture& target,
                                    std::span<const gemm::Extents> sizes, std::int64_t groups,
                                    int device) {
  check_range("--group_count", groups, kMostGroups);
  const std::vector<KernelFamily> usual = usual_kernels(filter, target);
  std::vector<GemmJob> jobs;
  for (const gemm::Extents& size : sizes) {
    check_range("--m", size.m, kLargestSize);
    check_range("--n", size.n, kLargestSize);
    check_range("--k", size.k, kLargestSize);
    const bool one_column = size.n == 1 && target.kind != Architecture::Kind::ascend;
    for (const auto& [operation, schedules] :
         one_column ? usual_kernels(for_one_column(filter), target) : usual) {
      jobs.push_back({{operation, size, operation.form == gemm::Form::batched ? 1 : groups},
                      schedules,
                      device});
    }
  }
  return jobs;
}

std::vector<GemmJob> jobs_for_calls(const KernelFilter& filter, int device) {
  const Matcher matcher(filter);
  const Architecture target = gemm::architecture_of(device);
  std::vector<GemmJob> jobs;
  std::set<std::string> seen;
  for (const gemm::Selection& call : gemm::remembered_selections(device)) {
    const gemm::Operation& operation = call.problem.operation;
    if (call.problem.size.k == 0 || !seen.insert(to_string(call.problem)).second) continue;
    GemmJob job{call.problem, gemm::schedules(operation, target), device};
    std::erase_if(job.schedules, [&](const gemm::Schedule& schedule) {
      return !matcher.matches(operation, gemm::name({operation, schedule}));
    });
    if (!job.schedules.empty()) jobs.push_back(std::move(job));
  }
  return jobs;
}

}  // namespace tilewright::tune
