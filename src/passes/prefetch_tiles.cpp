#include <algorithm>

#include "analysis/effects.h"
#include "passes/passes.h"

namespace tilewright {
namespace {

constexpr std::size_t kMaxUpcoming = 4;

/// Whether the region is some runs of consecutive elements that move with the loop. Gemms and packs
/// read a blocked one only if it is panels, which are such runs.
bool is_worth_fetching(const Region& region, bool is_multiplied, const For& loop,
                       const Effects& body) {
  const auto moves = [&](const Expr& index) { return uses(index, loop.var); };
  const auto contiguous = [&](const Axis& axis) { return region.stride(axis).equals(1); };
  return region.buffer.is_tensor() && region.axes.size() == 2 &&
         (region.buffer.is_blocked() ? is_multiplied
                                     : std::ranges::any_of(region.axes, contiguous)) &&
         std::ranges::any_of(region.origin, moves) && is_invariant(region, body);
}

Region one_iteration_on(Region region, const For& loop) {
  const ExprMap<Expr> next{{loop.var, loop.var + 1}};
  for (Expr& index : region.origin) index = substitute(index, next);
  // Past the end of a panel lies the next, which the next block is likely to read.
  if (region.buffer.is_blocked()) return region;
  for (Axis& axis : region.axes) axis.extent = substitute(axis.extent, next);
  return region;
}

void add_hint(TileOp& gemm, const Region& region, bool streamed) {
  if (gemm.upcoming.size() == kMaxUpcoming) return;
  gemm.upcoming.insert(streamed ? gemm.upcoming.begin() : gemm.upcoming.end(), region);
  gemm.streamed += streamed ? 1 : 0;
}

/// The tile operations of one iteration, in order; of a branch, those of its last arm.
void collect(Block& block, std::vector<TileOp*>& ops) {
  for (Stmt& stmt : block) {
    if (auto* op = stmt.as<TileOp>()) ops.push_back(op);
    if (auto* branch = stmt.as<If>()) {
      collect(branch->else_body.empty() ? branch->then_body : branch->else_body, ops);
    }
  }
}

void plan(For& loop) {
  std::vector<TileOp*> ops;
  collect(loop.body, ops);
  const auto is_gemm = [](const TileOp* op) { return op->kind == TileOpKind::gemm; };
  const auto last = std::find_if(ops.rbegin(), ops.rend(), is_gemm);
  if (last == ops.rend()) return;

  Effects body(loop.body);
  body.ordered = false;
  TileOp* previous = nullptr;
  for (TileOp* op : ops) {
    for (const Region& input : op->inputs) {
      if (!is_worth_fetching(input, is_gemm(op) || op->kind == TileOpKind::pack, loop, body))
        continue;
      if (previous != nullptr) {
        add_hint(*previous, input, is_gemm(op));
      } else {
        add_hint(**last, one_iteration_on(input, loop), is_gemm(op));
      }
    }
    if (is_gemm(op)) previous = op;
  }
}

}  // namespace

void prefetch_tiles(Block& body) {
  for_each_block(body, [](Block& block) {
    for (Stmt& stmt : block) {
      if (auto* loop = stmt.as<For>()) plan(*loop);
    }
  });
}

}  // namespace tilewright
