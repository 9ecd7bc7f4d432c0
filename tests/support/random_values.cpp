#include "support/random_values.h"

#include <cmath>

namespace tilewright::test {
namespace {

Expr as_integer(const Expr& x) { return is_integer(x.dtype()) ? x : cast(x, int32); }
Expr as_float(const Expr& x) { return is_float(x.dtype()) ? x : cast(x, float32); }

/// On the nine tamed values, six times any of these is far from a tie, so their errors round away.
Expr rounded_function(Dice& dice, const Expr& x) {
  const Op op = dice.one_of({Op::exp, Op::tanh, Op::sigmoid, Op::erf, Op::sin, Op::cos});
  return call(Op::rint, {call(op, {cast(tamed(x), float32)}) * 6});
}

Expr unary(Dice& dice, const Expr& x) {
  switch (dice.below(8)) {
    case 0:
      return call(dice.one_of({Op::neg, Op::abs}), {x});
    case 1:
      return call(dice.one_of({Op::floor, Op::ceil, Op::trunc, Op::rint, Op::round}),
                  {as_float(x)});
    case 2:
      return call(Op::sqrt, {call(Op::abs, {as_float(x)})});
    case 3:
      return rounded_function(dice, x);
    case 4:
      return call(dice.one_of({Op::shl, Op::shr}), {as_integer(x), dice.below(6)});
    case 5:
      return as_float(x) * dice.one_of({0.3, -1.7, 0.5});
    case 6:
      return x + dice.between(1, 5);
    default:
      return cast(x, dice.any_dtype());
  }
}

Expr binary(Dice& dice, const Expr& x, const Expr& y) {
  switch (dice.below(8)) {
    case 0:
      return as_float(x) / select(as_float(y) == 0, 3, as_float(y));
    case 1: {
      const Op op = dice.one_of({Op::floordiv, Op::floormod, Op::div, Op::bit_xor, Op::bit_and});
      return call(op, {as_integer(x), as_integer(y)});
    }
    default:
      return call(dice.one_of({Op::add, Op::add, Op::sub, Op::mul, Op::min, Op::max}), {x, y});
  }
}

}  // namespace

Expr tamed(const Expr& value) { return cast(value, int32) % 9 - 4; }

Expr random_formula(Dice& dice, const std::function<Expr()>& leaf, int depth) {
  if (depth == 0) return leaf();
  const Expr x = random_formula(dice, leaf, depth - 1);
  if (dice.percent(30)) return unary(dice, x);
  const Expr y = random_formula(dice, leaf, dice.below(depth));
  return dice.percent(15) ? select(random_condition(dice, leaf, 0), x, y) : binary(dice, x, y);
}

Expr random_condition(Dice& dice, const std::function<Expr()>& leaf, int depth) {
  const Expr x = random_formula(dice, leaf, depth);
  const Expr y = dice.percent(50) ? leaf() : Expr(dice.below(4));
  Expr condition = call(dice.one_of({Op::lt, Op::lt, Op::le, Op::ne}), {x, y});
  if (dice.percent(40)) condition = !condition;
  if (dice.percent(80)) return condition;
  const Expr other = random_condition(dice, leaf, 0);
  return dice.percent(50) ? condition && other : condition || other;
}

Bits random_element(Dice& dice, DType dtype, bool small) {
  if (small) return from_double(dice.between(-4, 4), dtype);
  if (dtype == boolean) return dice.below(2);
  if (dice.below(400) == 0) {
    return from_double(dice.one_of<double>({NAN, INFINITY, -INFINITY, 1e9, 1e-6}), dtype);
  }
  if (is_float(dtype)) return from_double(dice.between(-700, 700) / 70.0, dtype);
  return convert(dice.between(-128, 127), int64, dtype);
}

}  // namespace tilewright::test
