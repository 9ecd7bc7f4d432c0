#include <algorithm>

#include "analysis/dependence.h"
#include "analysis/effects.h"
#include "analysis/linear.h"
#include "analysis/liveness.h"
#include "ir/tile_ops.h"
#include "passes/passes.h"

namespace tilewright {
namespace {

/// Each level of guessing multiplies the work.
constexpr int kMaxGuessDepth = 2;
constexpr int kMaxGuesses = 3;
/// As a depth of guessing: nothing shrinks, so there is nothing to guess.
constexpr int kNoShrinking = kMaxGuessDepth + 1;

/// Where the live cells of a tile end along one dimension. Undefined if there is no one answer.
Expr live_end(const Liveness& live, const Buffer& tile, int dim) {
  const std::vector<Box>& boxes = live.of(tile);
  if (tile.is_tensor() || boxes.empty()) return {};
  const auto agrees = [&](const Box& box) { return same(box.high[dim], boxes[0].high[dim]); };
  return std::ranges::all_of(boxes, agrees) ? boxes[0].high[dim] : Expr();
}

void shrink(TileOp& op, const Liveness& live, const Facts& facts) {
  if (!info(op.kind).same_extents || op.kind == TileOpKind::pack) return;
  for (std::size_t i = 0; i < op.output.axes.size(); ++i) {
    const Axis axis = op.output.axes[i];
    const Expr end = axis.step == 1 ? live_end(live, op.output.buffer, axis.dim) : Expr();
    if (!end.defined() || same(end, op.output.buffer->shape[axis.dim])) continue;
    const Expr extent = facts.simplify(min(axis.extent, end - op.output.origin[axis.dim]));
    op.output.axes[i].extent = extent;
    for (Region& input : op.inputs) input.axes[i].extent = extent;
  }
}

/// The first iteration from which a store is dead or, being clipped, skipped. Undefined if unknown.
Expr dead_from(const Access& store, const For& loop, const Effects& body, const Liveness& live) {
  for (int dim = 0; dim < store.buffer.rank(); ++dim) {
    const Expr& index = store.indices[dim];
    if (index->reads || index->wraps() || !is_invariant(index, body) ||
        constant_stride_in(index, loop.var) != 1) {
      continue;
    }
    const Expr& extent = store.buffer->shape[dim];
    const Expr end = store.buffer.is_tensor() ? extent : live_end(live, store.buffer, dim);
    if (!end.defined() || (!store.buffer.is_tensor() && same(end, extent))) continue;
    return Facts().simplify(end - (index - loop.var));
  }
  return {};
}

/// Drops the last iterations of a loop if nothing that they store matters.
void shrink(For& loop, const Liveness& live, const Facts& facts) {
  if (loop.kind != LoopKind::parallel || !loop.reductions.empty() || !is_element_loop(loop) ||
      contains<Check>(loop.body)) {
    return;
  }
  const Effects body(loop.body);
  Expr stop;
  for (const Access& access : element_accesses(loop.body)) {
    if (!access.writes || (!access.buffer.is_tensor() && live.of(access.buffer).empty())) continue;
    const Expr end = dead_from(access, loop, body, live);
    if (!end.defined()) return;
    stop = stop.defined() ? facts.simplify(max(stop, end)) : end;
  }
  if (stop.defined()) loop.stop = facts.simplify(min(loop.stop, stop));
}

bool is_dead(const Stmt& stmt, const Liveness& live, const Facts& facts) {
  if (const auto* store = stmt.as<Store>()) {
    return !live.overlaps(store->buffer, Box::around({store->buffer, store->indices}), facts);
  }
  // A gather still has its indices to check.
  const auto* op = stmt.as<TileOp>();
  return op != nullptr && op->kind != TileOpKind::gather &&
         !live.overlaps(op->output.buffer, Box::around(op->output), facts);
}

/// Whether a loop works on parts of tiles whose size is known only when it runs.
bool has_tails(const Stmt& loop) {
  return contains(loop, [&](const Stmt& stmt) {
    if (const auto* inner = stmt.as<For>()) {
      return &stmt != &loop && inner->kind == LoopKind::parallel && !inner->stop.as_int();
    }
    const auto* op = stmt.as<TileOp>();
    return op != nullptr && !std::ranges::all_of(op->output.extents(),
                                                 [](auto& n) { return n.as_int().has_value(); });
  });
}

void sweep(Block& block, Liveness live, const Facts& facts, int guess_depth);

/// Sweeps a loop as if no iteration read what an earlier one left, and keeps the result if that
/// turns out true. Stale cells of a partial tile would otherwise keep each other alive.
bool sweep_optimistically(Stmt& stmt, Liveness live, const Facts& facts, int guess_depth) {
  for (int guess = 0; guess < kMaxGuesses; ++guess) {
    Stmt trial = stmt;
    sweep(trial.as<For>()->body, live, facts.inside(stmt), guess_depth + 1);
    const Effects effects(stmt);
    bool holds = true;
    for (const auto& [buffer, boxes] : footprint(trial, facts).exposed) {
      if (buffer.is_tensor() || !effects.writes.contains(buffer)) continue;
      const Box whole = Box::whole(buffer);
      for (const Box& box : boxes) {
        const auto holds_box = [&](const Box& known) {
          return covers(known, box, facts) || covers(known, whole, facts);
        };
        if (std::ranges::any_of(live.of(buffer), holds_box)) continue;
        live.add(buffer, box, facts);
        holds = false;
      }
    }
    if (holds) {
      stmt = std::move(trial);
      return true;
    }
  }
  return false;
}

void sweep(Block& block, Liveness live, const Facts& facts, int guess_depth) {
  Block kept;
  for (auto stmt = block.rbegin(); stmt != block.rend(); ++stmt) {
    if (is_dead(*stmt, live, facts)) continue;
    auto* op = stmt->as<TileOp>();
    auto* loop = stmt->as<For>();
    if (op != nullptr && guess_depth != kNoShrinking) shrink(*op, live, facts);
    if (loop != nullptr && guess_depth != kNoShrinking) shrink(*loop, live, facts);
    const bool guess = loop != nullptr && guess_depth < kMaxGuessDepth &&
                       loop->kind != LoopKind::parallel && has_tails(*stmt);
    if (!guess || !sweep_optimistically(*stmt, live, facts, guess_depth)) {
      const std::vector<Block*> inner = children(*stmt);
      for (std::size_t i = 0; i < inner.size(); ++i) {
        sweep(*inner[i], live.inside(*stmt, facts), facts.inside(*stmt, i),
              guess_depth + int{guess});
      }
    }
    live.step_over(*stmt, facts);
    kept.push_back(std::move(*stmt));
  }
  block.assign(std::move_iterator(kept.rbegin()), std::move_iterator(kept.rend()));
}

}  // namespace

void remove_dead_writes(Block& body, const Facts& facts, bool shrinking) {
  sweep(body, {}, facts, shrinking ? 0 : kNoShrinking);
}

}  // namespace tilewright
