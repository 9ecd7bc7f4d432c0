#include <algorithm>
#include <cmath>
#include <optional>

#include "analysis/cost.h"
#include "analysis/dependence.h"
#include "analysis/effects.h"
#include "analysis/lanes.h"
#include "analysis/linear.h"
#include "passes/passes.h"

namespace tilewright {
namespace {

/// For a trip count with no known bound.
constexpr double kTypicalTrips = 256;
/// Folding the lanes of a reduction into one value.
constexpr double kFoldCost = 10;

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
  return {loop.var,
          loop.stop,
          std::move(loop.body),
          facts.simplify(select(starts_steady, steady_stop, 0)),
          std::move(steady),
          std::move(loop.reductions)};
}

/// Two nested loops as one, if that walks through memory in order. Narrow rows then fill vectors.
std::optional<For> collapsed(const For& outer, int lanes) {
  const For* inner = outer.body.size() == 1 ? outer.body[0].as<For>() : nullptr;
  if (inner == nullptr || !inner->start.equals(0) || !inner->reductions.empty() ||
      contains<For>(inner->body) || !is_independent(*inner)) {
    return std::nullopt;
  }
  const std::int64_t width = inner->stop.as_int().value_or(0);
  if (width <= 0 || width % lanes == 0) return std::nullopt;
  For flat{variable("flat"), outer.start, outer.stop * width, outer.kind, inner->body};
  substitute(flat.body, {{outer.var, floordiv(flat.var, width)}, {inner->var, flat.var % width}});
  const ExprSet varying = varying_variables(flat.body, flat.var);
  for (const Access& access : element_accesses(flat.body)) {
    if (!lane_stride(access.buffer, access.indices, flat.var, varying)) return std::nullopt;
  }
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
    std::optional<For> lockstep = in_lockstep(loop, facts);
    const double serial = trips(loop, facts) * (1 + run(loop.body, facts.inside(stmt)));
    if (!lockstep) return serial;
    const ExprSet varying = varying_variables(lockstep->body, lockstep->var);
    const double vector = std::ceil(trips(*lockstep, facts) / lanes_) *
                              (1 + lockstep_cost(lockstep->body, lockstep->var, varying, facts)) +
                          kFoldCost * static_cast<double>(lockstep->reductions.size());
    if (vector >= serial) return serial;
    stmt.node = as_vector_loop(std::move(*lockstep), facts);
    return vector;
  }

  /// The loop from zero, and collapsed if it can be, or nothing if it must stay serial.
  [[nodiscard]] std::optional<For> in_lockstep(const For& original, const Facts& facts) const {
    if (!is_element_loop(original) || contains<Locked>(original.body) ||
        !is_independent(original)) {
      return std::nullopt;
    }
    For loop = original;
    substitute(loop.body, {{loop.var, loop.var + loop.start}});
    loop.stop = facts.simplify(loop.stop - loop.start);
    loop.start = to_index(0);
    if (std::optional<For> flat = collapsed(loop, lanes_)) return flat;

    // All lanes must agree on how often an inner loop runs.
    const ExprSet varying = varying_variables(loop.body, loop.var);
    const bool diverges = contains(loop.body, [&](const Stmt& stmt) {
      const auto* inner = stmt.as<For>();
      return inner != nullptr && (varies_with(inner->start, loop.var, varying) ||
                                  varies_with(inner->stop, loop.var, varying));
    });
    return diverges ? std::nullopt : std::optional(std::move(loop));
  }

  [[nodiscard]] double lockstep_cost(const Block& block, const Expr& var, const ExprSet& varying,
                                     const Facts& facts) const {
    double total = 0;
    for (const Stmt& stmt : block) {
      total += own_cost(stmt, var, varying, lanes_);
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

void vectorize(Block& body, const Facts& facts, int lanes) { Vectorizer(lanes).run(body, facts); }

}  // namespace tilewright
