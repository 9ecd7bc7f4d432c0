#include <algorithm>
#include <optional>

#include "ir/scalar_ops.h"
#include "language/rounding.h"
#include "language/shapes.h"
#include "language/state.h"

namespace tilewright {
namespace {

using Formula = std::function<Expr(const Exprs&)>;

/// `formula` gets one element of each buffer, and each scalar as it is.
TileOp elementwise(Pairing& pairing, const std::vector<Operand>& inputs, const Operand& dst,
                   const Formula& formula) {
  TileOp op{.kind = TileOpKind::map, .output = region_of(dst)};
  Exprs values;
  for (const Operand& input : inputs) {
    if (input.is_scalar()) {
      values.push_back(input);
    } else {
      values.push_back(element(static_cast<int>(op.inputs.size()), input.dtype()));
      op.inputs.push_back(region_of(input));
    }
  }
  pairing.broadcast(op.inputs, op.output);
  op.value = round_to(formula(values), dst.dtype());
  return op;
}

/// The dtype that scalars take: that of the tiles among the operands, or else the destination's.
DType tile_type(std::span<const Operand> operands, const Operand& dst) {
  std::optional<DType> tiles;
  std::optional<DType> points;
  for (const Operand& operand : operands) {
    if (operand.is_scalar()) continue;
    std::optional<DType>& kind = operand.is_point() ? points : tiles;
    kind = promote(kind.value_or(operand.dtype()), operand.dtype());
  }
  return tiles.value_or(points.value_or(dst.dtype()));
}

/// A scalar in the dtype of the tiles, unless that would lose its fraction or its high bits.
/// `modular` says that the result depends on its low bits alone.
Expr as_tile_scalar(const Expr& value, DType dtype, bool modular) {
  if (is_float(dtype)) return cast(value, dtype);
  Expr converted = cast(value, dtype);
  if (value.is(ExprKind::constant)) {
    const bool exact = to_double(converted->value, dtype) == to_double(value->value, value.dtype());
    return exact || (modular && !is_float(value.dtype())) ? converted : value;
  }
  if (is_float(value.dtype()) || dtype == DType::boolean) return value;
  return modular ? converted : value;
}

/// The values of `operands` with their scalars converted.
Exprs with_tile_scalars(std::span<const Operand> operands, Exprs values, const Operand& dst,
                        bool modular = false) {
  DType dtype = tile_type(operands, dst);
  if (modular && is_integer(dtype) && is_integer(dst.dtype())) dtype = promote(dtype, dst.dtype());
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (operands[i].is_scalar() || operands[i].is_point()) {
      values[i] = as_tile_scalar(values[i], dtype, modular);
    }
  }
  return values;
}

Expr on_bits(Op op, Exprs values) {
  const DType dtype = promote(values.front().dtype(), values.back().dtype());
  if (!is_float(dtype)) return call(op, std::move(values));
  for (Expr& value : values) value = bitcast(cast(value, dtype), same_width_integer(dtype));
  return bitcast(call(op, std::move(values)), dtype);
}

/// Works in the destination's dtype if that is the wider, so that the result is rounded once.
Expr widened(Op op, Exprs values, DType dst) {
  DType dtype = promote(values.front().dtype(), values.back().dtype());
  if (values.front()->literal || values.back()->literal) dtype = call(Op::add, values).dtype();
  if (op == Op::fma) dtype = call(op, values).dtype();
  if (info(op).type != OpClass::comparison && dst != dtype && dst != DType::boolean) {
    if (is_float(dtype) || is_float(dst)) {
      const DType wide = promote(dtype, dst);
      if (op != Op::shl && op != Op::shr) dtype = compute_type(wide);
    } else {
      dtype = promote(dtype, dst);
    }
  }
  for (Expr& value : values) value = cast(value, dtype);
  return call(op, std::move(values));
}

}  // namespace

void Builder::apply(Op op, const std::vector<Operand>& inputs, const Operand& dst, Here where) {
  const auto formula = [&](Exprs values) {
    if (op == Op::select) {
      const Exprs arms = with_tile_scalars(std::span(inputs).last(2), {values[1], values[2]}, dst);
      return select(values[0], arms[0], arms[1]);
    }
    const bool bitwise = info(op).type == OpClass::bitwise;
    const bool wraps = (op == Op::add || op == Op::sub || op == Op::mul || op == Op::shl) &&
                       is_integer(dst.dtype());
    if (op == Op::shl && inputs[1].is_scalar() && is_integer(values[1].dtype()))
      values[1] = min(values[1], 64);
    const Exprs operands = with_tile_scalars(inputs, values, dst, bitwise || wraps);
    return bitwise ? on_bits(op, operands) : widened(op, operands, dst.dtype());
  };
  at(where, [&] {
    require(std::ssize(inputs) == info(op).arity, name(op), " takes ", info(op).arity,
            " inputs, not ", inputs.size());
    state_->emit(elementwise(state_->pairing, inputs, dst, formula), where);
  });
}

void Builder::map(const std::vector<Operand>& inputs, const Operand& dst,
                  const std::function<Expr(const Exprs&)>& formula, Here where) {
  const auto converted = [&](const Exprs& values) {
    return formula(with_tile_scalars(inputs, values, dst));
  };
  at(where, [&] { state_->emit(elementwise(state_->pairing, inputs, dst, converted), where); });
}

void Builder::clamp(const Operand& src, const Operand& low, const Operand& high, const Operand& dst,
                    Here where) {
  map(
      {src, low, high}, dst, [](const Exprs& x) { return min(max(x[0], x[1]), x[2]); }, where);
}

void Builder::convert(const Operand& src, const Operand& dst, Rounding rounding, Here where) {
  const auto formula = [&](const Exprs& x) {
    const bool whole = src.dtype() == DType::float32 && dst.dtype() == DType::float32;
    return whole ? round_whole(x[0], rounding) : round_to(x[0], dst.dtype(), rounding);
  };
  at(where, [&] { state_->emit(elementwise(state_->pairing, {src}, dst, formula), where); });
}

void Builder::fill(const Operand& src, const Operand& dst, Here where) {
  at(where, [&] {
    state_->emit(elementwise(state_->pairing, {src}, dst, [](const Exprs& x) { return x[0]; }),
                 where);
  });
}

void Builder::arange(const Operand& dst, const Exprs& strides, const Expr& offset, Here where) {
  at(where, [&] {
    const Region region = squeezed_to(region_of(dst), strides.size());
    require(strides.size() == region.axes.size(), "arange needs a stride for each axis of ",
            describe(region), ", but got ", to_string(strides));
    Expr value = to_index(offset);
    for (int axis = 0; axis < std::ssize(strides); ++axis) {
      value = value + position(axis) * to_index(strides[axis]);
    }
    state_->emit({TileOpKind::map, {}, region, cast(value, dst.dtype())}, where);
  });
}

}  // namespace tilewright
