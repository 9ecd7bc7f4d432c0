#include "tilewright/host.h"

#include <nanobind/stl/string.h>

#include "bindings.h"

namespace tilewright::python {

void bind_host(nb::module_& module) {
  nb::class_<Host>(module, "Host")
      .def_ro("compiler", &Host::compiler)
      .def_ro("compiler_problem", &Host::compiler_problem)
      .def_ro("isa", &Host::isa)
      .def_ro("threads", &Host::threads)
      .def_ro("openmp", &Host::openmp)
      .def_ro("cache_directory", &Host::cache_directory)
      .def_ro("cache_writable", &Host::cache_writable)
      .def_ro("cache_problem", &Host::cache_problem);
  module.def("describe_host", describe_host);
  module.def("cache_directory", cache_directory);
}

}  // namespace tilewright::python
