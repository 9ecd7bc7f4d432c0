#include "check/drop_snapshots.h"

#include <algorithm>

#include "analysis/effects.h"
#include "ir/traverse.h"

namespace tilewright::checker {
namespace {

/// Whether `saving` copies part of the output of `op` to a tile that it declares for `op` alone.
bool is_snapshot(const Stmt& saving, const TileOp& op, const std::map<Buffer, int>& uses) {
  const auto* copy = saving.as<TileOp>();
  if (copy == nullptr || copy->kind != TileOpKind::copy) return false;
  const Buffer& tile = copy->output.buffer;
  const Buffer& source = copy->inputs[0].buffer;
  return source == op.output.buffer && tile->name == source->name + "_old" &&
         tile->where.line == saving.where.line && uses.at(tile) == 2;
}

/// Points the inputs that read the copy's output at its input. False if there are none.
bool bypass(const TileOp& copy, TileOp& op) {
  bool found = false;
  for (Region& input : op.inputs) {
    if (!(input.buffer == copy.output.buffer)) continue;
    Region original = copy.inputs[0];
    original.axes = input.axes;
    for (Axis& axis : original.axes) {
      if (axis.step != 0) axis = copy.inputs[0].axes[axis.dim];
    }
    input = std::move(original);
    found = true;
  }
  return found;
}

}  // namespace

void drop_snapshots(Launch& launch) {
  const std::map<Buffer, int> uses = count_uses(launch.body);
  for_each_block(launch.body, [&](Block& block) {
    Block kept;
    for (Stmt& stmt : block) {
      auto* op = stmt.as<TileOp>();
      while (op != nullptr && !kept.empty() && is_snapshot(kept.back(), *op, uses) &&
             bypass(*kept.back().as<TileOp>(), *op)) {
        kept.pop_back();
      }
      kept.push_back(std::move(stmt));
    }
    block = std::move(kept);
  });
}

}  // namespace tilewright::checker
