#include <algorithm>
#include <array>
#include <optional>
#include <string_view>
#include <utility>

#include "tensors.h"

namespace tilewright::python {
namespace {

static_assert(std::size(dlpack::kDataTypes) == kDTypeCount);

using Protocol = TensorType::Protocol;

/// What NumPy's `__array_struct__` points to. The buffer protocol would refuse ml_dtypes.
struct ArrayInterface {
  static constexpr int kNativeByteOrder = 0x200;
  static constexpr int kWritable = 0x400;

  int two;
  int rank;
  char kind;
  int item_size;
  int flags;
  const Py_intptr_t* shape;
  const Py_intptr_t* strides;  ///< in bytes
  void* data;
};

/// An argument on its way to becoming a view.
struct Input {
  nb::handle object;
  const TensorType& type;
  const std::string& name;

  template <class Error = ValueError>
  [[noreturn]] void refuse(const std::string& reason) const {
    throw Error("argument '" + name + "' " + reason);
  }

  [[noreturn]] void refuse_dtype() const {
    const nb::str dtype(nb::getattr(object, "dtype", nb::str("a dtype")));
    refuse<TypeError>(std::string("has ") + dtype.c_str() + ", which kernels do not support");
  }

  [[noreturn]] void refuse_export(const nb::python_error& error) const {
    const std::string reason = nb::str(error.value()).c_str();
    refuse("is not a dense tensor in memory: " + reason.substr(0, reason.find('\n')));
  }

  void check_rank(int rank) const {
    if (rank > kMaxRank) refuse("has more than " + std::to_string(kMaxRank) + " dimensions");
  }
};

bool derives_from(PyTypeObject* type, const char* module_name, const char* type_name) {
  const nb::handle module = PyDict_GetItemString(PyImport_GetModuleDict(), module_name);
  if (!module.is_valid()) return false;
  const nb::object base = nb::getattr(module, type_name, nb::none());
  return base.is_type() && PyType_IsSubtype(type, reinterpret_cast<PyTypeObject*>(base.ptr()));
}

const dlpack::ExchangeApi* exchange_api(nb::handle type) {
  constexpr const char* kCapsuleName = "dlpack_exchange_api";
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), kCapsuleName) == 0) return nullptr;
  const auto* api =
      static_cast<const dlpack::ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), kCapsuleName));
  while (api != nullptr && api->version.major != dlpack::kMajorVersion) api = api->older;
  return api != nullptr && api->view != nullptr ? api : nullptr;
}

TensorType classify(PyTypeObject* type) {
  TensorType result{.is_torch = derives_from(type, "torch", "Tensor"), .api = exchange_api(type)};
  if (derives_from(type, "numpy", "ndarray") || derives_from(type, "numpy", "generic")) {
    result.protocol = Protocol::numpy;
  } else if (result.api != nullptr) {
    result.protocol = Protocol::exchange_api;
  } else if (nb::hasattr(nb::handle(type), "__dlpack__")) {
    result.protocol = Protocol::capsule;
  }
  return result;
}

std::optional<DType> to_dtype(dlpack::DataType type) {
  const auto* found = std::ranges::find(dlpack::kDataTypes, type);
  if (found == std::end(dlpack::kDataTypes)) return std::nullopt;
  return static_cast<DType>(found - dlpack::kDataTypes);
}

TensorView from_dlpack(const Input& input, const dlpack::Tensor& tensor) {
  const std::optional<DType> dtype = to_dtype(tensor.dtype);
  if (!dtype) input.refuse_dtype();
  input.check_rank(tensor.rank);
  TensorView view = TensorView::dense(static_cast<char*>(tensor.data) + tensor.byte_offset, *dtype,
                                      {tensor.shape, static_cast<std::size_t>(tensor.rank)});
  if (tensor.strides != nullptr) std::copy_n(tensor.strides, tensor.rank, view.strides.begin());
  if (tensor.device_type != dlpack::kCpu && tensor.device_type != dlpack::kPinnedHost) {
    view.device = tensor.device_type == dlpack::kCuda ? Device::cuda : Device::other;
  }
  if (view.device == Device::cuda) view.queue = current_queue(input.type, tensor.device_id);
  if (tensor.data == nullptr && view.elements() > 0) input.refuse("has no memory of its own");
  return view;
}

TensorView from_exchange_api(const Input& input, const dlpack::ExchangeApi& api) {
  dlpack::Tensor tensor{};
  if (api.view(input.object.ptr(), &tensor) != 0) input.refuse_export(nb::python_error());
  return from_dlpack(input, tensor);
}

nb::object export_capsule(const Input& input, bool is_torch) {
  try {
    const nb::object source = is_torch ? input.object.attr("detach")() : nb::borrow(input.object);
    try {
      return source.attr("__dlpack__")(nb::arg("max_version") =
                                           nb::make_tuple(dlpack::kMajorVersion, 1));
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_TypeError)) throw;
    }
    return source.attr("__dlpack__")();
  } catch (const nb::python_error& error) {
    input.refuse_export(error);
  }
}

/// The capsule stays unconsumed, so its own destructor releases the tensor.
TensorView from_capsule(const Input& input, nb::handle capsule) {
  const auto content = [&](const char* name) {
    return PyCapsule_IsValid(capsule.ptr(), name) != 0 ? PyCapsule_GetPointer(capsule.ptr(), name)
                                                       : nullptr;
  };
  if (const auto* tensor = static_cast<const dlpack::Tensor*>(content("dltensor"))) {
    return from_dlpack(input, *tensor);
  }
  const auto* managed = static_cast<const dlpack::ManagedTensor*>(content("dltensor_versioned"));
  if (managed == nullptr || managed->version.major != dlpack::kMajorVersion) {
    input.refuse<TypeError>("does not export a DLPack tensor of a known version");
  }
  TensorView view = from_dlpack(input, managed->tensor);
  view.writable = (managed->flags & (dlpack::kReadOnly | dlpack::kCopied)) == 0;
  return view;
}

std::optional<DType> numpy_dtype(nb::handle object, const ArrayInterface& array) {
  using dlpack::Code;
  if (array.item_size > 8) return std::nullopt;
  const auto bits = static_cast<std::uint8_t>(array.item_size * 8);
  if (array.kind == 'b') return DType::boolean;
  if (array.kind == 'i') return to_dtype({Code::signed_integer, bits});
  if (array.kind == 'u') return to_dtype({Code::unsigned_integer, bits});
  if (array.kind == 'f' && bits > 8) return to_dtype({Code::floating, bits});
  const nb::object scalar_type = object.attr("dtype").attr("type");
  const std::string_view name = reinterpret_cast<PyTypeObject*>(scalar_type.ptr())->tp_name;
  if (name.ends_with("bfloat16")) return DType::bfloat16;
  if (name.ends_with("float8_e4m3fn")) return DType::float8_e4m3;
  if (name.ends_with("float8_e5m2")) return DType::float8_e5m2;
  return std::nullopt;
}

TensorView from_numpy(const Input& input, std::vector<nb::object>& owners) {
  static PyObject* const kArrayStruct = PyUnicode_InternFromString("__array_struct__");
  nb::object capsule = checked(PyObject_GetAttr(input.object.ptr(), kArrayStruct));
  const auto* array = static_cast<ArrayInterface*>(PyCapsule_GetPointer(capsule.ptr(), nullptr));
  if (array == nullptr) throw nb::python_error();
  const std::optional<DType> dtype = numpy_dtype(input.object, *array);
  if (!dtype) input.refuse_dtype();
  input.check_rank(array->rank);
  if ((array->flags & ArrayInterface::kNativeByteOrder) == 0 && array->item_size > 1) {
    input.refuse("is byte-swapped; convert it with astype first");
  }
  TensorView view{.data = array->data,
                  .dtype = *dtype,
                  .writable = (array->flags & ArrayInterface::kWritable) != 0,
                  .rank = array->rank};
  for (int dim = 0; dim < view.rank; ++dim) {
    if (array->shape[dim] > 1 && array->strides[dim] % array->item_size != 0) {
      input.refuse("has a stride that is not a whole number of elements; copy it first");
    }
    view.shape[dim] = array->shape[dim];
    view.strides[dim] = array->strides[dim] / array->item_size;
  }
  // The data of a NumPy scalar is a temporary copy that the capsule owns.
  if (view.rank == 0) owners.push_back(std::move(capsule));
  return view;
}

/// DLPack cannot say that a torch view negates its memory as it is read.
void check_not_negated(const Input& input) {
  static PyObject* const kIsNeg = PyUnicode_InternFromString("is_neg");
  if (checked(PyObject_CallMethodNoArgs(input.object.ptr(), kIsNeg)).ptr() == Py_True) {
    input.refuse("is a lazily negated view; call resolve_neg() on it first");
  }
}

}  // namespace

TensorType tensor_type(PyTypeObject* type) {
  // The types seen last. Each is kept alive, so that its address cannot come to mean another.
  static std::array<std::pair<PyTypeObject*, TensorType>, 8> recent{};
  static std::size_t oldest = 0;
  for (const auto& [known, result] : recent) {
    if (known == type) return result;
  }
  const TensorType result = classify(type);
  Py_INCREF(type);
  PyTypeObject* evicted = std::exchange(recent[oldest++ % recent.size()], {type, result}).first;
  Py_XDECREF(evicted);
  return result;
}

TensorView view_of(nb::handle object, const TensorType& type, const std::string& name,
                   std::vector<nb::object>& owners) {
  const Input input{object, type, name};
  if (type.is_torch) check_not_negated(input);
  switch (type.protocol) {
    case Protocol::exchange_api:
      return from_exchange_api(input, *type.api);
    case Protocol::numpy:
      return from_numpy(input, owners);
    case Protocol::capsule:
      return from_capsule(input, owners.emplace_back(export_capsule(input, type.is_torch)));
    case Protocol::none:
      break;
  }
  input.refuse<TypeError>("must be a tensor, not " + class_name(object));
}

}  // namespace tilewright::python
