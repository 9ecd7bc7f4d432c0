#include "analysis/facts.h"
#include "analysis/linear.h"
#include "ir/scalar_ops.h"
#include "ir/traverse.h"

namespace tilewright {
namespace {

/// Moves whole multiples of a constant divisor out of a floordiv or floormod.
Expr simplify_division(const Expr& expr, const Facts& facts) {
  const std::int64_t divisor = expr->operands[1].as_int().value_or(0);
  if (divisor <= 0 || expr->operands[0]->wraps()) return expr;
  const Linear dividend = Linear::of(expr->operands[0]);
  Linear quotient{{}, apply_binary(Op::floordiv, DType::int64, dividend.constant, divisor)};
  for (const auto& [atom, factor] : dividend.terms) {
    if (factor % divisor == 0) quotient.terms.push_back({atom, factor / divisor});
  }
  const Expr rest = dividend.plus(quotient, -divisor).expr();
  const Interval range = facts.range(rest);
  const bool is_remainder = range.low >= 0 && range.high < divisor;
  if (expr.is(Op::floormod)) return is_remainder ? rest : rest % divisor;
  return is_remainder ? quotient.expr()
                      : Linear::of(quotient.expr() + floordiv(rest, divisor)).expr();
}

Expr simplify_extremum(const Expr& expr, const Facts& facts) {
  const Expr& a = expr->operands[0];
  const Expr& b = expr->operands[1];
  if (facts.proves(a <= b)) return expr.is(Op::min) ? a : b;
  if (facts.proves(b <= a)) return expr.is(Op::min) ? b : a;
  return compare(a, b) <= 0 ? expr : call(expr->op, {b, a});
}

/// A sum of simplified atoms, so that a long sum is put in order only once.
Expr simplify_terms(const Expr& expr, const Facts& facts) {
  if (!is_sum(expr)) return facts.simplify(expr);
  Exprs operands;
  for (const Expr& operand : expr->operands) operands.push_back(simplify_terms(operand, facts));
  return with_operands(expr, std::move(operands));
}

bool is_index(const Expr& expr) { return expr.dtype() == DType::int64 && !expr->reads; }

}  // namespace

Expr Facts::simplify(const Expr& expr) const {
  if (expr.is(ExprKind::variable) && expr.dtype() == DType::int64) {
    const Interval known = range(expr);
    return known.low == known.high ? to_index(known.low) : expr;
  }
  if (expr.is(Op::select)) {
    const Expr condition = simplify(expr->operands[0]);
    return select(condition, assuming(condition).simplify(expr->operands[1]),
                  assuming(!condition).simplify(expr->operands[2]));
  }
  if (is_sum(expr)) {
    const Expr terms = simplify_terms(expr, *this);
    return terms->reads ? terms : Linear::of(terms).expr();
  }

  Exprs operands;
  for (const Expr& operand : expr->operands) operands.push_back(simplify(operand));
  Expr result = with_operands(expr, std::move(operands));
  if (!result.is(ExprKind::call) || !is_index(result->operands.front()) ||
      !is_index(result->operands.back())) {
    return result;
  }
  if (result.is(Op::floordiv) || result.is(Op::floormod)) return simplify_division(result, *this);
  if (result.is(Op::min) || result.is(Op::max)) return simplify_extremum(result, *this);
  if (info(result->op).type == OpClass::comparison) {
    if (proves(result)) return true;
    if (proves(!result)) return false;
  }
  return result;
}

}  // namespace tilewright
