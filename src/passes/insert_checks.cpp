#include <utility>

#include "analysis/effects.h"
#include "analysis/linear.h"
#include "ir/tile_ops.h"
#include "passes/passes.h"

namespace tilewright {
namespace {

/// Appends the checks of one statement.
class Checker {
 public:
  Checker(Block& out, const Facts& facts, Location where)
      : out_(out), facts_(facts), where_(where) {}

  void check(const Buffer& buffer, const Exprs& indices, const Expr& condition) {
    for (int dim = 0; dim < buffer.rank(); ++dim) {
      add({condition, indices[dim], buffer->shape[dim], buffer->name, dim});
    }
  }

  /// Operands come first, since an index may itself be loaded.
  void check(const Expr& expr, const Expr& condition) {
    if (!expr->reads) return;
    const Exprs& operands = expr->operands;
    if (expr.is(Op::select)) {
      check(operands[0], condition);
      check(operands[1], condition && operands[0]);
      check(operands[2], condition && !operands[0]);
      return;
    }
    for (const Expr& operand : operands) check(operand, condition);
    if (expr.is(ExprKind::load)) check(expr->buffer, operands, condition);
  }

  void check(const Region& region) {
    if (region.clipped) return;
    Expr filled = true;
    Exprs last;
    for (const Axis& axis : region.axes) {
      filled = filled && axis.extent > 0;
      last.push_back(axis.extent - 1);
    }
    check(region.buffer, region.origin, filled);
    check(region.buffer, region.indices(last), filled);
  }

  void check(const TileOp& op) {
    for (const Region& input : op.inputs) check(input);
    // A reduction over nothing still writes its result.
    Region output = op.output;
    if (op.kind == TileOpKind::reduce) {
      std::erase_if(output.axes, [](const Axis& axis) { return axis.step == 0; });
    }
    check(output);
  }

  void add(Check check) {
    check.condition = facts_.simplify(check.condition);
    const Facts then = facts_.assuming(check.condition);
    if (check.condition.equals(0) || then.proves(demand(check))) {
      return;
    }
    for (auto earlier = out_.rbegin(); earlier != out_.rend() && earlier->as<Check>(); ++earlier) {
      const Check& made = *earlier->as<Check>();
      if (same({made.condition, demand(made)}, {check.condition, demand(check)})) {
        return;
      }
    }
    out_.push_back({std::move(check), where_});
  }

 private:
  Block& out_;
  const Facts& facts_;
  Location where_;
};

/// An index that moves evenly is in range throughout a loop if it is at both ends.
void hoist_checks(For& loop, const Facts& facts, Block& out) {
  const Effects effects(loop.body);
  if (effects.ordered) return;
  std::erase_if(loop.body, [&](const Stmt& stmt) {
    const auto* check = stmt.as<Check>();
    if (check == nullptr || check->index->reads || check->condition->reads ||
        check->index->wraps() || !is_invariant(check->index, effects) ||
        !is_invariant(check->condition, effects) || uses(check->condition, loop.var) ||
        !stride_in(check->index, loop.var)) {
      return false;
    }
    for (const Expr& end : {loop.start, loop.stop - 1}) {
      Check hoisted = *check;
      hoisted.condition = hoisted.condition && loop.start < loop.stop;
      hoisted.index = facts.simplify(substitute(check->index, {{loop.var, end}}));
      Checker(out, facts, stmt.where).add(std::move(hoisted));
    }
    return true;
  });
}

}  // namespace

void insert_checks(Block& body, const Facts& facts) {
  rewrite_statements(body, facts, [](Stmt stmt, const Facts& known, Block& out) {
    Checker checker(out, known, stmt.where);
    for_each_expr(std::as_const(stmt), [&](const Expr& expr) { checker.check(expr, true); });
    if (const auto* op = stmt.as<TileOp>()) checker.check(*op);
    if (const auto* print = stmt.as<Print>()) checker.check(print->region);
    if (const auto* store = stmt.as<Store>()) checker.check(store->buffer, store->indices, true);
    if (auto* loop = stmt.as<For>()) hoist_checks(*loop, known, out);
    out.push_back(std::move(stmt));
  });
}

}  // namespace tilewright
