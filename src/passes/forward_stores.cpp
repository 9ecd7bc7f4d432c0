#include <algorithm>
#include <optional>
#include <utility>

#include "analysis/effects.h"
#include "analysis/footprint.h"
#include "passes/passes.h"

namespace tilewright {
namespace {

/// A cell of a tile whose value is at hand.
struct Known {
  Expr cell;
  Expr value;
  /// Where its store is in the block being written, while nothing has read it from memory.
  std::optional<std::size_t> unread_store;
};

Box box_of(const Expr& cell) { return Box::around({cell->buffer, cell->operands}); }

void forward(Block& block, std::vector<Known> known, const Facts& facts) {
  for (Known& outer : known) outer.unread_store.reset();
  Block out;
  std::set<std::size_t> overwritten;
  for (Stmt& stmt : block) {
    ExprMap<Expr> values;
    for (const Known& entry : known) values.emplace(entry.cell, entry.value);
    for_each_expr(stmt, [&](Expr& expr) {
      if (expr->reads) expr = substitute(expr, values);
    });

    const auto forget_written = [&, writes = Effects(stmt).writes] {
      std::erase_if(known, [&](const Known& entry) { return writes.contains(entry.cell->buffer); });
    };
    if (stmt.as<For>() != nullptr) forget_written();
    const std::vector<Block*> inner = children(stmt);
    for (std::size_t i = 0; i < inner.size(); ++i) forward(*inner[i], known, facts.inside(stmt, i));
    const std::set<Buffer> reads = Effects(stmt).reads;
    for (Known& entry : known) {
      if (reads.contains(entry.cell->buffer)) entry.unread_store.reset();
    }

    auto* store = stmt.as<Store>();
    if (store == nullptr || store->buffer.is_tensor() ||
        std::ranges::any_of(store->indices, [](const Expr& index) { return index->reads; })) {
      forget_written();
      out.push_back(std::move(stmt));
      continue;
    }
    const Expr cell = load(store->buffer, store->indices);
    std::erase_if(known, [&](const Known& entry) {
      if (same(entry.cell, cell) && entry.unread_store) overwritten.insert(*entry.unread_store);
      return entry.cell->buffer == cell->buffer &&
             !disjoint(box_of(entry.cell), box_of(cell), facts);
    });
    if (!store->value->operands.empty() || store->value->reads) {
      const Expr var = variable_for(store->buffer->name, store->value);
      out.push_back({Let{var, std::exchange(store->value, var)}, stmt.where});
    }
    known.push_back({cell, store->value, out.size()});
    out.push_back(std::move(stmt));
  }
  block.clear();
  for (std::size_t i = 0; i < out.size(); ++i) {
    if (!overwritten.contains(i)) block.push_back(std::move(out[i]));
  }
}

}  // namespace

void forward_stores(Block& body, const Facts& facts) { forward(body, {}, facts); }

}  // namespace tilewright
