#include "tilewright/carver.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "tilewright/error.h"

namespace tilewright::python {
namespace {

using namespace carver;

DType dtype_named(const std::string& name) {
  if (const std::optional<DType> dtype = parse_dtype(name)) return *dtype;
  throw ValueError("unknown dtype '" + name + "'");
}

Problem make_product(const std::string& kind, const std::array<std::int64_t, 3>& sizes,
                     const std::array<std::string, 3>& dtypes, bool transpose_a, bool transpose_b) {
  const auto dtype = [&](int index) { return dtype_named(dtypes[index]); };
  const auto make = kind == "gemv" ? gemv : kind == "attention" ? attention : matmul;
  return make(
      {sizes[0], sizes[1], sizes[2], dtype(0), dtype(1), dtype(2), transpose_a, transpose_b});
}

nb::list recommend_hints(const Problem& problem, const Architecture& architecture, int count) {
  nb::list hints;
  for (const Hint& hint : recommend(problem, architecture, count)) {
    nb::dict fields;
    fields["block"] = hint.block;
    fields["thread"] = hint.thread;
    fields["warp"] = hint.warp;
    fields["rstep"] = hint.rstep;
    fields["reduce_thread"] = hint.reduce_thread;
    fields["use_tc"] = hint.use_tc;
    fields["estimated_us"] = hint.estimate.microseconds;
    fields["buffer_bytes"] = hint.estimate.bytes;
    hints.append(fields);
  }
  return hints;
}

}  // namespace

void bind_carver(nb::module_& module) {
  nb::class_<Architecture>(module, "Architecture")
      .def("__init__",
           [](Architecture* self, const std::string& name) {
             new (self) Architecture(find_architecture(name));
           })
      .def_ro("name", &Architecture::name)
      .def_ro("matrix_cores", &Architecture::matrix_cores)
      .def_ro("vector_cores", &Architecture::vector_cores)
      .def_ro("vector_buffer", &Architecture::vector_buffer)
      .def_ro("matrix_buffer", &Architecture::matrix_buffer)
      .def_ro("operand_buffer", &Architecture::operand_buffer)
      .def_ro("accumulator_buffer", &Architecture::accumulator_buffer)
      .def_ro("shared_cache", &Architecture::shared_cache)
      .def_ro("alignment", &Architecture::alignment);
  nb::class_<Problem>(module, "TilingProblem")
      .def_static("reduction",
                  [](const std::string& structure, const Extents& shape, const std::string& dtype) {
                    return reduction(structure, shape, dtype_named(dtype));
                  })
      .def_static("product", make_product)
      .def_rw("memory_factor", &Problem::memory_factor)
      .def("limit",
           [](Problem& self, int index, std::int64_t least, std::int64_t most, bool divisors_only) {
             Axis& axis = self.axes.at(index);
             axis = {axis.extent, axis.reduced, std::max(least, axis.least), most, divisors_only};
           })
      .def("recommend", recommend_hints);
}

}  // namespace tilewright::python
