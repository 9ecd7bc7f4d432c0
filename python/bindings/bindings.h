#pragma once

#include <nanobind/nanobind.h>

#include <string>
#include <string_view>

namespace tilewright::python {

namespace nb = nanobind;

void bind_operands(nb::module_& module);
void bind_builder(nb::module_& module);
void bind_outputs(nb::module_& module);
void bind_kernel(nb::module_& module);
void bind_torch(nb::module_& module);
void bind_ops(nb::module_& module);
void bind_mhc(nb::module_& module);
void bind_cuda(nb::module_& module);
void bind_host(nb::module_& module);
void bind_tune(nb::module_& module);
void bind_gemm_tools(nb::module_& module);
void bind_carver(nb::module_& module);
void bind_check(nb::module_& module);

/// Sets the Python error that stands for the exception being handled.
void raise_current_exception() noexcept;

inline std::string class_name(nb::handle object) { return Py_TYPE(object.ptr())->tp_name; }

/// Takes a new reference from the C API, where null means that an error is set.
inline nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

/// Messages quote file names and compiler output, which need not be valid UTF-8.
inline nb::object lenient_text(std::string_view text) {
  return checked(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "surrogateescape"));
}

}  // namespace tilewright::python
