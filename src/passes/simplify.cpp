#include <algorithm>
#include <optional>
#include <utility>

#include "analysis/effects.h"
#include "ir/tile_ops.h"
#include "passes/passes.h"

namespace tilewright {
namespace {

void simplify_into(Block& out, Block block, Facts& facts);

void simplify_children(Stmt& stmt, const Facts& facts) {
  const std::vector<Block*> inner = children(stmt);
  for (std::size_t i = 0; i < inner.size(); ++i) {
    Facts inside = facts.inside(stmt, i);
    simplify_into(*inner[i], std::exchange(*inner[i], {}), inside);
  }
}

/// The block that a branch or a loop amounts to, if the facts decide it.
std::optional<Block> resolved(Stmt& stmt, const Facts& facts) {
  if (auto* branch = stmt.as<If>(); branch != nullptr && branch->condition.as_int()) {
    return std::move(branch->condition.equals(1) ? branch->then_body : branch->else_body);
  }
  if (const auto* check = stmt.as<Check>()) {
    if (check->condition.equals(0) || facts.assuming(check->condition).proves(demand(*check))) {
      return Block();
    }
  }
  auto* loop = stmt.as<For>();
  if (loop == nullptr || !loop->reductions.empty()) return std::nullopt;
  if (facts.proves(loop->stop <= loop->start)) return Block();
  if (!facts.simplify(loop->stop - loop->start).equals(1)) return std::nullopt;
  substitute(loop->body, {{loop->var, loop->start}});
  return std::move(loop->body);
}

void simplify_into(Block& out, Block block, Facts& facts) {
  for (Stmt& stmt : block) {
    // The extents of an operation's regions must stay the same expressions.
    ExprMap<Expr> done;
    for_each_expr(stmt, [&](Expr& expr) {
      if (!done.contains(expr)) done.emplace(expr, facts.simplify(expr));
      expr = done.at(expr);
    });
    for_each_region(stmt, [&](Region& region) {
      if (region.clipped && facts.proves(is_inside(region))) region.clipped = false;
    });
    if (std::optional<Block> inner = resolved(stmt, facts)) {
      simplify_into(out, std::move(*inner), facts);
      continue;
    }
    simplify_children(stmt, facts);
    facts = facts.after(stmt);
    out.push_back(std::move(stmt));
  }
}

bool is_unused(const Stmt& stmt, const ExprSet& used) {
  const Exprs defined = defined_variables(stmt);
  if (std::ranges::any_of(defined, [&](const Expr& var) { return used.contains(var); }))
    return false;
  if (const auto* accumulate = stmt.as<Accumulate>()) return !used.contains(accumulate->result);
  const std::vector<const Block*> inner = children(stmt);
  if (inner.empty()) return stmt.as<Let>() != nullptr;
  return stmt.as<Scope>() == nullptr && std::ranges::all_of(inner, &Block::empty);
}

void remove_unused(Block& block, ExprSet& used) {
  Block kept;
  for (auto stmt = block.rbegin(); stmt != block.rend(); ++stmt) {
    for (Block* inner : children(*stmt)) remove_unused(*inner, used);
    if (is_unused(*stmt, used)) continue;
    if (const auto* accumulate = stmt->as<Accumulate>()) used.insert(accumulate->result);
    if (auto* loop = stmt->as<For>()) {
      std::erase_if(loop->reductions, [&](const Reduction& r) { return !used.contains(r.result); });
    }
    for_each_expr(std::as_const(*stmt), [&](const Expr& expr) {
      walk(expr, [&](const Expr& node) {
        if (node.is(ExprKind::variable)) used.insert(node);
      });
    });
    kept.push_back(std::move(*stmt));
  }
  block.assign(std::move_iterator(kept.rbegin()), std::move_iterator(kept.rend()));
}

}  // namespace

void simplify(Block& body, const Facts& facts) {
  Facts known = facts;
  simplify_into(body, std::exchange(body, {}), known);
  ExprSet used;
  remove_unused(body, used);
}

}  // namespace tilewright
