#include <algorithm>
#include <array>
#include <optional>

#include "analysis/effects.h"
#include "analysis/footprint.h"
#include "ir/tile_ops.h"
#include "passes/passes.h"

namespace tilewright {
namespace {

/// The copies and fills whose source and destination have not been written since.
using Available = std::vector<TileOp>;

bool steps_by_one(const Region& region) {
  return std::ranges::all_of(region.axes, [](const Axis& axis) { return axis.step == 1; });
}

bool is_fill(const TileOp& op) {
  return op.kind == TileOpKind::map && op.inputs.empty() && op.value->operands.empty() &&
         !op.value.is(ExprKind::position) && same(op.output, Region::whole(op.output.buffer));
}

bool is_plain_copy(const TileOp& op) {
  return op.kind == TileOpKind::copy && op.value.is(ExprKind::element) &&
         !(op.inputs[0].buffer == op.output.buffer) && steps_by_one(op.inputs[0]) &&
         steps_by_one(op.output);
}

/// Given that a copy pairs `here` with `there`, the cells paired with those of `region`, if they
/// all are.
std::optional<Region> counterpart(const Region& region, const Region& here, const Region& there,
                                  const Facts& facts) {
  if (!(here.buffer == region.buffer) || !covers(Box::around(here), Box::around(region), facts)) {
    return std::nullopt;
  }
  Exprs position;
  for (const Axis& axis : here.axes)
    position.push_back(region.origin[axis.dim] - here.origin[axis.dim]);
  Region result{there.buffer, there.indices(position), region.axes, there.clipped};
  for (Axis& axis : result.axes) {
    if (axis.step == 0) continue;
    const auto along = std::ranges::find(here.axes, axis.dim, &Axis::dim);
    if (along == here.axes.end()) return std::nullopt;
    axis.dim = there.axes[along - here.axes.begin()].dim;
  }
  return result;
}

bool is_dense(const Region& region) {
  Expr cells = to_index(1);
  for (auto axis = region.axes.rbegin(); axis != region.axes.rend(); ++axis) {
    if (!same(region.stride(*axis), cells)) return false;
    cells = cells * axis->extent;
  }
  return true;
}

/// Whether an operation is as fast on `region` as on a tile.
bool suits(const TileOp& op, const Region& region) {
  switch (op.kind) {
    case TileOpKind::gemm:
    case TileOpKind::pack:
      return steps_by_one(region);
    case TileOpKind::reshape:
      return !region.clipped && is_dense(region);
    case TileOpKind::copy: {
      const auto in_order = [](const Region& side) {
        return std::ranges::is_sorted(side.axes, {}, &Axis::dim);
      };
      return !region.clipped || (in_order(op.inputs[0]) && in_order(op.output) && in_order(region));
    }
    default:
      return !region.clipped;
  }
}

/// Pointwise operations and reductions need none of this: they fuse with the copy.
void forward_copies(TileOp& op, const Available& available, const Facts& facts) {
  constexpr std::array kReaders{TileOpKind::gemm, TileOpKind::pack, TileOpKind::copy,
                                TileOpKind::reshape};
  if (std::ranges::count(kReaders, op.kind) == 0) return;
  for (const TileOp& copy : available) {
    if (!is_plain_copy(copy)) continue;
    const auto source = counterpart(op.inputs[0], copy.output, copy.inputs[0], facts);
    if (!source || source->buffer == op.output.buffer) continue;
    const bool packs = op.kind == TileOpKind::pack;
    if (source->buffer.is_blocked() ? packs && is_laid_out_as(*source, op.output.buffer, facts)
                                    : suits(op, *source)) {
      op.inputs[0] = *source;
      return;
    }
  }
}

Expr fill_value(const Buffer& buffer, const Available& available) {
  for (const TileOp& op : available) {
    if (op.output.buffer == buffer && is_fill(op)) return op.value;
  }
  return {};
}

void forward_fills(TileOp& op, const Available& available) {
  std::vector<Region> inputs;
  ExprMap<Expr> elements;
  for (int i = 0; i < std::ssize(op.inputs); ++i) {
    const DType dtype = op.inputs[i].buffer->dtype;
    Expr value = fill_value(op.inputs[i].buffer, available);
    if (!value.defined()) {
      value = element(static_cast<int>(inputs.size()), dtype);
      inputs.push_back(op.inputs[i]);
    }
    elements.emplace(element(i, dtype), value);
  }
  op.inputs = std::move(inputs);
  op.value = substitute(op.value, elements);
}

void forget_overwritten(Available& available, const Effects& effects) {
  std::erase_if(available, [&](const TileOp& op) {
    return effects.writes.contains(op.output.buffer) ||
           (!op.inputs.empty() && !is_invariant(op.inputs[0], effects));
  });
}

void forward(Block& block, Available available, const Facts& facts) {
  for (Stmt& stmt : block) {
    auto* op = stmt.as<TileOp>();
    if (op != nullptr && op->kind == TileOpKind::map) forward_fills(*op, available);
    if (op != nullptr) forward_copies(*op, available, facts);
    const Effects effects(stmt);
    Available inside = available;
    if (stmt.as<For>() != nullptr) {
      // A tile that a loop reuses is closer at hand than its source.
      std::erase_if(inside, [](const TileOp& made) { return !is_fill(made); });
      forget_overwritten(inside, effects);
    }
    const std::vector<Block*> inner = children(stmt);
    for (std::size_t i = 0; i < inner.size(); ++i)
      forward(*inner[i], inside, facts.inside(stmt, i));
    forget_overwritten(available, effects);
    if (op != nullptr && !op->output.buffer.is_tensor() && (is_fill(*op) || is_plain_copy(*op))) {
      available.push_back(*op);
    }
  }
}

/// If block[last] copies out a tile that only copies, fills and gemms have put together, makes them
/// write to its destination. `uses` counts the statements that touch each buffer.
bool write_through(Block& block, std::size_t last, std::map<Buffer, int>& uses,
                   const Facts& facts) {
  const auto* copy = block[last].as<TileOp>();
  if (copy == nullptr || !is_plain_copy(*copy) || copy->output.buffer.is_blocked()) return false;
  const Buffer& tile = copy->inputs[0].buffer;
  if (tile.is_tensor() || tile.is_blocked()) return false;

  std::vector<std::pair<TileOp*, Region>> writers;
  Effects between;
  Footprint rest = footprint(block[last], facts);
  for (std::size_t i = last; std::ssize(writers) + 1 < uses[tile];) {
    if (i-- == 0) return false;
    const Effects effects(block[i]);
    between.add(effects);
    prepend(block[i], rest, facts);
    if (!effects.writes.contains(tile)) continue;
    auto* op = block[i].as<TileOp>();
    const bool multiplies = op != nullptr && op->kind == TileOpKind::gemm;
    const bool moves = op != nullptr && (op->kind == TileOpKind::copy || multiplies ||
                                         op->kind == TileOpKind::reshape || op->inputs.empty());
    const auto target =
        moves ? counterpart(op->output, copy->inputs[0], copy->output, facts) : std::nullopt;
    if (!target || !suits(*op, *target)) return false;
    if (multiplies && (target->clipped || !target->stride(target->axes[1]).equals(1))) return false;
    writers.emplace_back(op, *target);
  }
  if (writers.empty() || rest.exposed.contains(tile) || between.reads.contains(tile) ||
      between.ordered || between.reads.contains(copy->output.buffer) ||
      !is_invariant(copy->output, between) ||
      !is_invariant(Region{copy->output.buffer, copy->inputs[0].origin}, between) ||
      between.guards) {
    return false;
  }
  for (auto& [op, target] : writers) op->output = std::move(target);
  uses[copy->output.buffer] += static_cast<int>(writers.size()) - 1;
  return true;
}

void write_through(Block& block, std::map<Buffer, int>& uses, const Facts& facts) {
  for (std::size_t i = block.size(); i-- > 0;) {
    const std::vector<Block*> inner = children(block[i]);
    for (std::size_t child = 0; child < inner.size(); ++child) {
      write_through(*inner[child], uses, facts.inside(block[i], child));
    }
    if (write_through(block, i, uses, facts)) block.erase(block.begin() + i);
  }
}

}  // namespace

void forward_tiles(Block& body, const Facts& facts) {
  forward(body, {}, facts);
  remove_dead_writes(body, facts);
  std::map<Buffer, int> uses = count_uses(body);
  write_through(body, uses, facts);
}

}  // namespace tilewright
