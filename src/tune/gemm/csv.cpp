#include <algorithm>
#include <iomanip>

#include "ir/text.h"
#include "library/gemm/operation.h"
#include "library/gemm/problem_text.h"
#include "tilewright/gemm_tools.h"

namespace tilewright::tune {
namespace {

bool has_gelu(const GemmReport& report) {
  return report.problem.operation.activation == gemm::Activation::gelu_tanh;
}

bool has_groups(const GemmReport& report) {
  return report.problem.operation.form != gemm::Form::batched;
}

const char* status_of(const Outcome& outcome, bool estimated) {
  if (outcome.status == Status::failed) return "failed";
  if (outcome.status != Status::untried) return estimated ? "estimated" : "verified";
  return outcome.reason.empty() ? "untried" : "unsuited";
}

}  // namespace

std::string to_csv(std::span<const GemmReport> reports, std::string_view device) {
  const bool any_gelu = std::ranges::any_of(reports, has_gelu);
  const bool any_groups = std::ranges::any_of(reports, has_groups);
  // CATLASS's columns come first, in its order.
  std::string text = cat("case_id,task_duration(us),device_id,operation,description,m,n,k,A,B,C",
                         any_gelu ? ",element_size" : "", any_groups ? ",group_count" : "",
                         ",spread,gflops,share_of_limit,status\n");
  int case_id = 0;
  for (const GemmReport& report : reports) {
    const auto& [operation, size, count] = report.problem;
    std::string problem = cat(size.m, ',', size.n, ',', size.k, ',', to_string(operation.a), ',',
                              to_string(operation.b), ',', to_string(gemm::Matrix{operation.out}));
    if (any_gelu) problem += has_gelu(report) ? cat(',', size_of(gemm::sum_type(operation))) : ",";
    if (any_groups) problem += has_groups(report) ? cat(',', count) : ",";
    for (const GemmTrial& trial : report.trials) {
      const Timing& timing = trial.outcome.timing;
      text +=
          cat(std::fixed, std::setprecision(3), ++case_id, ',', timing.median_ms * 1e3, ',', device,
              ",Gemm,", trial.name, ',', problem, ',', timing.spread, ',', report.gflops(trial),
              ',', timing.samples > 0 ? report.limit_ms / timing.median_ms : 0, ',',
              status_of(trial.outcome, report.estimated), '\n');
    }
  }
  return text;
}

}  // namespace tilewright::tune
