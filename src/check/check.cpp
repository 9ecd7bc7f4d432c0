#include "tilewright/check.h"

#include <algorithm>

#include "check/copies.h"
#include "check/races.h"
#include "check/support.h"
#include "check/unwritten.h"
#include "ir/text.h"

namespace tilewright {
namespace checker {
namespace {

/// Following the cells of tiles this far beyond a buffer could take hours.
constexpr std::int64_t kMostOverflow = 32;

bool overflows_by_far(const Report& report) {
  return std::any_of(report.peaks.begin(), report.peaks.end(),
                     [](const auto& peak) { return peak.bytes > kMostOverflow * peak.capacity; });
}

/// Returns the line of the fault that stopped the program, if one did.
std::optional<Location> observe(Setting& setting, Findings& findings) {
  Ordering ordering(setting, findings);
  Races races(setting, ordering, findings);
  Unwritten unwritten(setting, findings);
  Copies copies(setting, findings);
  const auto stopped = [&](Kind kind, const KernelError& fault) {
    findings.add({kind, error, "fault", fault.where()}, [&] { return fault.message(); });
    return fault.where();
  };
  try {
    setting.run(std::array<Observer*, 4>{&ordering, &races, &unwritten, &copies});
  } catch (const interpreter::OutOfRange& fault) {
    return stopped(Kind::out_of_bounds, fault);
  } catch (const Deadlock& fault) {
    return stopped(Kind::deadlock, fault);
  } catch (const KernelError& fault) {
    // It is past one of the language's limits, which tiles that overflow may well explain.
    return setting.fits() ? stopped(Kind::unsupported, fault) : fault.where();
  }
  unwritten.finish();
  return std::nullopt;
}

std::vector<std::string> left_out(const Setting& setting, std::optional<Location> stop) {
  std::vector<std::string> phrases;
  if (stop) phrases.push_back("all that follows the fault at " + stop->str());
  phrases.emplace_back(setting.values.depends_on_data() ? "other shapes and data" : "other shapes");
  phrases.emplace_back("the values computed");
  if (setting.program.ascend.auto_sync) phrases.emplace_back("the flags that the compiler adds");
  phrases.emplace_back("arguments that overlap");
  phrases.emplace_back("the cache behind scalar access to tensors");
  return phrases;
}

}  // namespace
}  // namespace checker

Report check(const Kernel& kernel, std::span<const Argument> arguments, const Architecture& chip) {
  using namespace checker;
  Setting setting(kernel, arguments, chip);
  Report report;
  Findings before_running;
  for (int launch = 0; const Setting::Stage& stage : setting.stages) {
    stage.plan.report(launch++, report, before_running);
    check_support(stage.launch, stage.placement, chip, before_running);
  }

  if (overflows_by_far(report)) {
    report.findings = before_running.sorted();
    report.not_checked = {"accesses and signals, until the tiles are nearer to fitting"};
    return report;
  }

  Findings findings;
  std::optional<Location> stop;
  do {
    findings = before_running;
    stop = observe(setting, findings);
  } while (setting.values.prepare_another_run());
  report.findings = findings.sorted();
  report.not_checked = left_out(setting, stop);
  return report;
}

bool fits(const Kernel& kernel, std::span<const Argument> arguments, const Architecture& chip) {
  return checker::Setting(kernel, arguments, chip).fits();
}

}  // namespace tilewright
