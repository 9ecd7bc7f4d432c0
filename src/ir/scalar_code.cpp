#include "ir/scalar_code.h"

#include <array>

#include "ir/scalar_ops.h"

namespace tilewright {

Slots::Slots(const Exprs& variables, const std::vector<Buffer>& buffers) {
  for (const Expr& var : variables) of(var);
  for (const Buffer& buffer : buffers) of(buffer);
}

int Slots::of(const Expr& var) {
  const auto [entry, added] = variable_slots_.try_emplace(var->value, variables_.size());
  if (added) variables_.push_back(var);
  return entry->second;
}

int Slots::of(const Buffer& buffer) {
  const auto [entry, added] = buffer_slots_.try_emplace(buffer, buffers_.size());
  if (added) buffers_.push_back(buffer);
  return entry->second;
}

ScalarCode::ScalarCode(const Expr& expr, Slots& slots, bool saturate)
    : kind_(expr->kind), value_(expr->value), expr_(expr) {
  if (kind_ == ExprKind::element || kind_ == ExprKind::position) {
    throw InternalError(to_string(expr) + " is outside a formula");
  }
  if (kind_ == ExprKind::variable) value_ = slots.of(expr);
  if (kind_ == ExprKind::load) value_ = slots.of(expr->buffer);
  for (const Expr& operand : expr->operands) operands_.push_back({operand, slots, saturate});

  if (kind_ == ExprKind::call && operands_.size() == 2 &&
      expr->operands[0].dtype() == DType::int64 && info(expr->op).type != OpClass::shift) {
    integer_ = info(expr->op).integer;
    if (saturate && expr->op == Op::add) integer_ = saturating_add;
    if (saturate && expr->op == Op::mul) integer_ = saturating_mul;
  }
}

Bits ScalarCode::compute(const Bits* values, Loader* loader) const {
  const auto operand = [&](std::size_t i) { return operands_[i](values, loader); };
  if (integer_ != nullptr) {
    const Bits first = operand(0);
    return integer_(first, operand(1));
  }
  if (kind_ == ExprKind::call && expr_->op == Op::select) return operand(operand(0) != 0 ? 1 : 2);

  std::array<Bits, kMaxRank> known;
  for (std::size_t i = 0; i < operands_.size(); ++i) known[i] = operand(i);
  if (kind_ == ExprKind::load) return loader->load(static_cast<int>(value_), known.data());

  const std::array<const Bits*, 3> addresses{&known[0], &known[1], &known[2]};
  Bits result = 0;
  apply_call(*expr_.get(), {addresses.data(), operands_.size()}, &result, 1);
  return result;
}

std::vector<ScalarCode> scalar_codes(const Exprs& exprs, Slots& slots) {
  std::vector<ScalarCode> codes;
  for (const Expr& expr : exprs) codes.emplace_back(expr, slots);
  return codes;
}

std::vector<ScalarCode> size_codes(const Exprs& exprs, Slots& slots) {
  std::vector<ScalarCode> codes;
  for (const Expr& expr : exprs) codes.push_back(ScalarCode::size(expr, slots));
  return codes;
}

}  // namespace tilewright
