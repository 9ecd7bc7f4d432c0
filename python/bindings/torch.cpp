// What PyTorch has to hear of calls that go round its dispatcher.

#include <algorithm>
#include <array>

#include "tensors.h"

namespace tilewright::python {
namespace {

nb::handle find(const char* module, const char* name) {
  return nb::object(nb::module_::import_(module).attr(name)).release();
}

struct Torch {
  nb::handle tensor = find("torch", "Tensor");
  nb::handle parameter = find("torch.nn", "Parameter");
  nb::handle forward_ad = find("torch.autograd", "forward_ad");
  nb::handle increment_version = find("torch._C", "_increment_version");
  nb::handle is_grad_enabled = find("torch", "is_grad_enabled");
  std::array<nb::handle, 6> watchers = {
      find("torch._C", "_is_torch_function_mode_enabled"),
      find("torch._C", "_len_torch_dispatch_stack"),
      find("torch._C", "_are_functorch_transforms_active"),
      find("torch._C", "_is_any_autocast_enabled"),
      find("torch._C", "_is_tracing"),
      find("torch.autograd", "_profiler_enabled"),
  };
  nb::handle requires_grad = PyUnicode_InternFromString("requires_grad");
  nb::handle is_meta = PyUnicode_InternFromString("is_meta");
  nb::handle current_level = PyUnicode_InternFromString("_current_level");
};

const Torch& torch() {
  // Not a guarded static: importing may release the GIL.
  static const Torch* known = nullptr;
  if (known == nullptr) known = new Torch;
  return *known;
}

bool answers_yes(nb::handle question) {
  return PyObject_IsTrue(checked(PyObject_CallNoArgs(question.ptr())).ptr()) != 0;
}

bool has_flag(nb::handle tensor, nb::handle flag) {
  return checked(PyObject_GetAttr(tensor.ptr(), flag.ptr())).ptr() == Py_True;
}

bool is_torch(nb::handle object) {
  return !object.is_none() && tensor_type(Py_TYPE(object.ptr())).is_torch;
}

bool torch_is_watching(const nb::tuple& objects) {
  nb::object first;
  for (const nb::handle argument : objects) {
    const nb::object object = packed_data(argument);
    if (!is_torch(object)) continue;
    const Torch& library = torch();
    if (!object.type().is(library.tensor) && !object.type().is(library.parameter)) return true;
    if (has_flag(object, library.requires_grad) && answers_yes(library.is_grad_enabled))
      return true;
    if (!first.is_valid()) first = object;
  }
  if (!first.is_valid()) return false;
  const Torch& library = torch();
  return std::ranges::any_of(library.watchers, answers_yes) || has_flag(first, library.is_meta) ||
         nb::cast<int>(nb::getattr(library.forward_ad, library.current_level)) >= 0;
}

}  // namespace

void mark_written(nb::handle tensor) {
  if (is_torch(tensor)) torch().increment_version(nb::make_tuple(tensor));
}

void bind_torch(nb::module_& module) { module.def("torch_is_watching", torch_is_watching); }

}  // namespace tilewright::python
