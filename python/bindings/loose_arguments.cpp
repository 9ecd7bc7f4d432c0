#include "loose_arguments.h"

#include <algorithm>
#include <vector>

#include "bindings.h"
#include "ir/text.h"
#include "ir/traverse.h"

namespace tilewright::python {
namespace {

const Parameter& parameter_of(const Kernel& kernel, std::size_t argument) {
  return kernel.program().parameters[kernel.inputs()[argument]];
}

/// The sizes that the well-formed arguments give.
ExprMap<Expr> known_sizes(const Kernel& kernel, std::span<const Argument> arguments) {
  ExprMap<Expr> sizes;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const Parameter& parameter = parameter_of(kernel, i);
    if (const auto* whole = std::get_if<std::int64_t>(&arguments[i])) {
      sizes.emplace(parameter.scalar, cast(*whole, parameter.scalar.dtype()));
    }
    const auto* view = std::get_if<TensorView>(&arguments[i]);
    if (view == nullptr || view->rank != parameter.buffer.rank()) continue;
    for (int dim = 0; dim < view->rank; ++dim) {
      const Expr& extent = parameter.buffer->shape[dim];
      if (extent.is(ExprKind::variable)) sizes.emplace(extent, to_index(view->shape[dim]));
    }
  }
  return sizes;
}

/// A dense view of the declared shape. The first unknown extent takes what `elements` leaves.
TensorView declared_view(const Buffer& tensor, const ExprMap<Expr>& sizes, std::int64_t elements) {
  std::vector<std::int64_t> shape;
  std::ptrdiff_t unknown = -1;
  for (const Expr& extent : tensor->shape) {
    const std::optional<std::int64_t> value = substitute(extent, sizes).as_int();
    if (!value && unknown < 0) unknown = std::ssize(shape);
    shape.push_back(value.value_or(1));
    elements /= std::max<std::int64_t>(shape.back(), 1);
  }
  if (unknown >= 0) shape[unknown] = elements;
  return TensorView::dense(nullptr, tensor->dtype, shape);
}

bool is_contiguous(const TensorView& view) {
  std::int64_t stride = 1;
  for (int dim = view.rank - 1; dim >= 0; stride *= view.shape[dim--]) {
    if (view.shape[dim] != 1 && view.strides[dim] != stride) return false;
  }
  return true;
}

void stand_in(const Program& program, const Buffer& tensor, const ExprMap<Expr>& sizes,
              TensorView& view) {
  for (const Launch& launch : program.launches) {
    if (!buffers_of(launch.body).contains(tensor)) continue;
    throw TypeError(cat("argument '", tensor->name, "' cannot be None, since the kernel uses it"));
  }
  // The one cell that every index maps to. Nothing reads it.
  static std::int64_t cell = 0;
  view = declared_view(tensor, sizes, 0);
  view.data = &cell;
  view.strides = {};
}

void reshape(const Buffer& tensor, const ExprMap<Expr>& sizes, TensorView& view) {
  const TensorView declared = declared_view(tensor, sizes, view.elements());
  if (declared.elements() != view.elements() || !is_contiguous(view)) return;
  const std::string message = cat("argument '", tensor->name, "' has ", view.rank,
                                  " dimensions, and is taken as ", to_string(tensor->shape));
  if (PyErr_WarnEx(PyExc_UserWarning, message.c_str(), 1) != 0) throw nb::python_error();
  view.rank = declared.rank;
  view.shape = declared.shape;
  view.strides = declared.strides;
}

/// Nothing touches an absent tensor, so it may claim to be wherever the others are.
void move_beside(std::span<const Argument> arguments, TensorView& absent) {
  for (const Argument& argument : arguments) {
    const auto* other = std::get_if<TensorView>(&argument);
    if (other == nullptr || other->device != Device::cuda) continue;
    absent.device = other->device;
    absent.queue = other->queue;
    return;
  }
}

}  // namespace

void conform_arguments(const Kernel& kernel, std::span<Argument> arguments, bool allow_reshape) {
  // An absent tensor goes last, since a reshaped one may give a size.
  for (const bool absent : {false, true}) {
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      const Buffer& tensor = parameter_of(kernel, i).buffer;
      auto* view = std::get_if<TensorView>(&arguments[i]);
      if (view == nullptr || view->rank == tensor.rank()) continue;
      if (absent && view->rank == kAbsent.rank) {
        stand_in(kernel.program(), tensor, known_sizes(kernel, arguments), *view);
        move_beside(arguments, *view);
      } else if (!absent && view->rank != kAbsent.rank && allow_reshape) {
        reshape(tensor, known_sizes(kernel, arguments), *view);
      }
    }
  }
}

}  // namespace tilewright::python
