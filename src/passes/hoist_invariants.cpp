#include "analysis/effects.h"
#include "passes/passes.h"

namespace tilewright {
namespace {

bool is_costly(const Expr& expr) {
  return expr->reads || contains(expr, [](const Expr& node) {
           return node.is(Op::floordiv) || node.is(Op::floormod) || node.is(Op::select);
         });
}

/// Whether it can be evaluated even where the loop would not have.
bool is_safe(const Expr& expr, const Facts& facts) {
  return !contains(expr, [&](const Expr& node) {
    return node.is(ExprKind::load) && !facts.proves(is_inside(node->buffer, node->operands));
  });
}

}  // namespace

void hoist_invariants(Block& body, const Facts& facts) {
  rewrite_statements(body, facts, [](Stmt stmt, const Facts& known, Block& out) {
    if (stmt.as<VectorLoop>() == nullptr) return out.push_back(std::move(stmt));
    const Effects effects(stmt);
    ExprMap<Expr> hoisted;
    const std::function<void(const Expr&)> hoist = [&](const Expr& expr) {
      if (hoisted.contains(expr) || !is_costly(expr)) return;
      if (is_invariant(expr, effects) && is_safe(expr, known)) {
        const Expr var = variable_for(expr.is(ExprKind::load) ? expr->buffer->name : "fixed", expr);
        hoisted.emplace(expr, var);
        return out.push_back({Let{var, expr}, stmt.where});
      }
      for (const Expr& operand : expr->operands) hoist(operand);
    };
    for (Block* inner : children(stmt)) {
      walk(*inner, [&](const Stmt& step) { for_each_expr(step, hoist); });
      substitute(*inner, hoisted);
    }
    out.push_back(std::move(stmt));
  });
}

}  // namespace tilewright
