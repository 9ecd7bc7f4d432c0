#include "tilewright/autotune.h"

#include <algorithm>
#include <map>
#include <memory>

#include "ir/text.h"
#include "runtime/sha256.h"
#include "runtime/views.h"
#include "tilewright/error.h"
#include "tune/bench.h"

namespace tilewright::tune {
namespace {

constexpr std::size_t kContentDigits = 24;
constexpr const char* kReferenceField = "reference_ms";
constexpr const char* kUncheckedField = "unchecked";

/// Equal for kernels that can be called with the same arguments.
std::string describe_inputs(const Kernel& kernel) {
  return join(kernel.inputs(), [&](int index) {
    const Parameter& parameter = kernel.program().parameters[index];
    if (!parameter.buffer.defined()) return cat(name(parameter.dtype));
    return cat(name(parameter.buffer->dtype), to_string(parameter.buffer->shape));
  });
}

/// What the speed of a kernel with symbolic sizes depends on.
std::string describe_argument(const Argument& argument) {
  if (const auto* whole = std::get_if<std::int64_t>(&argument)) return cat(*whole);
  const auto* view = std::get_if<TensorView>(&argument);
  if (view == nullptr || view->rank < 0) return "";
  return format_shape(shape_of(*view)) +
         format_shape({view->strides.data(), shape_of(*view).size()});
}

/// A workload, and what is expected of the configs that share it.
struct Group {
  explicit Group(Workload workload) : bench(std::move(workload)) {}

  Bench bench;
  std::optional<Results> expected;
  /// With no reference: the config whose results are expected, and whether another has faced it.
  int witness = -1;
  bool compared = false;
  /// Why the witness cannot be trusted, if so.
  std::string dispute;
};

class Tuner {
 public:
  Tuner(const TuningProblem& problem, const SearchOptions& options)
      : problem_(problem), options_(options) {}

  TuningResult run(WinnerStore& store) {
    const auto& configs = problem_.configs;
    const auto first = std::find_if(configs.begin(), configs.end(),
                                    [](const Config& config) { return config.kernel.has_value(); });
    if (first == configs.end()) return search_all();
    // Outside the search, so that an error in the workload is not blamed on each config.
    const std::shared_ptr<Group> group = group_of(static_cast<int>(first - configs.begin()));
    by_agreement_ = !problem_.skip_check && !group->expected && !group->bench.workload().check;
    const WinnerKey key{problem_.name, content(group->bench.workload())};

    if (const std::optional<Winner> winner = store.find(key)) {
      if (std::optional<TuningResult> result = confirm(*winner)) return *std::move(result);
    }
    TuningResult result = search_all();
    Winner winner{key, configs[result.winner].name, result.outcomes[result.winner].timing};
    if (result.reference_ms) winner.extras[kReferenceField] = cat(*result.reference_ms);
    if (result.unchecked) winner.extras[kUncheckedField] = "yes";
    store.save(std::move(winner));
    return result;
  }

 private:
  [[nodiscard]] const Kernel& kernel(int config) const { return *problem_.configs[config].kernel; }

  /// The programs themselves stand for the factory, since it may read globals and call others.
  [[nodiscard]] std::string content(const Workload& workload) const {
    std::vector<std::string> parts;
    for (const auto& [name, kernel, problem] : problem_.configs) {
      parts.push_back(name + "\n");
      if (!kernel) continue;
      parts.back() += cat(kernel->target() == Target::interpreter, describe_inputs(*kernel),
                          to_string(kernel->program()));
    }
    std::sort(parts.begin(), parts.end());
    const auto [rtol, atol, ratio, miss] = problem_.tolerance;
    parts.push_back(cat(problem_.skip_check, by_agreement_, " ", rtol, " ", atol, " ", ratio, " ",
                        miss, " ", options_.budget_s));
    parts.push_back(join(workload.arguments, describe_argument));
    return sha256(join(parts, std::identity(), "\n")).substr(0, kContentDigits);
  }

  std::shared_ptr<Group> group_of(int config) {
    const std::string key =
        problem_.workload_per_config ? cat(config) : describe_inputs(kernel(config));
    if (const auto found = groups_.find(key); found != groups_.end()) return found->second;
    // Workloads are large, and only a witness's results cannot be made again.
    std::erase_if(groups_, [&](const auto& entry) {
      return entry.second->witness < 0 || problem_.workload_per_config;
    });
    auto group = std::make_shared<Group>(problem_.workload(config));
    if (group->bench.workload().reference && !problem_.skip_check) {
      group->expected = group->bench.run_reference(kernel(config));
    }
    return groups_[key] = group;
  }

  /// With no reference, the written arguments of a kernel that has outputs may be mere workspace.
  Results principal_results(Group& group, int config) const {
    Results results = group.bench.run(kernel(config));
    const std::vector<int>& outputs = kernel(config).outputs();
    std::erase_if(results, [&](const auto& entry) {
      return !outputs.empty() && std::count(outputs.begin(), outputs.end(), entry.first) == 0;
    });
    return results;
  }

  struct Verdict {
    /// Empty if all is well.
    std::string problem;
    bool unwritten = false;
  };

  Verdict judge(Group& group, int config, const Results& actual, const Results& expected) const {
    for (const auto& [parameter, wanted] : expected) {
      const std::string name = cat("'", kernel(config).program().parameters[parameter].name(), "'");
      const auto found = actual.find(parameter);
      if (found == actual.end()) return {name + " is never written", true};
      Comparison comparison = compare(found->second, wanted, problem_.tolerance);
      const std::vector<std::int64_t> missed =
          group.bench.unwritten(kernel(config), actual, parameter, std::move(comparison.zeros));
      if (!missed.empty()) {
        return {cat(missed.size(), " elements of ", name, " are never written, from ",
                    format_place(found->second, missed[0]), " on"),
                true};
      }
      if (!comparison.problem.empty()) return {cat(name, " ", comparison.problem)};
    }
    return {};
  }

  Trial verify(int config) {
    const std::shared_ptr<Group> group = group_of(config);
    const auto& check = group->bench.workload().check;
    if (check && !problem_.skip_check) {
      const Results results = principal_results(*group, config);
      std::vector<Tensor> tensors;
      for (const int output : kernel(config).outputs()) tensors.push_back(results.at(output));
      if (tensors.empty()) {
        for (const auto& [parameter, tensor] : results) tensors.push_back(tensor);
      }
      check(tensors);
    } else {
      const Results results = group->bench.run(kernel(config));
      const Verdict verdict = judge(*group, config, results, group->expected.value_or(Results{}));
      if (!verdict.problem.empty()) throw TuningError(verdict.problem);
    }
    Trial trial = group->bench.trial(kernel(config));
    trial.run = [group, run = std::move(trial.run)] { run(); };
    return trial;
  }

  /// Makes the config the group's witness if it writes cells that the witness leaves out.
  Trial testify(int config) {
    const std::shared_ptr<Group> group = group_of(config);
    if (config == group->witness) return {};
    Results results = principal_results(*group, config);
    if (group->witness >= 0) {
      group->compared = true;
      const Verdict verdict = judge(*group, config, results, *group->expected);
      const bool witness_lacks = judge(*group, group->witness, *group->expected, results).unwritten;
      // Either each leaves out cells that the other writes, or they write different values.
      if (witness_lacks == verdict.unwritten && !verdict.problem.empty()) {
        group->dispute = describe(config, group->witness, verdict);
      }
      if (!witness_lacks || verdict.unwritten) return {};
      witness_replaced_ = true;
    }
    group->dispute.clear();
    group->witness = config;
    group->expected = std::move(results);
    return {};
  }

  [[nodiscard]] std::string describe(int config, int witness, const Verdict& verdict) const {
    return cat(
        "two configs give different results, and there is no reference to say which is "
        "right. Against ",
        problem_.configs[witness].name, ", with ", problem_.configs[config].name, " ",
        verdict.problem);
  }

  Candidate candidate(int config, Trial (Tuner::*examine)(int)) {
    const auto prepare = [&entry = problem_.configs[config]] {
      if (!entry.kernel) throw TuningError(entry.problem);
      entry.kernel->prepare();
    };
    return {problem_.configs[config].name, prepare,
            [this, config, examine] { return (this->*examine)(config); }};
  }

  std::vector<Candidate> candidates(Trial (Tuner::*examine)(int)) {
    std::vector<Candidate> all;
    all.reserve(problem_.configs.size());
    while (all.size() < problem_.configs.size()) all.push_back(candidate(all.size(), examine));
    return all;
  }

  std::optional<TuningResult> confirm(const Winner& winner) {
    const auto& configs = problem_.configs;
    const auto found = std::find_if(configs.begin(), configs.end(), [&](const Config& config) {
      return config.name == winner.name;
    });
    if (found == configs.end()) return std::nullopt;
    const int config = static_cast<int>(found - configs.begin());
    try {
      screen({candidate(config, &Tuner::verify)}, options_);
    } catch (const TuningError&) {
      return std::nullopt;
    }
    TuningResult result{{config, std::vector<Outcome>(configs.size())}, std::nullopt, true};
    result.outcomes[config] = {Status::timed, "", winner.timing};
    result.unchecked = winner.extras.contains(kUncheckedField);
    if (const auto field = winner.extras.find(kReferenceField); field != winner.extras.end()) {
      std::istringstream text(field->second);
      text.imbue(std::locale::classic());
      if (double value = 0; text >> value) result.reference_ms = value;
    }
    return result;
  }

  TuningResult search_all() {
    SearchOptions options = options_;
    if (by_agreement_) {
      options.budget_s /= 2;
      screen(candidates(&Tuner::testify), options);
      // Those that came before a new witness have yet to be compared with it.
      if (witness_replaced_) screen(candidates(&Tuner::testify), options);
      for (const auto& [key, group] : groups_) {
        if (!group->dispute.empty()) throw TuningError(group->dispute);
      }
    }
    TuningResult result{search(candidates(&Tuner::verify), options)};
    const std::shared_ptr<Group> group = group_of(result.winner);
    result.unchecked = by_agreement_ && !group->compared;
    if (group->bench.workload().reference) {
      const SearchOptions patient{options.warmup_ms, options.measure_ms, kUnlimited};
      result.reference_ms = measure(group->bench.reference_trial(), patient).median_ms;
    }
    return result;
  }

  const TuningProblem& problem_;
  const SearchOptions& options_;
  std::map<std::string, std::shared_ptr<Group>> groups_;
  bool by_agreement_ = false;
  bool witness_replaced_ = false;
};

}  // namespace

TuningResult autotune(const TuningProblem& problem, WinnerStore& store,
                      const SearchOptions& options) {
  return Tuner(problem, options).run(store);
}

}  // namespace tilewright::tune
