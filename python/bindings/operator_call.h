#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "gil.h"
#include "tensors.h"

namespace tilewright::python {

/// One call of a library operator. Its views are valid while it and the objects live.
///
///     OperatorCall call;
///     const TensorView x = call.read(x_object, "x");
///     return call.wrap(call.run([&] { return ops::sinkhorn(x); }));
///
/// A parameter that may be None must be bound as `nb::arg().none()`.
class OperatorCall {
 public:
  /// These throw TypeError or ValueError, with the name.
  TensorView read(nb::handle object, const std::string& name) {
    const TensorType type = tensor_type(Py_TYPE(object.ptr()));
    if (!output_type_.is_torch) output_type_ = type;
    return view_of(object, type, name, owners_);
  }
  std::optional<TensorView> read_optional(nb::handle object, const std::string& name) {
    return object.is_none() ? std::nullopt : std::optional(read(object, name));
  }

  /// Keeps an object alive that another thread might otherwise let go of.
  nb::handle keep(nb::object object) { return owners_.emplace_back(std::move(object)); }

  /// Calls `work` without the GIL, so it may touch no Python object.
  template <class Work>
  static auto run(const Work& work) {
    const WithoutGil released;
    return work();
  }

  /// A torch tensor if one was read, and otherwise a NumPy array.
  [[nodiscard]] nb::object wrap(Tensor tensor) const {
    return wrap_output(std::move(tensor), output_type_);
  }

 private:
  std::vector<nb::object> owners_;
  TensorType output_type_;
};

}  // namespace tilewright::python
