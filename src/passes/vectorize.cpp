#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>

#include "analysis/cost.h"
#include "analysis/dependence.h"
#include "analysis/effects.h"
#include "analysis/lanes.h"
#include "analysis/linear.h"
#include "ir/scalar_ops.h"
#include "passes/passes.h"

namespace tilewright {
namespace {

/// For a trip count with no known bound.
constexpr double kTypicalTrips = 256;
/// Folding the lanes of a reduction into one value.
constexpr double kFoldCost = 10;
/// The extra for a partial access: stores under a mask are not forwarded to loads.
constexpr double kMaskCost = 2;

/// The first iteration at which a comparison turns false, given that it holds at zero. Undefined
/// if it never does; nothing if it does not move evenly.
std::optional<Expr> holds_below(const Linear& slack, const Expr& var) {
  if (const auto stride = constant_stride_in(slack.expr(), var)) {
    return *stride >= 0 ? Expr() : floordiv(slack.without(var).expr(), -*stride) + 1;
  }
  // A collapsed loop compares its row, var // n.
  for (const auto& [atom, factor] : slack.terms) {
    const Expr rest = slack.without(atom).expr();
    if (!atom.is(Op::floordiv) || !same(atom->operands[0], var) || uses(rest, var) ||
        atom->operands[1].as_int().value_or(0) <= 0) {
      continue;
    }
    return factor > 0 ? Expr() : (floordiv(rest, -factor) + 1) * atom->operands[1];
  }
  return std::nullopt;
}

/// The conditions that only keep an access in range, as far as their form tells.
Exprs guards_of(const Block& body) {
  Exprs guards;
  const auto add = [&](const Expr& condition) {
    for (const Expr& term : conjuncts(condition)) guards.push_back(term);
  };
  walk(body, [&](const Stmt& stmt) {
    const auto* branch = stmt.as<If>();
    if (branch != nullptr && branch->else_body.empty()) add(branch->condition);
    for_each_expr(stmt, [&](const Expr& expr) {
      walk(expr, [&](const Expr& node) {
        const Exprs& arms = node->operands;
        if (node.is(Op::select) && arms[1]->reads && !arms[2]->reads) add(arms[0]);
      });
    });
  });
  return guards;
}

/// How many iterations fill a cache line, if the body only moves 8- and 16-bit elements in order
/// and does simple integer arithmetic on them. Otherwise zero.
int narrow_lanes(const Block& body, const Expr& var) {
  constexpr int kCacheLine = 64;
  const ExprSet varying = varying_variables(body, var);
  int smallest = 2;
  for (const Access& access : element_accesses(body)) {
    const std::optional<Expr> stride = lane_stride(access.buffer, access.indices, var, varying);
    const bool in_order = stride && (stride->equals(1) ||
                                     (!access.writes && (stride->equals(0) || stride->equals(-1))));
    if (!in_order || size_of(access.buffer->dtype) > 2) return 0;
    smallest = std::min(smallest, size_of(access.buffer->dtype));
  }
  const std::function<bool(const Expr&)> is_simple = [&](const Expr& expr) {
    if (!expr.is(ExprKind::call)) return !same(expr, var);
    // Few processors shift bytes by counts of their own.
    if (info(expr->op).type == OpClass::shift && !expr->operands[1].as_int()) return false;
    const bool moves = expr.is(Op::select) || expr.is(Op::bitcast);
    const bool on_floats = is_float(expr.dtype()) || is_float(expr->operands[0].dtype());
    return (moves || (!on_floats && info(expr->op).cost <= 2)) && size_of(expr.dtype()) <= 4 &&
           std::ranges::all_of(expr->operands, is_simple);
  };
  const bool simple = std::ranges::all_of(body, [&](const Stmt& stmt) {
    if (const auto* let = stmt.as<Let>()) return is_simple(let->value);
    return stmt.as<Store>() != nullptr && is_simple(stmt.as<Store>()->value);
  });
  return simple ? kCacheLine / smallest : 0;
}

VectorLoop as_vector_loop(For loop, const Facts& facts) {
  const Effects effects(loop.body);
  Expr starts_steady = true;
  Expr steady_stop = loop.stop;
  ExprMap<Expr> assumed;
  for (const Expr& guard : guards_of(loop.body)) {
    const std::optional<Linear> slack = Linear::slack(guard);
    if (!slack || guard->reads || !is_invariant(guard, effects) || assumed.contains(guard))
      continue;
    const std::optional<Expr> bound = holds_below(*slack, loop.var);
    if (!bound || starts_steady->size + steady_stop->size > 1024) continue;
    assumed.emplace(guard, true);
    starts_steady = starts_steady && substitute(guard, {{loop.var, to_index(0)}});
    if (bound->defined()) steady_stop = min(steady_stop, *bound);
  }
  Block steady = loop.body;
  substitute(steady, assumed);
  return {.var = loop.var,
          .stop = loop.stop,
          .body = std::move(loop.body),
          .steady_stop = facts.simplify(select(starts_steady, steady_stop, 0)),
          .steady = std::move(steady),
          .reductions = std::move(loop.reductions)};
}

/// Two nested loops as one, so that short rows fill whole vectors.
std::optional<For> collapsed(const For& outer, int lanes) {
  const For* inner = outer.body.size() == 1 ? outer.body[0].as<For>() : nullptr;
  if (inner == nullptr || !inner->start.equals(0) || !inner->reductions.empty() ||
      contains<For>(inner->body) || !is_independent(*inner)) {
    return std::nullopt;
  }
  const std::int64_t width = inner->stop.as_int().value_or(0);
  if (width <= 0 || (width % lanes == 0 && !guards_of(inner->body).empty())) return std::nullopt;
  For flat{variable("flat"), outer.start, outer.stop * width, outer.kind, inner->body};
  substitute(flat.body, {{outer.var, floordiv(flat.var, width)}, {inner->var, flat.var % width}});
  // Offsets that are computed lane by lane need the division to be a shift.
  const ExprSet varying = varying_variables(flat.body, flat.var);
  const auto is_even = [&](const Access& access) {
    return lane_stride(access.buffer, access.indices, flat.var, varying).has_value();
  };
  const bool cheap = std::has_single_bit<std::uint64_t>(width) && width < lanes;
  if (!cheap && !std::ranges::all_of(element_accesses(flat.body), is_even)) return std::nullopt;
  return flat;
}

class Vectorizer {
 public:
  explicit Vectorizer(int lanes) : lanes_(lanes) {}

  /// Returns the cost of the block as it leaves it.
  double run(Block& block, const Facts& facts) const {
    double total = 0;
    for (Stmt& stmt : block) {
      total += own_cost(stmt);
      if (stmt.as<For>() != nullptr) {
        total += choose(stmt, facts);
        continue;
      }
      const std::vector<Block*> inner = children(stmt);
      for (std::size_t i = 0; i < inner.size(); ++i) total += run(*inner[i], facts.inside(stmt, i));
    }
    return total;
  }

 private:
  static double trips(const For& loop, const Facts& facts) {
    const std::int64_t most = facts.range(loop.stop - loop.start).high;
    return most == INT64_MAX ? kTypicalTrips : std::max(static_cast<double>(most), 0.0);
  }

  double choose(Stmt& stmt, const Facts& facts) const {
    For& loop = *stmt.as<For>();
    std::vector<For> candidates = in_lockstep(loop, facts);
    double least = trips(loop, facts) * (1 + run(loop.body, facts.inside(stmt)));
    For* best = nullptr;
    for (For& candidate : candidates) {
      if (const double cost = vector_cost(candidate, facts); cost <= least) {
        least = cost;
        best = &candidate;
      }
    }
    if (best != nullptr) stmt.node = as_vector_loop(std::move(*best), facts);
    return least;
  }

  [[nodiscard]] double vector_cost(const For& loop, const Facts& facts) const {
    const double steps = trips(loop, facts) / lanes_;
    const double step =
        1 + lockstep_cost(loop.body, loop.var, varying_variables(loop.body, loop.var),
                          facts.with_range(loop.var, loop.start, loop.stop));
    const bool has_tail = steps != std::floor(steps);
    return std::ceil(steps) * step + kFoldCost * static_cast<double>(loop.reductions.size()) +
           (has_tail ? kMaskCost * static_cast<double>(element_accesses(loop.body).size()) : 0);
  }

  /// The ways to run the loop in lock step, each starting from zero.
  [[nodiscard]] std::vector<For> in_lockstep(const For& original, const Facts& facts) const {
    if (!is_element_loop(original) || contains<Locked>(original.body) ||
        !is_independent(original)) {
      return {};
    }
    For loop = original;
    substitute(loop.body, {{loop.var, loop.var + loop.start}});
    loop.stop = facts.simplify(loop.stop - loop.start);
    loop.start = to_index(0);

    // All lanes must agree on how often an inner loop runs.
    const ExprSet varying = varying_variables(loop.body, loop.var);
    const bool diverges = contains(loop.body, [&](const Stmt& stmt) {
      const auto* inner = stmt.as<For>();
      return inner != nullptr && (varies_with(inner->start, loop.var, varying) ||
                                  varies_with(inner->stop, loop.var, varying));
    });
    if (diverges) return {};
    if (std::optional<For> flat = collapsed(loop, lanes_)) return {loop, *flat};
    return {loop};
  }

  [[nodiscard]] double lockstep_cost(const Block& block, const Expr& var, const ExprSet& varying,
                                     const Facts& facts) const {
    double total = 0;
    for (const Stmt& stmt : block) {
      total += own_cost(stmt, var, varying, lanes_, facts);
      const auto* loop = stmt.as<For>();
      for (const Block* inner : children(stmt)) {
        total += (loop != nullptr ? trips(*loop, facts) : 1) *
                 lockstep_cost(*inner, var, varying, facts);
      }
    }
    return total;
  }

  int lanes_;
};

}  // namespace

void vectorize(Block& body, const Facts& facts, int lanes) {
  Vectorizer(lanes).run(body, facts);
  simplify(body, facts);
  for_each_block(body, [](Block& block) {
    for (Stmt& stmt : block) {
      if (auto* loop = stmt.as<VectorLoop>())
        loop->narrow_lanes = narrow_lanes(loop->steady, loop->var);
    }
  });
}

}  // namespace tilewright
