#include <algorithm>
#include <optional>

#include "analysis/cost.h"
#include "analysis/effects.h"
#include "passes/passes.h"

namespace tilewright {
namespace {

/// About a load and two conversions.
constexpr double kMaxCost = 7;

/// For each `var` in [0, stop), `cell` of a tile holds `value`, which reads tensors alone.
struct Definition {
  Expr var;
  Expr stop;
  Expr cell;
  Expr value;
};

std::optional<Definition> definition_of(const Stmt& stmt) {
  const auto* loop = stmt.as<For>();
  const Store* store =
      loop == nullptr || loop->body.empty() ? nullptr : loop->body.back().as<Store>();
  if (store == nullptr || !loop->start.equals(0) || store->buffer.is_tensor() ||
      store->indices.empty() || !same(store->indices.back(), loop->var) ||
      !std::all_of(store->indices.begin(), store->indices.end() - 1,
                   [](const Expr& index) { return index.equals(0); }) ||
      std::ssize(loop->body) > kMaxCost) {
    return std::nullopt;
  }
  Expr value = store->value;
  for (auto inner = loop->body.rbegin() + 1; inner != loop->body.rend(); ++inner) {
    const auto* let = inner->as<Let>();
    if (let == nullptr || own_cost(*inner) > kMaxCost || value->size > 64) return std::nullopt;
    value = substitute(value, {{let->var, let->value}});
  }
  const auto reads_tile = [](const Expr& node) {
    return node.is(ExprKind::load) && !node->buffer.is_tensor();
  };
  if (contains(value, reads_tile) || own_cost({Let{loop->var, value}}) > kMaxCost)
    return std::nullopt;
  return Definition{loop->var, loop->stop, load(store->buffer, store->indices), value};
}

void inline_into(Block& body, const Definition& definition, const Facts& facts) {
  rewrite_statements(body, facts, [&](Stmt stmt, const Facts& known, Block& out) {
    const auto replace = [&](const Expr& node) {
      if (!node.is(ExprKind::load) || !(node->buffer == definition.cell->buffer)) return node;
      const ExprMap<Expr> at{{definition.var, node->operands.back()}};
      const bool defined = !node->operands.back()->reads &&
                           same(node, substitute(definition.cell, at)) &&
                           known.proves(node->operands.back() < definition.stop);
      return defined ? substitute(definition.value, at) : node;
    };
    for_each_expr(stmt, [&](Expr& expr) { expr = expr->reads ? rewrite(expr, replace) : expr; });
    out.push_back(std::move(stmt));
  });
}

void inline_in(Block& block, const Facts& facts) {
  std::vector<Definition> definitions;
  for (Stmt& stmt : block) {
    const Effects effects(stmt);
    std::erase_if(definitions, [&](const Definition& known) {
      return effects.writes.contains(known.cell->buffer) || !is_invariant(known.value, effects);
    });
    const std::vector<Block*> inner = children(stmt);
    for (std::size_t i = 0; i < inner.size(); ++i) inline_in(*inner[i], facts.inside(stmt, i));
    auto* rows = stmt.as<For>();
    if (rows != nullptr && rows->kind == LoopKind::parallel) {
      for (const Definition& known : definitions)
        inline_into(rows->body, known, facts.inside(stmt));
    }
    if (auto made = definition_of(stmt)) definitions.push_back(std::move(*made));
  }
}

}  // namespace

void inline_row_vectors(Block& body, const Facts& facts) { inline_in(body, facts); }

}  // namespace tilewright
