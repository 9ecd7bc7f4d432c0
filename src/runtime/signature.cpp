#include "runtime/signature.h"

#include <algorithm>
#include <array>
#include <set>

#include "ir/text.h"
#include "ir/traverse.h"

namespace tilewright {
namespace {

bool is_written(const Program& program, const Buffer& tensor) {
  const auto writes = [&](const Stmt& stmt) {
    if (const auto* op = stmt.as<TileOp>()) return op->output.buffer == tensor;
    return stmt.as<Store>() != nullptr && stmt.as<Store>()->buffer == tensor;
  };
  return std::any_of(program.launches.begin(), program.launches.end(),
                     [&](const Launch& launch) { return contains(launch.body, writes); });
}

bool holds(const Exprs& exprs, const Expr& wanted) {
  return std::any_of(exprs.begin(), exprs.end(), [&](const Expr& e) { return same(e, wanted); });
}

/// Whether each stride is a symbol of its own, rather than a size.
bool takes_any_strides(const Program& program, const Buffer& tensor) {
  const std::vector<Buffer> tensors = program.tensors();
  return std::all_of(tensor->layout.begin(), tensor->layout.end(), [&](const Stride& step) {
    return step.block == 1 && holds(program.symbols, step.stride) &&
           std::none_of(tensors.begin(), tensors.end(),
                        [&](const Buffer& other) { return holds(other->shape, step.stride); });
  });
}

bool is_row_major(const Buffer& tensor) {
  const Layout plain = row_major(tensor->shape);
  return std::equal(
      plain.begin(), plain.end(), tensor->layout.begin(),
      [](const Stride& a, const Stride& b) { return b.block == 1 && same(a.stride, b.stride); });
}

}  // namespace

Signature::Signature(const Program& program, const std::vector<int>& out_idx)
    : program_(program), scalars_(program.scalars()) {
  choose_outputs(out_idx);
  Slots slots(scalars_, program.tensors());
  for (int index = 0; index < std::ssize(program.parameters); ++index) {
    const Parameter& parameter = program.parameters[index];
    const bool returned = std::count(outputs_.begin(), outputs_.end(), index) > 0;
    const int argument = returned ? -1 : static_cast<int>(inputs_.size());
    if (!returned) inputs_.push_back(index);
    if (parameter.buffer.defined()) {
      add_tensor(parameter.buffer, argument, slots);
      if (!returned && tensors_.back().written) written_arguments_.push_back(argument);
    } else {
      scalar_slots_.push_back({argument, slots.of(parameter.scalar), parameter.dtype});
    }
  }
  for (const int output : outputs_)
    allocated_.push_back(slots.of(program.parameters[output].buffer));
  for (const Buffer& workspace : program.workspaces) {
    allocated_.push_back(slots.of(workspace));
    add_tensor(workspace, -1, slots);
  }
  bind_symbols(slots);
}

void Signature::choose_outputs(const std::vector<int>& out_idx) {
  const int count = static_cast<int>(program_.parameters.size());
  for (const int given : out_idx) {
    if (given < -count || given >= count) {
      throw ValueError(cat("out_idx ", given, " is out of range: ", program_.name, " has ", count,
                           " parameters"));
    }
    const int index = given < 0 ? given + count : given;
    const Parameter& parameter = program_.parameters[index];
    if (!parameter.buffer.defined()) {
      throw ValueError(cat("out_idx ", given, " names the scalar '", parameter.name(),
                           "'; only a tensor can be returned"));
    }
    if (std::count(outputs_.begin(), outputs_.end(), index) > 0) {
      throw ValueError(cat("out_idx names '", parameter.name(), "' twice"));
    }
    outputs_.push_back(index);
  }
}

void Signature::add_tensor(const Buffer& buffer, int argument, Slots& slots) {
  TensorSlot slot{.buffer = buffer,
                  .dtype = buffer->dtype,
                  .element_bytes = size_of(buffer->dtype),
                  .argument = argument,
                  .written = is_written(program_, buffer),
                  .shape = size_codes(buffer->shape, slots)};
  if (takes_any_strides(program_, buffer)) {
    for (const Stride& step : buffer->layout) slot.strides.push_back(slots.of(step.stride));
  } else if (argument >= 0 || !is_row_major(buffer)) {
    slot.shaped = false;
    slot.storage_size = ScalarCode::size(buffer.storage_size(), slots);
  }
  tensors_.push_back(std::move(slot));
}

void Signature::bind_symbols(Slots& slots) {
  std::set<int> bound;
  for (const ScalarSlot& slot : scalar_slots_) bound.insert(slot.scalar);
  for (TensorSlot& slot : tensors_) {
    bound.insert(slot.strides.begin(), slot.strides.end());
    for (int dim = 0; dim < slot.buffer.rank() && slot.argument >= 0 && slot.shaped; ++dim) {
      const Expr& extent = slot.buffer->shape[dim];
      if (extent.is(ExprKind::variable) && bound.insert(slots.of(extent)).second) {
        slot.binds.emplace_back(dim, slots.of(extent));
      }
    }
  }
  for (const Expr& symbol : scalars_) {
    if (bound.contains(slots.of(symbol))) continue;
    throw ValueError(cat(program_.name, ": no argument gives the size '", symbol->name,
                         "' a value; make it a whole extent of an input tensor, or a scalar "
                         "parameter"));
  }
}

std::vector<Contiguity> Signature::dense() const {
  std::vector<Contiguity> all;
  for (const TensorSlot& slot : tensors_) {
    all.push_back(slot.strides.empty() ? Contiguity::none : Contiguity::dense);
  }
  return all;
}

inline const TensorView& Signature::checked_view(const TensorSlot& slot,
                                                 const Argument& argument) const {
  const auto* view = std::get_if<TensorView>(&argument);
  if (view == nullptr || view->dtype != slot.dtype || (slot.written && !view->writable)) {
    refuse_view(slot, view);
  }
  if (slot.shaped ? view->rank != std::ssize(slot.shape)
                  : view->rank < 0 || view->rank > kMaxRank) {
    refuse_shape(slot, *view, nullptr);
  }
  return *view;
}

void Signature::bind(std::span<const Argument> arguments, Call& call, bool takes_cuda) const {
  if (arguments.size() != inputs_.size()) refuse_count(arguments.size());
  for (const ScalarSlot& slot : scalar_slots_) {
    call.scalars[slot.scalar] = scalar_value(slot, arguments[slot.argument]);
  }
  const int count = static_cast<int>(tensors_.size());
  bool on_host = true;
  for (int tensor = 0; tensor < count; ++tensor) {
    const TensorSlot& slot = tensors_[tensor];
    call.memory[tensor] = {};
    if (slot.argument < 0) continue;
    const TensorView& view = checked_view(slot, arguments[slot.argument]);
    for (const auto& [dim, symbol] : slot.binds) call.scalars[symbol] = view.shape[dim];
    call.memory[tensor].view = &view;
    on_host &= view.device == Device::cpu;
  }
  if (!on_host) check_devices(call, takes_cuda);
  for (int tensor = 0; tensor < count; ++tensor) {
    const TensorView* view = call.memory[tensor].view;
    if (view == nullptr) continue;
    const TensorSlot& slot = tensors_[tensor];
    bool fits = slot.shaped || view->elements() == slot.storage_size(call.scalars.data());
    for (int dim = 0; dim < view->rank; ++dim) {
      fits &= view->shape[dim] >= 0;
      if (slot.shaped) fits &= view->shape[dim] == slot.shape[dim](call.scalars.data());
    }
    if (!fits) refuse_shape(slot, *view, &call);
    place(tensor, *view, call);
  }
}

void Signature::check_devices(Call& call, bool takes_cuda) const {
  const auto place_of = [](const TensorView& view) -> std::string {
    if (view.device == Device::cuda) return cat("CUDA device ", view.queue.device);
    return view.device == Device::cpu ? "the CPU" : "another device";
  };
  std::string first;
  for (std::size_t tensor = 0; tensor < tensors_.size(); ++tensor) {
    const TensorView* view = call.memory[tensor].view;
    if (view == nullptr || view->device == Device::cpu) continue;
    if (view->device != Device::cuda || !takes_cuda) {
      throw ValueError(cat(about(tensors_[tensor].buffer->name), " must be on the CPU",
                           takes_cuda ? " or a CUDA device" : "", ", but is on ",
                           view->device == Device::cuda ? "a CUDA device" : "another device"));
    }
    if (call.on_device != nullptr) continue;
    call.on_device = view;
    first = tensors_[tensor].buffer->name;
  }
  for (std::size_t tensor = 0; tensor < tensors_.size(); ++tensor) {
    const TensorView* view = call.memory[tensor].view;
    // An empty tensor has no memory, so it may stand for an absent one anywhere.
    if (view == nullptr || view->elements() == 0 ||
        (view->device == Device::cuda && view->queue.device == call.on_device->queue.device)) {
      continue;
    }
    throw ValueError(cat(about(tensors_[tensor].buffer->name), " is on ", place_of(*view),
                         ", but '", first, "' is on ", place_of(*call.on_device)));
  }
}

void Signature::place(int tensor, const TensorView& view, Call& call) const {
  const TensorSlot& slot = tensors_[tensor];
  const bool takes_strides = !slot.strides.empty();
  std::int64_t elements = 1;
  bool dense = true;
  bool rows = true;
  for (int dim = view.rank - 1; dim >= 0; --dim) {
    // The stride of a unit dimension means nothing, so it must not call for other code.
    const std::int64_t stride = view.shape[dim] == 1 ? elements : view.strides[dim];
    if (takes_strides) call.scalars[slot.strides[dim]] = stride;
    dense &= stride == elements;
    if (dim == view.rank - 1) rows = dense;
    elements = saturating_mul(elements, view.shape[dim]);
  }
  dense |= elements == 0;
  if ((!dense && !takes_strides) || (view.data == nullptr && elements > 0)) {
    refuse_view(slot, &view);
  }
  const auto begin = reinterpret_cast<std::intptr_t>(view.data);
  const Span whole = elements == 0 ? Span{} : Span{begin, begin + elements * slot.element_bytes};
  call.data[tensor] = view.data;
  call.memory[tensor] = {&view, dense ? whole : span_of(view)};
  call.contiguity[tensor] = !takes_strides ? Contiguity::none
                            : dense        ? Contiguity::dense
                            : rows         ? Contiguity::rows
                                           : Contiguity::none;
}

std::int64_t Signature::bytes(int tensor, const Call& call) const {
  const TensorSlot& slot = tensors_[tensor];
  std::int64_t total = slot.element_bytes;
  if (!slot.shaped) return saturating_mul(total, slot.storage_size(call.scalars.data()));
  for (const ScalarCode& extent : slot.shape) {
    total = saturating_mul(total, extent(call.scalars.data()));
  }
  return total;
}

Tensor Signature::allocate(int tensor, bool zeroed, Call& call) const {
  const TensorSlot& slot = tensors_[tensor];
  std::array<std::int64_t, kMaxRank> shape{slot.storage_size(call.scalars.data())};
  const std::size_t rank = slot.shaped ? slot.shape.size() : 1;
  for (std::size_t dim = 0; dim < rank && slot.shaped; ++dim) {
    shape[dim] = slot.shape[dim](call.scalars.data());
  }
  try {
    Tensor result = call.on_device != nullptr
                        ? Tensor({shape.data(), rank}, slot.dtype, zeroed, *call.on_device)
                        : Tensor({shape.data(), rank}, slot.dtype, zeroed);
    place(tensor, result.view(), call);
    call.memory[tensor] = {};
    return result;
  } catch (const ValueError& error) {
    throw ValueError(cat(program_.name, ": cannot make '", slot.buffer->name, "' of shape ",
                         to_string(slot.buffer->shape), ": ", error.what()));
  }
}

Bits Signature::scalar_value(const ScalarSlot& slot, const Argument& argument) const {
  const auto* whole = std::get_if<std::int64_t>(&argument);
  const auto* real = std::get_if<double>(&argument);
  const auto subject = [&] {
    return cat(about(scalars_[slot.scalar]->name), " is a scalar of ", name(slot.dtype));
  };
  if (whole == nullptr && real == nullptr) throw TypeError(subject() + ", but got a tensor");
  if (is_float(slot.dtype)) {
    return whole != nullptr ? convert(*whole, DType::int64, slot.dtype)
                            : from_double(*real, slot.dtype);
  }
  if (real != nullptr) throw TypeError(cat(subject(), ", but got the float ", *real));
  if (*whole < lowest(slot.dtype) || *whole > highest(slot.dtype)) {
    throw ValueError(cat(subject(), ", from ", lowest(slot.dtype), " to ", highest(slot.dtype),
                         ", but got ", *whole));
  }
  return *whole;
}

std::string Signature::about(const std::string& parameter) const {
  return cat(program_.name, ": argument '", parameter, "'");
}

void Signature::refuse_count(std::size_t given) const {
  const auto name_of = [&](int index) { return program_.parameters[index].name(); };
  std::string message =
      cat(program_.name, " takes ", inputs_.size(), " argument", inputs_.size() == 1 ? " (" : "s (",
          join(inputs_, name_of), "), but got ", given);
  if (!outputs_.empty()) message += cat("; out_idx makes it return ", join(outputs_, name_of));
  throw TypeError(message);
}

void Signature::refuse_view(const TensorSlot& slot, const TensorView* view) const {
  const std::string subject = about(slot.buffer->name);
  if (view == nullptr) throw TypeError(subject + " must be a tensor, but got a scalar");
  if (view->dtype != slot.dtype) {
    throw TypeError(
        cat(subject, " must have dtype ", name(slot.dtype), ", not ", name(view->dtype)));
  }
  if (slot.written && !view->writable) {
    throw ValueError(subject + " is read-only, but the kernel writes it");
  }
  if (view->data == nullptr) throw ValueError(subject + " has no memory");
  throw ValueError(cat(subject,
                       " has a layout of its own, so it must be contiguous, but has strides ",
                       format_shape({view->strides.data(), shape_of(*view).size()})));
}

void Signature::refuse_shape(const TensorSlot& slot, const TensorView& view,
                             const Call* call) const {
  const std::string subject = about(slot.buffer->name);
  if (view.rank < 0 || view.rank > kMaxRank) {
    throw ValueError(cat(subject, " has ", view.rank, " dimensions; the limit is ", kMaxRank));
  }
  const Exprs& declared = slot.buffer->shape;
  std::string wanted = to_string(declared);
  if (call != nullptr && !std::all_of(declared.begin(), declared.end(),
                                      [](const Expr& e) { return e.is(ExprKind::constant); })) {
    std::vector<std::int64_t> values;
    for (const ScalarCode& extent : slot.shape) values.push_back(extent(call->scalars.data()));
    wanted += " = " + format_shape(values);
  }
  if (call != nullptr && !slot.shaped) {
    throw ValueError(cat(subject, " must hold the ", slot.storage_size(call->scalars.data()),
                         " elements that its layout takes for ", wanted, ", but has shape ",
                         format_shape(shape_of(view))));
  }
  throw ValueError(
      cat(subject, " must have shape ", wanted, ", not ", format_shape(shape_of(view))));
}

}  // namespace tilewright
