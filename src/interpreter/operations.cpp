#include "interpreter/operations.h"

#include <algorithm>

#include "ir/scalar_ops.h"

namespace tilewright::interpreter {
namespace {

Values converted(Values values, DType from, DType to) {
  if (from != to) {
    for (Bits& value : values) value = convert(value, from, to);
  }
  return values;
}

/// `Sum` is double, or uint64, which wraps.
template <class Sum>
Values gemm(const std::vector<Window>& windows, const std::vector<Values>& inputs,
            const Window& output, const Values& old) {
  constexpr bool kReal = std::is_floating_point_v<Sum>;
  const auto widened = [](const Values& values, DType dtype) {
    std::vector<Sum> wide(values.size());
    for (std::size_t i = 0; i < values.size(); ++i) {
      wide[i] = kReal ? static_cast<Sum>(to_double(values[i], dtype)) : static_cast<Sum>(values[i]);
    }
    return wide;
  };
  const std::vector<Sum> a = widened(inputs[0], windows[0].dtype());
  const std::vector<Sum> b = widened(inputs[1], windows[1].dtype());
  std::vector<Sum> c = widened(old, output.dtype());

  const std::int64_t rows = output.extents[0];
  const std::int64_t columns = output.extents[1];
  const std::int64_t depth = windows[0].extents[1];
  if (windows[0].extents[0] != rows || windows[1].extents != Extents{depth, columns}) {
    throw InternalError("a gemm's operands differ in size");
  }
  for (std::int64_t i = 0; i < rows; ++i) {
    for (std::int64_t k = 0; k < depth; ++k) {
      const Sum factor = a[i * depth + k];
      for (std::int64_t j = 0; j < columns; ++j) c[i * columns + j] += factor * b[k * columns + j];
    }
  }

  Values result(c.size());
  for (std::size_t i = 0; i < c.size(); ++i) {
    result[i] = kReal ? from_double(static_cast<double>(c[i]), output.dtype())
                      : convert(static_cast<Bits>(c[i]), DType::int64, output.dtype());
  }
  return result;
}

}  // namespace

void reduce(Op combine, DType dtype, const Values& values, const Extents& from, const Extents& to,
            Values& totals) {
  Extents position(from.size());
  for (const Bits value : values) {
    std::int64_t cell = 0;
    for (std::size_t axis = 0; axis < to.size(); ++axis) {
      cell = cell * to[axis] + (to[axis] == 1 ? 0 : position[axis]);
    }
    totals[cell] = apply_binary(combine, dtype, totals[cell], value);
    for (std::size_t axis = from.size(); axis-- > 0 && ++position[axis] == from[axis];) {
      position[axis] = 0;
    }
  }
}

void scan(Op combine, DType dtype, std::int64_t length, Values& values) {
  Bits total = 0;
  for (std::int64_t i = 0; i < std::ssize(values); ++i) {
    if (i % length == 0) total = identity(combine, dtype);
    values[i] = total = apply_binary(combine, dtype, total, values[i]);
  }
}

Values gather(const Memory& memory, const Window& source, const Values& elements,
              const Window& picks, const Values& indices) {
  const std::int64_t length = source.extents.back();
  Values picked(indices.size());
  for (std::int64_t i = 0; i < std::ssize(indices); ++i) {
    memory.check(source.region->buffer->name, source.region->axes.back().dim, indices[i], length);
    picked[i] = elements[i / picks.extents.back() * length + indices[i]];
  }
  return picked;
}

RegionCode::RegionCode(const Region& region, Slots& slots)
    : region_(&region),
      array_(slots.of(region.buffer)),
      origin_(scalar_codes(region.origin, slots)),
      extents_(scalar_codes(region.extents(), slots)) {}

void RegionCode::operator()(const State& state, Window& window) const {
  const Bits* variables = state.variables.data();
  window.region = region_;
  window.array = array_;
  window.owner = state.owners[array_];
  window.origin.resize(origin_.size());
  window.extents.resize(extents_.size());
  for (std::size_t i = 0; i < origin_.size(); ++i) window.origin[i] = origin_[i](variables);
  for (std::size_t i = 0; i < extents_.size(); ++i) {
    window.extents[i] = std::max<Bits>(extents_[i](variables), 0);
  }
}

Operation::Operation(const TileOp& op, Slots& slots)
    : op_(&op), output_(op.output, slots), accumulate_(op.accumulate, slots) {
  for (const Region& input : op.inputs) inputs_.emplace_back(input, slots);
  if (op.kind != TileOpKind::gemm) formula_.emplace(op.value, slots);
}

void Operation::run(State& state) const {
  auto& [inputs, output, accumulates] = state.operands;
  inputs.resize(inputs_.size());
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    inputs_[i](state, inputs[i]);
    state.memory.check(inputs[i]);
  }
  output_(state, output);
  accumulates = accumulate_(state.variables.data()) != 0;
  std::optional<Window> whole;
  if (op_->kind == TileOpKind::reduce) {
    whole = output;
    for (std::size_t axis = 0; axis < output.extents.size(); ++axis) {
      if (op_->output.axes[axis].step == 0) output.extents[axis] = 1;
    }
  }
  state.memory.check(output);
  if (state.statement().aliasing == Aliasing::begins) state.owners[output.array] = inputs[0].owner;

  // A gather checks its indices, whether or not the result is wanted.
  if (!state.memory.array(output.array).has_values && op_->kind != TileOpKind::gather) {
    return state.tell(&Observer::operate, state.operands, nullptr);
  }
  const Values result = compute(state, whole ? *whole : output);
  state.tell(&Observer::operate, state.operands, &result);
  if (op_->kind == TileOpKind::atomic_add) return state.memory.add(output, result);
  state.memory.write(output, result);
}

Values Operation::compute(const State& state, const Window& whole) const {
  const Memory& memory = state.memory;
  const Bits* variables = state.variables.data();
  const std::vector<Window>& windows = state.operands.inputs;
  const Window& output = state.operands.output;
  const bool accumulate = state.operands.accumulates;
  std::vector<Values> inputs;
  inputs.reserve(windows.size());
  for (const Window& window : windows) inputs.push_back(memory.read(window));

  const DType dtype = formula_ ? op_->value.dtype() : output.dtype();
  const auto formula = [&](const Window& over) { return (*formula_)(inputs, over, variables); };
  Values result;
  switch (op_->kind) {
    case TileOpKind::copy:
    case TileOpKind::map:
    case TileOpKind::pack:
    case TileOpKind::atomic_add:
      result =
          op_->value.is(ExprKind::element) ? std::move(inputs[op_->value->value]) : formula(output);
      break;
    case TileOpKind::reshape:
      result = formula(windows[0]);
      break;
    case TileOpKind::gather:
      inputs[0] = gather(memory, windows[0], inputs[0], windows[1], inputs[1]);
      result = formula(output);
      break;
    case TileOpKind::reduce:
      result = accumulate ? converted(memory.read(output), output.dtype(), dtype)
                          : Values(output.cells(), identity(op_->combine, dtype));
      reduce(op_->combine, dtype, formula(whole), whole.extents, output.extents, result);
      break;
    case TileOpKind::scan:
      result = formula(output);
      scan(op_->combine, dtype, output.extents.empty() ? 1 : output.extents.back(), result);
      break;
    case TileOpKind::gemm:
      result = accumulate ? memory.read(output) : Values(output.cells());
      result = is_float(dtype) ? gemm<double>(windows, inputs, output, result)
                               : gemm<std::uint64_t>(windows, inputs, output, result);
      break;
  }
  return converted(std::move(result), dtype, output.dtype());
}

}  // namespace tilewright::interpreter
