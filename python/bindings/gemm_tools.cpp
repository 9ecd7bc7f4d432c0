#include "tilewright/gemm_tools.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "gil.h"
#include "library/gemm/selection.h"

namespace tilewright::python {
namespace {

using namespace tune;

std::vector<GemmJob> sized_jobs(const KernelFilter& filter, const std::optional<std::string>& chip,
                                const std::vector<std::array<std::int64_t, 3>>& sizes,
                                std::int64_t groups, int device) {
  std::vector<gemm::Extents> extents;
  extents.reserve(sizes.size());
  for (const auto& [m, n, k] : sizes) extents.push_back({m, n, k});
  return jobs_for_sizes(filter, chip ? find_architecture(*chip) : gemm::architecture_of(device),
                        extents, groups, device);
}

/// The name of each kind that has a match, with the number of its kernels.
nb::dict count_kinds(const KernelFilter& filter, const std::string& target) {
  std::map<std::string, int> counts;
  for (const auto& [operation, schedules] : matching_kernels(filter, find_architecture(target))) {
    for (const gemm::Schedule& schedule : schedules) {
      ++counts[std::string(gemm::kind({operation, schedule}))];
    }
  }
  nb::dict result;
  for (const auto& [kind, count] : counts) result[kind.c_str()] = count;
  return result;
}

/// Running Python code is what makes it notice Ctrl-C.
std::function<void(const Progress&)> telling(const nb::callable& progress) {
  return [&progress](const Progress& now) {
    const nb::gil_scoped_acquire gil;
    progress(now.prepared, now.finished, now.total, now.best_ms);
  };
}

std::optional<GemmReport> tune_next(GemmTuner& tuner, const nb::callable& progress) {
  const WithoutGil released;
  return tuner.tune_next(telling(progress));
}

GemmReport rank(const GemmJob& job, const std::string& chip, double budget_s,
                const nb::callable& progress) {
  const WithoutGil released;
  return rank_kernels(job, find_architecture(chip), budget_s, telling(progress));
}

}  // namespace

void bind_gemm_tools(nb::module_& module) {
  nb::class_<KernelFilter>(module, "KernelFilter")
      .def(nb::init<std::string, std::string, std::string, std::string>());
  module.def("kernel_names", [](const KernelFilter& filter, const std::string& target) {
    return kernel_names(filter, find_architecture(target));
  });
  module.def("count_kinds", count_kinds);

  nb::class_<GemmJob>(module, "GemmJob").def_prop_ro("title", [](const GemmJob& self) {
    return GemmReport{self.problem}.title();
  });
  module.def("jobs_for_sizes", sized_jobs, nb::arg(), nb::arg().none(), nb::arg(), nb::arg(),
             nb::arg());
  module.def("jobs_for_calls", jobs_for_calls);
  nb::class_<GemmTrial>(module, "GemmTrial")
      .def_ro("name", &GemmTrial::name)
      .def_ro("outcome", &GemmTrial::outcome)
      .def_ro("busiest_pipe", &GemmTrial::busiest_pipe)
      .def_ro("resumed", &GemmTrial::resumed);
  nb::class_<GemmReport>(module, "GemmReport")
      .def_ro("trials", &GemmReport::trials)
      .def_ro("incumbent", &GemmReport::incumbent)
      .def_ro("winner", &GemmReport::winner)
      .def_ro("trouble", &GemmReport::trouble)
      .def_ro("noisy", &GemmReport::noisy)
      .def_ro("limit_ms", &GemmReport::limit_ms)
      .def("gflops", &GemmReport::gflops);
  nb::class_<GemmTuner>(module, "GemmTuner")
      .def(nb::init<std::vector<GemmJob>, double>())
      .def("tune_next", tune_next);
  module.def("rank_kernels", rank);
  module.def("to_csv", [](const std::vector<GemmReport>& reports, const std::string& device) {
    return to_csv(reports, device);
  });
  module.def("machine_of", gemm::machine_of);
  module.def("winners_path", WinnerStore::default_path);

  nb::class_<GeneratedLibrary>(module, "GeneratedLibrary")
      .def_ro("kernels", &GeneratedLibrary::kernels)
      .def_ro("programs", &GeneratedLibrary::programs)
      .def_ro("source_files", &GeneratedLibrary::source_files)
      .def_ro("winners", &GeneratedLibrary::winners)
      .def_ro("winners_left_out", &GeneratedLibrary::winners_left_out);
  module.def("generate_library", generate_library);
}

}  // namespace tilewright::python
