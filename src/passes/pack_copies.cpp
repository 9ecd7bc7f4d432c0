#include "analysis/effects.h"
#include "passes/passes.h"

namespace tilewright {
namespace {

/// Whether an extent is whole blocks or reaches `rest`, the end, so that only padding follows it.
bool ends_a_block(const Expr& extent, std::int64_t block, const Expr& rest, const Facts& facts) {
  if (facts.simplify(extent % block).equals(0) || facts.equal(extent, rest)) return true;
  return extent.is(Op::min) && ends_a_block(extent->operands[0], block, rest, facts) &&
         ends_a_block(extent->operands[1], block, rest, facts);
}

bool is_packing(const TileOp& op, const Facts& facts,
                const std::function<bool(const PackedFormat&)>& can_pack) {
  const Region& to = op.output;
  if (op.kind != TileOpKind::copy || to.axes.size() != 2 || !to.buffer.is_blocked()) return false;
  const Region& from = op.inputs[0];
  const bool exact = op.value.is(ExprKind::element) || is_float(to.buffer->dtype);
  if (!exact || from.buffer.is_blocked() || from.axes[0].step != 1 || from.axes[1].step != 1) {
    return false;
  }
  const auto block = [&](const Axis& axis) { return to.buffer->layout[axis.dim].block; };
  for (const Axis& axis : to.axes) {
    const Expr rest = to.buffer->shape[axis.dim] - to.origin[axis.dim];
    if (!ends_a_block(axis.extent, block(axis), rest, facts)) return false;
  }
  const PackedFormat format{to.buffer->dtype, block(to.axes[0]), block(to.axes[1])};
  const Exprs shape{format.group, format.panel};
  const Buffer model({.shape = shape, .layout = packed_layout(shape, format.group, format.panel)});
  return can_pack(format) && is_laid_out_as(to, model, facts);
}

}  // namespace

void pack_copies(Block& body, const Facts& facts,
                 const std::function<bool(const PackedFormat&)>& can_pack) {
  rewrite_statements(body, facts, [&](Stmt stmt, const Facts& known, Block& out) {
    auto* op = stmt.as<TileOp>();
    if (op != nullptr && is_packing(*op, known, can_pack)) op->kind = TileOpKind::pack;
    out.push_back(std::move(stmt));
  });
}

}  // namespace tilewright
