#include "analysis/facts.h"

#include <algorithm>

#include "analysis/linear.h"
#include "ir/scalar_ops.h"
#include "ir/tile_ops.h"
#include "ir/traverse.h"

namespace tilewright {
namespace {

__extension__ using Wide = __int128;

/// An unbounded end is far enough out to stay so after any one product or sum.
constexpr Wide kFar = Wide{1} << 100;

Wide low_of(Interval a) { return a.low == INT64_MIN ? -kFar : a.low; }
Wide high_of(Interval a) { return a.high == INT64_MAX ? kFar : a.high; }

Interval between(Wide low, Wide high) {
  return {static_cast<std::int64_t>(std::clamp<Wide>(low, INT64_MIN, INT64_MAX - 1)),
          static_cast<std::int64_t>(std::clamp<Wide>(high, INT64_MIN + 1, INT64_MAX))};
}

Interval sum(Interval a, Interval b) {
  return between(low_of(a) + low_of(b), high_of(a) + high_of(b));
}

Interval product(Interval a, Interval b) {
  const auto [low, high] = std::minmax(
      {Wide{a.low} * b.low, Wide{a.low} * b.high, Wide{a.high} * b.low, Wide{a.high} * b.high});
  return between(low == -INT64_MAX ? -kFar : low, high);
}

Interval meet(Interval a, Interval b) { return {std::max(a.low, b.low), std::min(a.high, b.high)}; }
Interval range_of(DType dtype) { return {lowest(dtype), highest(dtype)}; }

/// For a positive divisor; an unbounded end stays so.
std::int64_t divided(std::int64_t end, std::int64_t divisor) {
  if (end == INT64_MIN || end == INT64_MAX) return end;
  return apply_binary(Op::floordiv, DType::int64, end, divisor);
}

Interval range_of_call(Op op, Interval a, Interval b) {
  switch (op) {
    case Op::add:
      return sum(a, b);
    case Op::sub:
      return sum(a, product(b, {-1, -1}));
    case Op::mul:
      return product(a, b);
    case Op::min:
      return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case Op::max:
      return {std::max(a.low, b.low), std::max(a.high, b.high)};
    case Op::select:
      return {std::min(a.low, b.low), std::max(a.high, b.high)};
    case Op::floordiv:
      if (b.low > 0 && b.low == b.high) return {divided(a.low, b.low), divided(a.high, b.low)};
      return a.low >= 0 && b.low >= 0 ? Interval{0, a.high} : Interval{};
    case Op::floormod:
      if (b.low < 0) return {};
      return between(0, std::min(std::max<Wide>(high_of(b) - 1, 0), a.low < 0 ? kFar : a.high));
    case Op::bit_and:
      if (a.low < 0 && b.low < 0) return {};
      return {0, std::min(a.low < 0 ? INT64_MAX : a.high, b.low < 0 ? INT64_MAX : b.high)};
    case Op::shr:
      return a.low >= 0 ? Interval{0, a.high} : Interval{};
    default:
      return {};
  }
}

bool may_overflow(const Expr& expr) { return expr->wraps() && is_sum(expr); }

/// As Linear::slack, unless a side is a sum that may have overflowed.
std::optional<Linear> exact_slack(const Expr& comparison) {
  if (std::ranges::any_of(comparison->operands, may_overflow)) return std::nullopt;
  return Linear::slack(comparison);
}

Expr negation(const Expr& condition) {
  const Exprs& sides = condition->operands;
  if (condition.is(Op::bit_or)) return negation(sides[0]) && negation(sides[1]);
  if (condition.is(Op::ne)) return sides[0] == sides[1];
  if (!Linear::slack(condition)) return !condition;
  return condition.is(Op::lt) ? sides[1] <= sides[0] : sides[1] < sides[0];
}

}  // namespace

struct Facts::Fact {
  Linear form;
  /// What it implies for each of its terms' atoms.
  std::vector<Interval> bounds;
  std::shared_ptr<const Fact> older;
};

/// Proves that a form is not negative by cancelling its atoms against forms known not to be.
class Facts::Prover {
 public:
  explicit Prover(const Facts& facts) : facts_(facts) {}

  bool non_negative(const Linear& form, int depth = 5) {
    const Interval range = facts_.range(form);
    if (range.low >= 0) return true;
    if (range.high < 0 || depth == 0 || --budget_ < 0) return false;
    return std::any_of(form.terms.rbegin(), form.terms.rend(),
                       [&](const Linear::Term& term) { return cancel(form, term, depth - 1); });
  }

 private:
  static constexpr std::int64_t kMaxFactor = 1 << 20;

  bool cancel(const Linear& form, const Linear::Term& term, int depth) {
    const Expr& atom = term.atom;
    const bool exact = std::ranges::none_of(atom->operands, may_overflow);
    if (exact && (atom.is(Op::min) || atom.is(Op::max))) {
      const auto with = [&](const Expr& arm) {
        return non_negative(form.without(atom).plus(Linear::of(arm), term.factor), depth);
      };
      const Exprs& arms = atom->operands;
      const bool either = atom.is(Op::min) == (term.factor < 0);
      if (either ? with(arms[0]) || with(arms[1]) : with(arms[0]) && with(arms[1])) return true;
    }
    const auto against = [&](const Linear& known) {
      const std::int64_t factor = known.factor_of(atom);
      if (factor == 0 || (factor < 0) != (term.factor < 0)) return false;
      if (!small(form) || !small(known)) return false;
      // Scaled by n, the form is a multiple of n, so it is enough that it exceeds -n.
      const std::int64_t n = std::abs(factor);
      return non_negative(Linear{{}, n - 1}.plus(form, n).plus(known, -std::abs(term.factor)),
                          depth);
    };
    for (const Fact* fact = facts_.newest_.get(); fact != nullptr; fact = fact->older.get()) {
      if (against(fact->form)) return true;
    }
    if (!exact || !atom.is(Op::floordiv) || atom->operands[1].as_int().value_or(0) <= 0)
      return false;
    const std::int64_t divisor = atom->operands[1]->value;
    const Linear rest = Linear::of(atom->operands[0]).plus({{{atom, 1}}}, -divisor);
    return against(rest) || against(Linear{{}, divisor - 1}.plus(rest, -1));
  }

  /// Whether scaling by another small form's factor cannot overflow.
  static bool small(const Linear& form) {
    const auto within = [](std::int64_t value, std::int64_t most) {
      return -most <= value && value <= most;
    };
    return within(form.constant, kMaxFactor * kMaxFactor) &&
           std::all_of(form.terms.begin(), form.terms.end(),
                       [&](const Linear::Term& term) { return within(term.factor, kMaxFactor); });
  }

  const Facts& facts_;
  int budget_ = 48;
};

Facts::Facts(const Program& program, const Launch& launch) {
  for (const Parameter& parameter : program.parameters) {
    if (!parameter.buffer.defined()) continue;
    for (const Expr& extent : parameter.buffer->shape) {
      if (extent.is(ExprKind::variable) && range(extent).low < 0) *this = assuming(extent >= 0);
    }
  }
  *this = with_range(launch.sub_block, 0, is_mixed(launch) ? 2 : 1);
  for (std::size_t i = 0; i < launch.grid.size(); ++i) {
    *this = with_range(launch.blocks[i], 0, launch.grid[i]);
  }
}

Facts Facts::with(const Linear& form) const {
  if (form.terms.empty()) return *this;
  Fact fact{form, {}, newest_};
  for (const auto& [atom, factor] : form.terms) {
    if (atom->reads || factor == INT64_MIN) return *this;
    // factor * atom >= -rest
    const std::int64_t most = divided(range(form.without(atom)).high, std::abs(factor));
    if (factor < 0) {
      fact.bounds.push_back({INT64_MIN, most});
    } else {
      fact.bounds.push_back({most == INT64_MAX ? INT64_MIN : -most, INT64_MAX});
    }
  }
  Facts result;
  result.newest_ = std::make_shared<const Fact>(std::move(fact));
  return result;
}

Facts Facts::with_range(const Expr& var, const Expr& start, const Expr& stop) const {
  return assuming(start <= var).assuming(var < stop);
}

Facts Facts::assuming(const Expr& condition) const {
  const Exprs& sides = condition->operands;
  if (condition.is(Op::bit_and)) return assuming(sides[0]).assuming(sides[1]);
  if (condition.is(Op::select) && sides[2].equals(0)) return assuming(sides[0]).assuming(sides[1]);
  if (condition.is(Op::eq) && is_integer(sides[0].dtype())) {
    return assuming(sides[0] <= sides[1]).assuming(sides[1] <= sides[0]);
  }
  if (condition.is(Op::bit_not)) {
    const Expr opposite = negation(sides[0]);
    return opposite.is(Op::bit_not) ? *this : assuming(opposite);
  }
  const std::optional<Linear> slack = exact_slack(condition);
  return slack ? with(*slack) : *this;
}

Facts Facts::inside(const Stmt& stmt, std::size_t child) const {
  if (const auto* loop = stmt.as<For>()) return with_range(loop->var, loop->start, loop->stop);
  if (const auto* loop = stmt.as<VectorLoop>()) return with_range(loop->var, 0, loop->stop);
  if (const auto* branch = stmt.as<If>()) {
    return assuming(child == 0 ? branch->condition : !branch->condition);
  }
  return *this;
}

Facts Facts::after(const Stmt& stmt) const {
  if (const auto* check = stmt.as<Check>(); check != nullptr && check->condition.equals(1)) {
    return assuming(demand(*check));
  }
  const auto* let = stmt.as<Let>();
  if (let == nullptr || !is_integer(let->var.dtype()) || let->value.is(ExprKind::load))
    return *this;
  const Interval value = range(let->value);
  const Interval any = range_of(let->var.dtype());
  const Facts above = value.low > any.low ? assuming(let->var >= value.low) : *this;
  return value.high < any.high ? above.assuming(let->var <= value.high) : above;
}

bool Facts::proves(const Expr& condition) const {
  if (condition.is(ExprKind::constant)) return condition.equals(1);
  const Exprs& sides = condition->operands;
  if (condition.is(Op::bit_and)) return proves(sides[0]) && proves(sides[1]);
  if (condition.is(Op::bit_or)) return proves(sides[0]) || proves(sides[1]);
  if (condition.is(Op::bit_not)) {
    const Expr& inner = sides[0];
    if (inner.is(Op::eq)) return proves(inner->operands[0] != inner->operands[1]);
    const Expr opposite = negation(inner);
    return !opposite.is(Op::bit_not) && proves(opposite);
  }
  if ((condition.is(Op::eq) || condition.is(Op::ne)) && is_integer(sides[0].dtype())) {
    return condition.is(Op::eq) ? equal(sides[0], sides[1])
                                : proves(sides[0] < sides[1]) || proves(sides[1] < sides[0]);
  }
  const std::optional<Linear> slack = exact_slack(condition);
  return slack && Prover(*this).non_negative(*slack);
}

bool Facts::equal(const Expr& a, const Expr& b) const {
  return same(a, b) || (proves(a <= b) && proves(b <= a));
}

Interval Facts::range(const Expr& value) const {
  const Interval exact = range(Linear::of(cast(value, DType::int64)));
  const bool bounded = exact.low != INT64_MIN && exact.high != INT64_MAX;
  return may_overflow(value) && !bounded ? Interval{} : exact;
}

Interval Facts::range(const Linear& form) const {
  Interval total{form.constant, form.constant};
  for (const auto& [atom, factor] : form.terms) {
    Interval known = range_by_structure(atom);
    for (const Fact* fact = newest_.get(); fact != nullptr; fact = fact->older.get()) {
      for (std::size_t i = 0; i < fact->bounds.size(); ++i) {
        if (same(fact->form.terms[i].atom, atom)) known = meet(known, fact->bounds[i]);
      }
    }
    total = sum(total, product(known, {factor, factor}));
  }
  return total;
}

Interval Facts::range_by_structure(const Expr& atom) const {
  // A narrow integer appears as its cast to int64.
  const Expr& node = atom.is(Op::cast) ? atom->operands[0] : atom;
  if (is_float(node.dtype())) return {};
  const Interval any = range_of(node.dtype());
  if (!node.is(ExprKind::call) || node.dtype() == DType::boolean) return any;
  const Exprs& operands = node->operands;
  if (is_float(operands.back().dtype())) return any;
  Interval exact = range(operands.back());
  if (!node.is(Op::cast)) {
    if (operands.size() == 1) return any;
    exact = range_of_call(node->op, range(operands[operands.size() - 2]), exact);
  }
  return any.low <= exact.low && exact.high <= any.high ? exact : any;
}

}  // namespace tilewright
