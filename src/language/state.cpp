#include "language/state.h"

#include "analysis/footprint.h"
#include "ir/tile_ops.h"
#include "ir/traverse.h"
#include "language/shapes.h"

namespace tilewright {
namespace {

bool overwrites(const TileOp& op, const Region& input) {
  if (!(input.buffer == op.output.buffer)) return false;
  const bool in_order = info(op.kind).pointwise || op.kind == TileOpKind::scan;
  if (in_order && same(input, op.output)) return false;
  return !disjoint(Box::around(input), Box::around(op.output), Facts());
}

}  // namespace

Block& Builder::State::innermost() {
  if (open.empty()) return program.launches.back().body;
  return *children(open.back().stmt)[open.back().child];
}

void Builder::State::emit(Stmt stmt) {
  if (!in_launch) open_launch({1}, true, stmt.where);
  Block& block = innermost();
  block.push_back(std::move(stmt));
  if (!aliases.empty() && children(block.back()).empty()) mirror(Stmt(block.back()), block);
}

void Builder::State::mirror(const Stmt& write, Block& block) const {
  const auto* store = write.as<Store>();
  const auto* op = write.as<TileOp>();
  const auto written = aliases.find(store ? store->buffer : op ? op->output.buffer : Buffer());
  if (written == aliases.end()) return;
  const Buffer& tile = written->first;
  for (const auto& [other, cells] : aliases) {
    if (other == tile || !(cells == written->second)) continue;
    if (store == nullptr) {
      block.push_back(
          {reshaped(Region::whole(tile), Region::whole(other)), write.where, Aliasing::mirrors});
      continue;
    }
    const Exprs indices = unflatten(tile.offset(store->indices), other->shape);
    block.push_back(
        {Store{other, indices, load(tile, store->indices)}, write.where, Aliasing::mirrors});
  }
}

void Builder::State::emit(TileOp op, Location where) {
  for (Check& check : pairing.take_checks()) emit({std::move(check), where});
  Stmt stmt{std::move(op), where};
  // Equal scalars must stay equal, so that the extents of the regions still match.
  ExprMap<Expr> read;
  for_each_expr(stmt, [&](Expr& expr) {
    if (!expr->reads) return;
    if (!read.contains(expr)) read.emplace(expr, pinned(expr, where));
    expr = read.at(expr);
  });
  for_each_region(stmt, require_inside);
  TileOp& ready = *stmt.as<TileOp>();
  for (Region& input : ready.inputs) {
    if (overwrites(ready, input)) input = snapshot(input, where);
  }
  emit(std::move(stmt));
}

Expr Builder::State::pinned(const Expr& expr, Location where) {
  if (!expr->reads) return expr;
  // A select reads only one arm, so it is kept whole.
  if (expr.is(ExprKind::load) || expr.is(Op::select)) {
    Expr var = variable_for(expr.is(Op::select) ? "chosen" : expr->buffer->name + "_at", expr);
    emit({Let{var, expr}, where});
    return var;
  }
  Exprs operands;
  for (const Expr& operand : expr->operands) operands.push_back(pinned(operand, where));
  return with_operands(expr, std::move(operands));
}

Region Builder::State::snapshot(const Region& region, Location where) {
  Region moving = region;
  std::erase_if(moving.axes, [](const Axis& axis) { return axis.step == 0; });
  const Exprs shape = extent_bounds(moving, Facts());
  const DType dtype = region.buffer->dtype;
  Region saved = Region::whole(Buffer(
      {.name = region.buffer->name + "_old", .dtype = dtype, .shape = shape, .where = where}));
  set_extents(saved, moving.extents());
  emit({TileOpKind::copy, {moving}, saved, element(0, dtype)}, where);

  saved.axes = region.axes;
  int dim = 0;
  for (Axis& axis : saved.axes) {
    if (axis.step != 0) axis = {axis.extent, dim++};
  }
  return saved;
}

void Builder::State::open_launch(const Exprs& grid, bool implicit, Location where) {
  Launch launch{.sub_block = variable("vid"), .where = where};
  for (const Expr& extent : grid) {
    launch.grid.push_back(Facts().simplify(to_index(extent)));
    launch.blocks.push_back(
        variable(grid.size() == 1 ? "cid" : cat('b', "xyz"[launch.blocks.size()])));
  }
  program.launches.push_back(std::move(launch));
  in_launch = true;
  implicit_launch = implicit;
}

void Builder::State::close_launch() { in_launch = implicit_launch = false; }

}  // namespace tilewright
