#include <array>
#include <string>
#include <utility>

#include "tensors.h"

namespace tilewright::python {
namespace {

struct ExportedTensor {
  Tensor tensor;
  dlpack::ManagedTensor managed{};
};

nb::object import_through(const dlpack::ExchangeApi& api, Tensor tensor) {
  auto* exported = new ExportedTensor{std::move(tensor)};
  const TensorView& view = exported->tensor.view();
  exported->managed = {
      .context = exported,
      .deleter =
          [](dlpack::ManagedTensor* self) { delete static_cast<ExportedTensor*>(self->context); },
      .tensor = {.data = view.data,
                 .device_type = dlpack::kCpu,
                 .rank = view.rank,
                 .dtype = dlpack::kDataTypes[static_cast<int>(view.dtype)],
                 .shape = view.shape.data(),
                 .strides = view.strides.data()}};
  void* object = nullptr;
  if (api.import_managed(&exported->managed, &object) != 0) throw nb::python_error();
  return nb::steal(static_cast<PyObject*>(object));
}

int get_buffer(PyObject* self, Py_buffer* buffer, int flags) {
  const TensorView& view = nb::inst_ptr<Tensor>(self)->view();
  return PyBuffer_FillInfo(buffer, self, view.data, view.elements() * size_of(view.dtype), 0,
                           flags);
}

nb::object glue(const char* function) {
  return nb::module_::import_("tilewright.dtypes").attr(function);
}

nb::object to_numpy(Tensor tensor) {
  static nb::handle ndarray;
  static std::array<nb::handle, kDTypeCount> dtypes;
  const TensorView view = tensor.view();
  nb::handle& dtype = dtypes[static_cast<int>(view.dtype)];
  if (!dtype.is_valid()) {
    ndarray = nb::object(nb::module_::import_("numpy").attr("ndarray")).release();
    dtype = glue("numpy_dtype")(std::string(name(view.dtype)).c_str()).release();
  }
  nb::list shape;
  for (int dim = 0; dim < view.rank; ++dim) shape.append(view.shape[dim]);
  return ndarray(shape, dtype, nb::cast(std::move(tensor)));
}

}  // namespace

nb::object wrap_output(Tensor tensor, const TensorType& like) {
  if (tensor.view().device == Device::cuda) return wrap_cuda_output(tensor);
  if (like.is_torch && like.api != nullptr) return import_through(*like.api, std::move(tensor));
  nb::object array = to_numpy(std::move(tensor));
  return like.is_torch ? glue("to_torch")(array) : array;
}

void bind_outputs(nb::module_& module) {
  static const PyType_Slot kSlots[] = {{Py_bf_getbuffer, reinterpret_cast<void*>(get_buffer)}, {}};
  const nb::class_<Tensor> storage(module, "Storage", nb::type_slots(kSlots));
}

}  // namespace tilewright::python
