#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <exception>

#include "gil.h"
#include "tensors.h"
#include "tilewright/autotune.h"

namespace tilewright::python {
namespace {

using namespace tune;

/// Calls Python from a search, which runs without the GIL and blames any error on a candidate.
class Callbacks {
 public:
  template <class Action>
  auto call(const Action& action) {
    const nb::gil_scoped_acquire gil;
    if (interruption_) std::rethrow_exception(interruption_);
    try {
      return action();
    } catch (const nb::python_error& error) {
      // Ctrl-C is no candidate's fault: the next report of progress throws it again.
      if (!error.matches(PyExc_Exception)) interruption_ = std::make_exception_ptr(error);
      throw;
    }
  }

 private:
  std::exception_ptr interruption_;
};

/// The Python objects behind a workload.
struct Held {
  nb::tuple objects;
  nb::object reference;
  nb::object check;
  Arguments arguments;
  std::vector<nb::object> results;

  Workload::Results run_reference() {
    results = {reference()};
    Workload::Results views;
    for (const nb::handle result : nb::object(results[0])) {
      views.emplace_back();
      if (result.is_none()) continue;
      views.back() = view_of(result, tensor_type(Py_TYPE(result.ptr())), "ref_prog", results);
    }
    return views;
  }

  void run_check(const std::vector<Tensor>& tensors) const {
    nb::list outputs;
    for (const Tensor& tensor : tensors) outputs.append(wrap_output(tensor, arguments.output_type));
    check(outputs);
  }
};

/// `parts` holds the arguments, the reference and the check.
Workload to_workload(const Kernel& kernel, const nb::object& parts, Callbacks& callbacks) {
  const std::shared_ptr<Held> held(new Held{nb::tuple(parts[0]), parts[1], parts[2]}, [](Held* it) {
    const nb::gil_scoped_acquire gil;
    delete it;
  });
  held->arguments = read_arguments(kernel, held->objects);
  Workload workload{.arguments = held->arguments.arguments, .owner = held};
  if (!held->reference.is_none()) {
    workload.reference = [&, held] {
      return callbacks.call([&] { return held->run_reference(); });
    };
  }
  if (!held->check.is_none()) {
    workload.check = [&, held](const std::vector<Tensor>& tensors) {
      callbacks.call([&] { held->run_check(tensors); });
    };
  }
  return workload;
}

using ConfigRow = std::tuple<std::string, std::optional<Kernel>, std::string>;

TuningResult run_autotune(const std::string& name, const std::vector<ConfigRow>& configs,
                          const nb::callable& workload, bool workload_per_config,
                          const Tolerance& tolerance, bool skip_check, SearchOptions options,
                          const nb::callable& progress, const nb::callable& notify) {
  Callbacks callbacks;
  TuningProblem problem{name, {}, {}, workload_per_config, tolerance, skip_check};
  for (const auto& [label, kernel, why] : configs) problem.configs.push_back({label, kernel, why});
  problem.workload = [&](int config) {
    return callbacks.call(
        [&] { return to_workload(*problem.configs[config].kernel, workload(config), callbacks); });
  };
  // Running Python code is what makes it notice a signal.
  options.progress = [&](const Progress& now) {
    callbacks.call([&] { progress(now.prepared, now.finished, now.total, now.best_ms); });
  };
  WinnerStore store(WinnerStore::default_path(),
                    [&](const std::string& text) { callbacks.call([&] { notify(text); }); });
  const WithoutGil released;
  return autotune(problem, store, options);
}

}  // namespace

void bind_tune(nb::module_& module) {
  nb::class_<Tolerance>(module, "Tolerance")
      .def(nb::init())
      .def_rw("rtol", &Tolerance::rtol)
      .def_rw("atol", &Tolerance::atol)
      .def_rw("max_mismatched_ratio", &Tolerance::max_mismatched_ratio)
      .def_rw("max_miss", &Tolerance::max_miss);
  nb::class_<SearchOptions>(module, "SearchOptions")
      .def(nb::init())
      .def_rw("warmup_ms", &SearchOptions::warmup_ms)
      .def_rw("measure_ms", &SearchOptions::measure_ms)
      .def_rw("timeout_s", &SearchOptions::timeout_s)
      .def_rw("budget_s", &SearchOptions::budget_s);
  nb::enum_<Status>(module, "Status")
      .value("untried", Status::untried)
      .value("failed", Status::failed)
      .value("verified", Status::verified)
      .value("outrun", Status::outrun)
      .value("timed", Status::timed);
  nb::class_<Outcome>(module, "Outcome")
      .def_ro("status", &Outcome::status)
      .def_ro("reason", &Outcome::reason)
      .def_prop_ro("median_ms", [](const Outcome& self) { return self.timing.median_ms; })
      .def_prop_ro("spread", [](const Outcome& self) { return self.timing.spread; });
  nb::class_<TuningResult>(module, "TuningResult")
      .def_ro("winner", &TuningResult::winner)
      .def_ro("outcomes", &TuningResult::outcomes)
      .def_ro("reference_ms", &TuningResult::reference_ms)
      .def_ro("stored", &TuningResult::stored)
      .def_ro("unchecked", &TuningResult::unchecked);
  module.def("autotune", run_autotune);
  module.def("merge_winners", [](const std::string& path, const nb::callable& notify) {
    const auto tell = [&](const std::string& text) { notify(text); };
    return WinnerStore(WinnerStore::default_path(), tell).merge(path);
  });
}

}  // namespace tilewright::python
