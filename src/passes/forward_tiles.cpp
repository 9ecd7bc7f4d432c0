#include <algorithm>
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
         !(op.inputs[0].buffer == op.output.buffer) && !op.inputs[0].buffer.is_blocked() &&
         steps_by_one(op.inputs[0]) && steps_by_one(op.output);
}

/// The cells of the copy's source that it put in `region`, if it wrote them all.
std::optional<Region> source_of(const Region& region, const TileOp& copy, const Facts& facts) {
  const Region& to = copy.output;
  if (!is_plain_copy(copy) || !(to.buffer == region.buffer) || !steps_by_one(region) ||
      !covers(Box::around(to), Box::around(region), facts)) {
    return std::nullopt;
  }
  Region source = copy.inputs[0];
  Exprs position;
  for (const Axis& axis : to.axes)
    position.push_back(region.origin[axis.dim] - to.origin[axis.dim]);
  source.origin = source.indices(position);
  source.axes.clear();
  for (const Axis& axis : region.axes) {
    const auto along = std::ranges::find(to.axes, axis.dim, &Axis::dim);
    if (along == to.axes.end()) return std::nullopt;
    source.axes.push_back({axis.extent, copy.inputs[0].axes[along - to.axes.begin()].dim});
  }
  return source;
}

void forward_copies(TileOp& op, const Available& available, const Facts& facts) {
  for (const TileOp& copy : available) {
    const std::optional<Region> source = source_of(op.inputs[0], copy, facts);
    if (source && !(source->buffer == op.output.buffer)) {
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
    if (op != nullptr && (op->kind == TileOpKind::gemm || op->kind == TileOpKind::pack)) {
      forward_copies(*op, available, facts);
    }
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

}  // namespace

void forward_tiles(Block& body, const Facts& facts) { forward(body, {}, facts); }

}  // namespace tilewright
