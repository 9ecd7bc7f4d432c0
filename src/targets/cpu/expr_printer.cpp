#include "targets/cpu/expr_printer.h"

#include <array>
#include <bit>

#include "analysis/facts.h"
#include "analysis/lanes.h"
#include "analysis/linear.h"

namespace tilewright::cpu {

void ExprPrinter::set_lanes(Expr var, ExprSet varying, Facts facts) {
  lane_facts_ = std::move(facts);
  lane_ = std::move(var);
  varying_ = std::move(varying);
}

bool ExprPrinter::varies(const Expr& expr) const {
  return has_lanes() && varies_with(expr, lane_, varying_);
}

std::string ExprPrinter::scalar(const Expr& expr, const Mask& mask) {
  std::string value = text(expr);
  if (!expr->reads || !mask.may_be_empty) return value;
  return cat("(any(", mask.name, ") ? ", value, " : ", type_name(expr.dtype()), "{})");
}

std::string ExprPrinter::number(const Expr& expr, const Mask& mask) {
  const bool fixed = expr.as_int().value_or(INT64_MIN) != INT64_MIN;
  return fixed ? cat("Fixed<", expr->value, ">()") : scalar(expr, mask);
}

std::string ExprPrinter::load_text(const Expr& load) {
  return cat("read(", address(load->buffer, load->operands), ')');
}

std::string ExprPrinter::vector(const Expr& expr, const Mask& mask) {
  if (!varies(expr)) return cat("splat(", scalar(expr, mask), ')');
  if (same(expr, lane_)) return cat("(splat(", out_.name(expr), ") + iota<i64>())");
  if (expr.is(ExprKind::variable)) return out_.name(expr);
  if (expr.is(ExprKind::load)) {
    constexpr std::array kLoads{"load", "load_strided", "gather"};
    const auto [pattern, arguments] = memory(expr->buffer, expr->operands, mask);
    return cat(kLoads[static_cast<int>(pattern)], '(', arguments, mask.argument(), ')');
  }
  if (expr.is(Op::select)) return vector_select(expr, mask);
  if (std::string text = lane_arithmetic(expr, mask); !text.empty()) return text;
  std::vector<std::string> operands;
  for (const Expr& operand : expr->operands) operands.push_back(vector(operand, mask));
  return call_text(expr, operands);
}

std::string ExprPrinter::vector_select(const Expr& expr, const Mask& mask) {
  const Expr& if_true = expr->operands[1];
  const Expr& if_false = expr->operands[2];
  const std::string test = vector(expr->operands[0], mask);
  const bool else_zero = if_false.is(ExprKind::constant) && if_false->value == 0;
  if (if_true.is(ExprKind::load) && varies(if_true) && else_zero) {
    return vector(if_true, narrowed(mask, test));
  }
  const std::string chosen = narrowed({}, test).name;
  const std::string first = vector(if_true, if_true->reads ? narrowed(mask, chosen) : mask);
  const std::string second =
      vector(if_false, if_false->reads ? narrowed(mask, cat("bit_not(", chosen, ')')) : mask);
  return cat("select(", chosen, ", ", first, ", ", second, ')');
}

std::string ExprPrinter::lane_arithmetic(const Expr& expr, const Mask& mask) {
  const Expr& first = expr->operands[0];
  const std::int64_t divisor = expr->operands.back().as_int().value_or(0);
  if (divisor > 0 && std::has_single_bit<std::uint64_t>(divisor)) {
    const int bits = std::countr_zero<std::uint64_t>(divisor);
    if (expr.is(Op::floordiv)) return vector(call(Op::shr, {first, bits}), mask);
    if (expr.is(Op::floormod)) return vector(call(Op::bit_and, {first, divisor - 1}), mask);
  }
  if (first.dtype() != DType::int64 || expr->reads || varies_with(expr, {}, varying_)) return "";
  if (expr.is(Op::cast) && expr.dtype() == DType::int32) {
    const std::optional<Expr> stride = stride_in(first, lane_);
    if (!stride) return "";
    return cat("(splat(", scalar(expr), ") + iota<i32>() * ",
               vector(cast(*stride, DType::int32), mask), ')');
  }
  const std::optional<Linear> slack = Linear::slack(expr);
  if (!slack || first->wraps() || expr->operands[1]->wraps()) return "";
  const Expr room = slack->expr();
  const std::int64_t stride = constant_stride_in(room, lane_).value_or(0);
  if (stride == -1) return cat("lanes_below(", scalar(room + 1), ')');
  return stride == 1 ? cat("bit_not(lanes_below(", scalar(-room), "))") : "";
}

Mask ExprPrinter::narrowed(const Mask& mask, const std::string& condition) {
  Mask result{out_.fresh("mask"), true};
  out_.line("const Vec<bool> ", result.name, " = ",
            mask.name.empty() ? condition : cat("bit_and(", mask.name, ", ", condition, ')'), ';');
  return result;
}

std::string ExprPrinter::address(const Buffer& buffer, const Exprs& indices) {
  const Expr offset = Facts().simplify(buffer.offset(indices));
  return offset.equals(0) ? out_.name(buffer) : cat(out_.name(buffer), " + (", scalar(offset), ')');
}

ExprPrinter::Memory ExprPrinter::memory(const Buffer& buffer, const Exprs& indices,
                                        const Mask& mask) {
  const Expr offset = offset_of(buffer, indices, lane_facts_);
  const auto pointer = [&](const Expr& start) {
    return cat(out_.name(buffer), " + (", scalar(start, mask), ')');
  };
  if (const std::optional<Expr> stride =
          lane_stride(buffer, indices, lane_, varying_, lane_facts_)) {
    if (stride->equals(1)) return {Pattern::contiguous, pointer(offset)};
    return {Pattern::strided, cat(pointer(offset), ", ", number(*stride, mask))};
  }
  Linear uniform = Linear::of(offset);
  Linear moving{uniform.terms};
  std::erase_if(uniform.terms, [&](const Linear::Term& term) { return varies(term.atom); });
  std::erase_if(moving.terms, [&](const Linear::Term& term) { return !varies(term.atom); });
  Expr offsets = moving.expr();
  if (offsets.is(Op::cast) && compute_type(offsets->operands[0].dtype()) == DType::int32) {
    offsets = cast(offsets->operands[0], DType::int32);
  }
  return {Pattern::scattered, cat(pointer(uniform.expr()), ", ", vector(offsets, mask))};
}

std::string ExprPrinter::vector_store(const Store& store, const Mask& mask) {
  constexpr std::array kStores{"store", "store_strided", "scatter"};
  const std::string value = vector(store.value, mask);
  const auto [pattern, arguments] = memory(store.buffer, store.indices, mask);
  return cat(kStores[static_cast<int>(pattern)], '(', arguments, ", ", value, mask.argument(),
             ");");
}

}  // namespace tilewright::cpu
