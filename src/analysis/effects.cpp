#include "analysis/effects.h"

#include <algorithm>
#include <utility>

#include "analysis/footprint.h"
#include "ir/tile_ops.h"

namespace tilewright {
namespace {

template <class Set>
bool intersect(const Set& a, const Set& b) {
  return std::any_of(a.begin(), a.end(), [&](const auto& item) { return b.contains(item); });
}

}  // namespace

std::vector<Access> element_accesses(const Block& block) {
  std::vector<Access> accesses;
  walk(block, [&](const Stmt& stmt) {
    for_each_expr(stmt, [&](const Expr& expr) {
      if (!expr->reads) return;
      walk(expr, [&](const Expr& node) {
        if (node.is(ExprKind::load)) accesses.push_back({node->buffer, node->operands});
      });
    });
    if (const auto* store = stmt.as<Store>())
      accesses.push_back({store->buffer, store->indices, true});
  });
  return accesses;
}

std::map<Buffer, int> count_uses(const Block& block) {
  std::map<Buffer, int> uses;
  for (Stmt stmt : block) {
    if (stmt.as<VectorLoop>() == nullptr) {
      for (Block* inner : children(stmt)) {
        for (const auto& [buffer, count] : count_uses(std::exchange(*inner, {})))
          uses[buffer] += count;
      }
    }
    for (const Buffer& buffer : buffers_of({stmt})) ++uses[buffer];
  }
  return uses;
}

Effects::Effects(const Stmt& stmt) : guards(stmt.as<Check>() != nullptr) {
  walk(stmt, [&](const Stmt& inner) {
    for_each_expr(inner, [&](const Expr& expr) {
      walk(expr, [&](const Expr& node) {
        if (node.is(ExprKind::load)) reads.insert(node->buffer);
        if (node.is(ExprKind::variable)) uses.insert(node);
      });
    });
    for (const Expr& var : defined_variables(inner)) defines.insert(var);
    if (const auto* loop = inner.as<For>()) defines.insert(loop->var);
    if (const auto* loop = inner.as<VectorLoop>()) defines.insert(loop->var);
    if (const auto* store = inner.as<Store>()) writes.insert(store->buffer);
    if (const auto* print = inner.as<Print>()) reads.insert(print->region.buffer);
    if (const auto* op = inner.as<TileOp>()) {
      for_each_read(*op, [&](const Region& region) { reads.insert(region.buffer); });
      writes.insert(op->output.buffer);
    }
    ordered = ordered || inner.as<Signal>() != nullptr || inner.as<Print>() != nullptr;
  });
}

Effects::Effects(const Block& block) {
  for (const Stmt& stmt : block) add(Effects(stmt));
}

void Effects::add(const Effects& other) {
  reads.insert(other.reads.begin(), other.reads.end());
  writes.insert(other.writes.begin(), other.writes.end());
  uses.insert(other.uses.begin(), other.uses.end());
  defines.insert(other.defines.begin(), other.defines.end());
  ordered = ordered || other.ordered;
  guards = guards || other.guards;
}

bool can_overtake(const Effects& second, const Effects& first) {
  return !first.ordered && !second.ordered && !first.guards &&
         !intersect(second.uses, first.defines) && !intersect(second.reads, first.writes) &&
         !intersect(second.writes, first.reads) && !intersect(second.writes, first.writes);
}

bool is_invariant(const Expr& expr, const Effects& effects) {
  return !contains(expr, [&](const Expr& node) {
    if (node.is(ExprKind::variable)) return effects.defines.contains(node);
    return node.is(ExprKind::load) && (effects.ordered || effects.writes.contains(node->buffer));
  });
}

bool is_invariant(const Region& region, const Effects& effects) {
  Exprs scalars = region.extents();
  scalars.insert(scalars.end(), region.origin.begin(), region.origin.end());
  // Other instances and blocks may write a tensor while this one waits.
  return !effects.writes.contains(region.buffer) &&
         !(effects.ordered && region.buffer.is_tensor()) &&
         std::all_of(scalars.begin(), scalars.end(),
                     [&](const Expr& scalar) { return is_invariant(scalar, effects); });
}

Expr is_inside(const Buffer& buffer, const Exprs& indices) {
  Expr inside = true;
  for (int dim = 0; dim < buffer.rank(); ++dim) {
    inside = inside && 0 <= indices[dim] && indices[dim] < buffer->shape[dim];
  }
  return inside;
}

Expr is_inside(const Region& region) {
  const Box box = Box::around(region);
  Expr inside = true;
  for (int dim = 0; dim < region.buffer.rank(); ++dim) {
    inside = inside && 0 <= box.low[dim] && box.high[dim] <= region.buffer->shape[dim];
  }
  return inside;
}

}  // namespace tilewright
