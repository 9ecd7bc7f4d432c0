#include <algorithm>

#include "analysis/effects.h"
#include "analysis/liveness.h"
#include "passes/passes.h"

namespace tilewright {
namespace {

/// For each tile, the index that every access of one iteration has in each dimension; undefined
/// where they differ.
std::map<Buffer, Exprs> fixed_indices(Block& body) {
  const Effects effects(body);
  std::map<Buffer, Exprs> fixed;
  for (const Access& access : element_accesses(body)) {
    Exprs& indices = fixed.try_emplace(access.buffer, access.indices).first->second;
    for (std::size_t dim = 0; dim < indices.size(); ++dim) {
      const Expr& index = access.indices[dim];
      if (indices[dim].defined() && (!same(index, indices[dim]) || !is_invariant(index, effects))) {
        indices[dim] = {};
      }
    }
  }
  for_each_block(body, [&](Block& block) {
    for (Stmt& stmt : block)
      for_each_region(stmt, [&](Region& region) { fixed.erase(region.buffer); });
  });
  return fixed;
}

void contract(Block& body, const Buffer& tile, const Exprs& fixed) {
  const auto kept = [&](const Exprs& all) {
    Exprs rest;
    for (std::size_t dim = 0; dim < all.size(); ++dim) {
      if (!fixed[dim].defined()) rest.push_back(all[dim]);
    }
    return rest;
  };
  const Buffer part({tile->name, tile->dtype, kept(tile->shape), tile->space, {}, tile->where});
  const auto redirect = [&](const Expr& node) {
    return node.is(ExprKind::load) && node->buffer == tile ? load(part, kept(node->operands))
                                                           : node;
  };
  for_each_block(body, [&](Block& block) {
    for (Stmt& stmt : block) {
      for_each_expr(stmt, [&](Expr& expr) { expr = expr->reads ? rewrite(expr, redirect) : expr; });
      if (auto* store = stmt.as<Store>(); store != nullptr && store->buffer == tile) {
        *store = {part, kept(store->indices), store->value};
      }
    }
  });
}

void contract_in(Stmt& stmt, const Liveness& live, const Facts& facts) {
  Block& body = stmt.as<For>()->body;
  const Footprint::Boxes carried = footprint(body, facts.inside(stmt)).exposed;
  for (const auto& [tile, fixed] : fixed_indices(body)) {
    bool shrinks = false;
    for (int dim = 0; dim < tile.rank(); ++dim) {
      shrinks = shrinks || (fixed[dim].defined() && !tile->shape[dim].equals(1));
    }
    if (shrinks && !tile.is_tensor() && live.of(tile).empty() && !carried.contains(tile)) {
      contract(body, tile, fixed);
    }
  }
}

void sweep(Block& block, Liveness live, const Facts& facts) {
  for (auto stmt = block.rbegin(); stmt != block.rend(); ++stmt) {
    if (stmt->as<For>() != nullptr) contract_in(*stmt, live, facts);
    // The lanes of a vector loop each need their own cells.
    if (stmt->as<VectorLoop>() == nullptr) {
      const std::vector<Block*> inner = children(*stmt);
      for (std::size_t i = 0; i < inner.size(); ++i) {
        sweep(*inner[i], live.inside(*stmt, facts), facts.inside(*stmt, i));
      }
    }
    live.step_over(*stmt, facts);
  }
}

}  // namespace

void contract_tiles(Block& body, const Facts& facts) { sweep(body, {}, facts); }

}  // namespace tilewright
