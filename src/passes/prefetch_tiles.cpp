#include <algorithm>
#include <optional>
#include <span>

#include "analysis/effects.h"
#include "ir/tile_ops.h"
#include "passes/passes.h"

namespace tilewright {
namespace {

constexpr std::size_t kMaxUpcoming = 6;
/// The last gemm has the time to fetch about this many tiles. Earlier ones help with any more.
constexpr std::size_t kTilesOfLast = 2;
constexpr std::int64_t kMaxNodes = 64;

/// Maps a region to what the next run of its code reads, or to nothing if that is the same or
/// cannot be told.
using Successor = std::function<std::optional<Region>(const Region&)>;

bool is_gemm(const TileOp* op) { return op->kind == TileOpKind::gemm; }

/// Whether an input is some runs of consecutive elements of a tensor. Gemms and packs read a
/// blocked one only if it is panels, which are such runs.
bool is_runs(const Region& input, const TileOp& op) {
  if (!input.buffer.is_tensor() || input.axes.size() != 2) return false;
  if (input.buffer.is_blocked()) return is_gemm(&op) || op.kind == TileOpKind::pack;
  return std::ranges::any_of(input.axes,
                             [&](const Axis& axis) { return input.stride(axis).equals(1); });
}

bool moves_with(const Region& region, std::span<const Expr> vars) {
  return std::ranges::any_of(vars, [&](const Expr& var) {
    return std::ranges::any_of(region.origin, [&](const Expr& index) { return uses(index, var); });
  });
}

Region with_scalars(Region region, const std::function<Expr(const Expr&)>& change) {
  for (Expr& index : region.origin) index = change(index);
  for (Axis& axis : region.axes) axis.extent = change(axis.extent);
  return region;
}

/// The block that a thread most likely runs after this one.
class NextBlock {
 public:
  explicit NextBlock(const Launch& launch) {
    Expr carry = true;
    for (std::size_t i = 0; i < launch.grid.size(); ++i) {
      const Expr& index = launch.blocks[i];
      const Expr wraps = index + 1 >= launch.grid[i];
      indices_.emplace(index, select(carry, select(wraps, to_index(0), index + 1), index));
      carry = carry && wraps;
    }
    exists_ = !carry;
  }

  [[nodiscard]] Region of(const Region& region) const {
    Region next =
        with_scalars(region, [&](const Expr& scalar) { return substitute(scalar, indices_); });
    for (Axis& axis : next.axes) axis.extent = select(exists_, axis.extent, to_index(0));
    return next;
  }

 private:
  ExprMap<Expr> indices_;
  Expr exists_;
};

void add_hint(TileOp& gemm, const Region& region, bool streamed) {
  const auto repeats = [&](const Region& known) { return same(known, region); };
  if (gemm.upcoming.size() == kMaxUpcoming || std::ranges::any_of(gemm.upcoming, repeats)) return;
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

/// Each gemm fetches the inputs up to those of the next, and the last those of the next run.
void plan(const std::vector<TileOp*>& ops, const Successor& successor) {
  std::vector<TileOp*> last_first;
  std::copy_if(ops.rbegin(), ops.rend(), std::back_inserter(last_first), is_gemm);
  if (last_first.empty()) return;
  std::size_t leading = 0;
  TileOp* previous = nullptr;
  for (TileOp* op : ops) {
    for (const Region& input : op->inputs) {
      const std::optional<Region> next = is_runs(input, *op) ? successor(input) : std::nullopt;
      if (next && previous != nullptr) {
        add_hint(*previous, input, is_gemm(op));
      } else if (next) {
        const std::size_t helper = std::max(++leading, kTilesOfLast) - kTilesOfLast;
        add_hint(*last_first[helper % last_first.size()], *next, is_gemm(op));
      }
    }
    if (is_gemm(op)) previous = op;
  }
}

class Planner {
 public:
  Planner(const Launch& launch, const Block& body)
      : launch_(launch), next_block_(launch), whole_(body) {
    whole_.ordered = false;
  }

  /// For statements that a block runs at most once.
  void plan_once(Block& block) const {
    std::vector<TileOp*> ops;
    for (Stmt& stmt : block) {
      if (auto* op = stmt.as<TileOp>()) ops.push_back(op);
      if (auto* loop = stmt.as<For>()) {
        plan_loop(*loop, true);
        continue;
      }
      for (Block* inner : children(stmt)) plan_once(*inner);
    }
    plan(ops, [&](const Region& input) {
      const bool known = moves_with(input, launch_.blocks) && is_told_by_block(input);
      return known ? std::optional(next_block_.of(input)) : std::nullopt;
    });
  }

 private:
  /// Whether it follows from the block's indices, by formulas that may grow manyfold.
  [[nodiscard]] bool is_told_by_block(const Region& region) const {
    const auto is_short = [](const Expr& scalar) { return scalar->size <= kMaxNodes; };
    return is_invariant(region, whole_) && std::ranges::all_of(region.origin, is_short) &&
           std::ranges::all_of(region.extents(), is_short);
  }

  void plan_loop(For& loop, bool outermost) const {
    std::vector<TileOp*> ops;
    collect(loop.body, ops);
    Effects body(loop.body);
    body.ordered = false;
    plan(ops, [&](const Region& input) -> std::optional<Region> {
      if (!moves_with(input, {&loop.var, 1}) || !is_invariant(input, body)) return std::nullopt;
      const auto at = [&](const Expr& iteration) {
        return with_scalars(input, [&](const Expr& scalar) {
          return substitute(scalar, {{loop.var, iteration}});
        });
      };
      Region next = at(loop.var + 1);
      if (!outermost || !is_told_by_block(at(loop.start))) return next;
      const Region after = next_block_.of(at(loop.start));
      const Expr goes_on = loop.var + 1 < loop.stop;
      for (std::size_t i = 0; i < next.origin.size(); ++i) {
        next.origin[i] = select(goes_on, next.origin[i], after.origin[i]);
      }
      for (std::size_t i = 0; i < next.axes.size(); ++i) {
        next.axes[i].extent = select(goes_on, next.axes[i].extent, after.axes[i].extent);
      }
      return next;
    });
    plan_inner_loops(loop.body);
  }

  void plan_inner_loops(Block& block) const {
    for (Stmt& stmt : block) {
      if (auto* loop = stmt.as<For>()) {
        plan_loop(*loop, false);
        continue;
      }
      for (Block* inner : children(stmt)) plan_inner_loops(*inner);
    }
  }

  const Launch& launch_;
  NextBlock next_block_;
  Effects whole_;
};

}  // namespace

void prefetch_tiles(Block& body, const Launch& launch) { Planner(launch, body).plan_once(body); }

}  // namespace tilewright
