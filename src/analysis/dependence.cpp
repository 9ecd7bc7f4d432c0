#include "analysis/dependence.h"

#include <algorithm>

#include "analysis/effects.h"
#include "analysis/linear.h"

namespace tilewright {
namespace {

/// Decides whether two accesses in different iterations of a loop can touch the same element.
class Crossing {
 public:
  Crossing(const For& loop, Effects body)
      : var_(loop.var),
        trips_(Linear::of(loop.stop - loop.start).expr().as_int()),
        body_(std::move(body)) {}

  [[nodiscard]] bool possible(const Access& a, const Access& b) const {
    if (!(a.buffer == b.buffer) || (!a.writes && !b.writes)) return false;
    for (std::size_t dim = 0; dim < a.indices.size(); ++dim) {
      if (separates(a.indices[dim], b.indices[dim])) return false;
    }
    return true;
  }

 private:
  [[nodiscard]] bool separates(const Expr& a, const Expr& b) const {
    if (!is_invariant(a, body_) || !is_invariant(b, body_)) return false;
    const auto stride = constant_stride_in(a, var_);
    const auto gap = same(a, b) ? 0 : Linear::of(a - b).expr().as_int();
    if (!stride || !gap || *stride == INT64_MIN || *gap == INT64_MIN) return false;
    if (*stride == 0) return *gap != 0;
    return *gap == 0 || *gap % *stride != 0 || (trips_ && std::abs(*gap / *stride) >= *trips_);
  }

  Expr var_;
  std::optional<std::int64_t> trips_;
  Effects body_;
};

/// Where two indices are `x // n` and `x % n`, one `x` tells the same cells apart.
Exprs recombined(Exprs indices, const Effects& body, const Expr& var, const Facts& facts) {
  for (std::size_t low = indices.size(); low-- > 0;) {
    if (!indices[low].is(Op::floormod)) continue;
    const Exprs parts = indices[low]->operands;
    const auto high = std::ranges::find_if(
        indices, [&](const Expr& index) { return same(index, floordiv(parts[0], parts[1])); });
    if (high == indices.end() || uses(parts[1], var) || !is_invariant(parts[1], body) ||
        !facts.proves(parts[1] > 0)) {
      continue;
    }
    *high = parts[0];
    indices.erase(indices.begin() + low);
    return recombined(std::move(indices), body, var, facts);
  }
  return indices;
}

/// Whether each step of `var` moves two indices further than inner loops can move them apart, as in
/// `4 * i + j`.
bool in_own_span(const Expr& a, const Expr& b, const Expr& var, const Effects& body,
                 const Facts& inner) {
  constexpr std::int64_t kFar = std::int64_t{1} << 40;
  if (a->reads || b->reads || a->wraps() || b->wraps()) return false;
  Interval span{kFar, -kFar};
  Exprs fixed_parts;
  for (const Expr& index : {a, b}) {
    const Linear whole = Linear::of(index);
    Linear moving = whole;
    std::erase_if(moving.terms, [&](const Linear::Term& t) { return is_invariant(t.atom, body); });
    const Interval range = inner.range(moving.expr());
    span = {std::min(span.low, range.low), std::max(span.high, range.high)};
    fixed_parts.push_back(whole.plus(moving, -1).expr());
  }
  const std::int64_t stride = constant_stride_in(fixed_parts[0], var).value_or(0);
  return same(fixed_parts[0], fixed_parts[1]) && -kFar < span.low && span.high < kFar &&
         (stride > span.high - span.low || stride < span.low - span.high);
}

}  // namespace

bool never_meet(const Access& a, const Access& b) {
  return !std::ranges::equal(a.indices, b.indices, [](const Expr& i, const Expr& j) {
    return !i.as_int() || !j.as_int() || same(i, j);
  });
}

bool is_order_free(const For& loop, const Facts& facts) {
  const Effects body(loop.body);
  const Crossing crossing(loop, body);
  const Facts known = facts.with_range(loop.var, loop.start, loop.stop);
  // A variable that serves two loops could have two ranges.
  ExprMap<Interval> ranges;
  walk(loop.body, [&](const Stmt& stmt) {
    if (const auto* inner = stmt.as<For>()) {
      const Interval own{known.range(inner->start).low, known.range(inner->stop).high};
      Interval& both = ranges.try_emplace(inner->var, own).first->second;
      both = {std::min(both.low, own.low), std::max(both.high, own.high)};
    }
  });
  Facts inner;
  for (const auto& [var, range] : ranges) {
    if (range.low > INT32_MIN && range.low < range.high && range.high < INT32_MAX) {
      inner = inner.with_range(var, range.low, range.high);
    }
  }
  const auto meet = [&](const Access& a, const Access& b) {
    if (!crossing.possible(a, b)) return false;
    for (std::size_t dim = 0; dim < a.indices.size(); ++dim) {
      if (in_own_span(a.indices[dim], b.indices[dim], loop.var, body, inner)) return false;
    }
    const Access flat{a.buffer, recombined(a.indices, body, loop.var, known), true};
    return !same(a.indices, b.indices) || crossing.possible(flat, flat);
  };
  const std::vector<Access> accesses = element_accesses(loop.body);
  for (std::size_t i = 0; i < accesses.size(); ++i) {
    for (std::size_t j = i; j < accesses.size(); ++j) {
      if (meet(accesses[i], accesses[j])) return false;
    }
  }
  return true;
}

bool is_element_loop(const For& loop) {
  return !contains(loop.body, [](const Stmt& stmt) {
    return stmt.as<TileOp>() || stmt.as<Signal>() || stmt.as<Print>() || stmt.as<Scope>();
  });
}

bool is_independent(const For& loop) {
  const Crossing crossing(loop, Effects(loop.body));
  const std::vector<Access> accesses = element_accesses(loop.body);
  // Inside an inner loop, a store meets itself in another order.
  const bool stores_once = !contains<For>(loop.body) && !contains<VectorLoop>(loop.body);
  for (std::size_t i = 0; i < accesses.size(); ++i) {
    for (std::size_t j = stores_once ? i + 1 : i; j < accesses.size(); ++j) {
      if (crossing.possible(accesses[i], accesses[j])) return false;
    }
  }
  return true;
}

bool can_interleave(const For& first, const For& second) {
  Effects both(first.body);
  both.add(Effects(second.body));
  const Crossing crossing(first, std::move(both));
  const std::vector<Access> later = element_accesses(second.body);
  for (const Access& a : element_accesses(first.body)) {
    const auto crosses = [&](const Access& b) { return crossing.possible(a, b); };
    if (std::any_of(later.begin(), later.end(), crosses)) return false;
  }
  return true;
}

}  // namespace tilewright
