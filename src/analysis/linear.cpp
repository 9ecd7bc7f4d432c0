#include "analysis/linear.h"

#include <algorithm>

#include "ir/traverse.h"

namespace tilewright {
namespace {

/// Products of longer sums stay atoms, so that nesting cannot explode.
constexpr std::size_t kMaxProductTerms = 9;

std::int64_t multiply_add(std::int64_t a, std::int64_t b, std::int64_t c) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(a) * b + c);
}

Linear atom(const Expr& expr) { return {{{expr, 1}}}; }

void collect_factors(const Expr& product, Exprs& factors) {
  if (!product.is(Op::mul)) return factors.push_back(product);
  for (const Expr& operand : product->operands) collect_factors(operand, factors);
}

Expr monomial(const Expr& a, const Expr& b) {
  Exprs factors;
  collect_factors(a, factors);
  collect_factors(b, factors);
  std::sort(factors.begin(), factors.end(), ExprLess());
  Expr product = factors[0];
  for (std::size_t i = 1; i < factors.size(); ++i) product = product * factors[i];
  return product;
}

Linear product(const Linear& a, const Linear& b) {
  if (a.terms.size() * b.terms.size() > kMaxProductTerms) return atom(a.expr() * b.expr());
  Linear result = Linear().plus(b, a.constant).plus({a.terms}, b.constant);
  for (const Linear::Term& x : a.terms) {
    for (const Linear::Term& y : b.terms) {
      result = result.plus(atom(monomial(x.atom, y.atom)), multiply_add(x.factor, y.factor, 0));
    }
  }
  return result;
}

/// Turns (x // c) * c + x % c back into x, which is how a flat index survives a reshape.
Linear recombined(const Linear& form) {
  for (const Linear::Term& term : form.terms) {
    if (!term.atom.is(Op::floormod)) continue;
    const Expr& whole = term.atom->operands[0];
    const std::int64_t divisor = term.atom->operands[1].as_int().value_or(0);
    if (divisor <= 0) continue;
    const Expr quotient = floordiv(whole, divisor);
    if (form.factor_of(quotient) != multiply_add(term.factor, divisor, 0)) continue;
    return recombined(
        form.without(term.atom).without(quotient).plus(Linear::of(whole), term.factor));
  }
  return form;
}

}  // namespace

Linear Linear::of(const Expr& expr) {
  if (const auto value = expr.as_int()) return {{}, *value};
  if (expr.is(Op::neg)) return Linear().plus(of(expr->operands[0]), -1);
  if (expr.is(Op::mul)) return product(of(expr->operands[0]), of(expr->operands[1]));
  if (!expr.is(Op::add) && !expr.is(Op::sub)) return atom(expr);
  return recombined(of(expr->operands[0]).plus(of(expr->operands[1]), expr.is(Op::add) ? 1 : -1));
}

std::optional<Linear> Linear::slack(const Expr& comparison) {
  if (!comparison.is(Op::lt) && !comparison.is(Op::le)) return std::nullopt;
  const Exprs& sides = comparison->operands;
  if (is_float(sides[0].dtype())) return std::nullopt;
  const auto side = [&](int i) { return of(cast(sides[i], DType::int64)); };
  return side(1).plus(side(0), -1).plus({{}, comparison.is(Op::lt) ? -1 : 0});
}

Expr Linear::expr() const {
  const auto subtracted = [](std::int64_t value) { return value < 0 && value != INT64_MIN; };
  Expr sum = to_index(0);
  for (const Term& term : terms) {
    if (!subtracted(term.factor)) sum = sum + term.atom * term.factor;
  }
  sum = subtracted(constant) ? sum - -constant : sum + constant;
  for (const Term& term : terms) {
    if (subtracted(term.factor)) sum = sum - term.atom * -term.factor;
  }
  return sum;
}

std::int64_t Linear::factor_of(const Expr& atom) const {
  for (const Term& term : terms) {
    if (same(term.atom, atom)) return term.factor;
  }
  return 0;
}

Linear Linear::plus(const Linear& other, std::int64_t factor) const {
  Linear sum = *this;
  sum.constant = multiply_add(other.constant, factor, constant);
  for (const Term& term : other.terms) {
    auto place = std::find_if(sum.terms.begin(), sum.terms.end(),
                              [&](const Term& own) { return compare(own.atom, term.atom) >= 0; });
    if (place == sum.terms.end() || !same(place->atom, term.atom)) {
      place = sum.terms.insert(place, {term.atom, 0});
    }
    place->factor = multiply_add(term.factor, factor, place->factor);
    if (place->factor == 0) sum.terms.erase(place);
  }
  return sum;
}

Linear Linear::without(const Expr& atom) const {
  Linear rest = *this;
  std::erase_if(rest.terms, [&](const Term& term) { return same(term.atom, atom); });
  return rest;
}

bool is_sum(const Expr& expr) {
  return expr.dtype() == DType::int64 &&
         (expr.is(Op::add) || expr.is(Op::sub) || expr.is(Op::mul) || expr.is(Op::neg));
}

std::optional<Expr> stride_in(const Expr& expr, const Expr& var) {
  Linear stride;
  for (const Linear::Term& term : Linear::of(expr).terms) {
    Exprs factors;
    collect_factors(term.atom, factors);
    const auto varies = [&](const Expr& factor) { return uses(factor, var); };
    const auto moving = std::find_if(factors.begin(), factors.end(), varies);
    if (moving == factors.end()) continue;
    if (!same(*moving, var) || std::any_of(moving + 1, factors.end(), varies)) return std::nullopt;
    stride = stride.plus(Linear::of(substitute(term.atom, {{var, to_index(1)}})), term.factor);
  }
  return stride.expr();
}

std::optional<std::int64_t> constant_stride_in(const Expr& expr, const Expr& var) {
  const std::optional<Expr> stride = stride_in(expr, var);
  return stride ? stride->as_int() : std::nullopt;
}

}  // namespace tilewright
