#include <exception>
#include <new>

#include "bindings.h"
#include "tilewright/error.h"
#include "tilewright/tune.h"

namespace tilewright::python {
namespace {

void raise_located(const char* type_name, const LocatedError& error) noexcept {
  try {
    const nb::object type = nb::module_::import_("tilewright.errors").attr(type_name);
    const nb::object value =
        type(lenient_text(error.message()), lenient_text(error.where().file), error.where().line);
    PyErr_SetObject(type.ptr(), value.ptr());
  } catch (const std::exception&) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
}

}  // namespace

void raise_current_exception() noexcept {
  try {
    throw;
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const CompileError& error) {
    raise_located("CompileError", error);
  } catch (const KernelError& error) {
    raise_located("KernelError", error);
  } catch (const tune::TuningError& error) {
    raise_located("TuningError", LocatedError(error.what()));
  } catch (const TypeError& error) {
    PyErr_SetString(PyExc_TypeError, error.what());
  } catch (const ValueError& error) {
    PyErr_SetString(PyExc_ValueError, error.what());
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
}

}  // namespace tilewright::python

NB_MODULE(_core, module) {
  using namespace tilewright::python;
  // Kernels and symbolic sizes often live in globals until the process ends.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(
      [](const std::exception_ptr&, void*) { raise_current_exception(); });
  bind_operands(module);
  bind_builder(module);
  bind_outputs(module);
  bind_kernel(module);
  bind_torch(module);
  bind_ops(module);
  bind_mhc(module);
  bind_cuda(module);
  bind_host(module);
  bind_tune(module);
  bind_gemm_tools(module);
  bind_carver(module);
  bind_check(module);
}
