#include "analysis/effects.h"
#include "analysis/footprint.h"
#include "passes/passes.h"

namespace tilewright {
namespace {

Stmt transfer(TileOpKind kind, const Region& from, const Region& to, Location where) {
  return {TileOp{kind, {from}, to, cast(element(0, from.buffer->dtype), to.buffer->dtype)}, where};
}

/// The corner of a new tile, with the extents of `like`.
Region scratch(const Region& like, BufferNode tile) {
  Region region = Region::whole(Buffer(std::move(tile)));
  for (std::size_t i = 0; i < region.axes.size(); ++i) region.axes[i].extent = like.axes[i].extent;
  return region;
}

Region plain_scratch(const Region& like, DType dtype, const Facts& facts) {
  return scratch(like, {like.buffer->name + "_plain", dtype, extent_bounds(like, facts)});
}

bool is_accumulator(const Region& region) {
  const Buffer& tile = region.buffer;
  return !tile.is_tensor() && !tile.is_blocked() && tile->dtype == compute_type(tile->dtype) &&
         region.stride(region.axes[1]).equals(1);
}

void legalize(Stmt stmt, const Facts& facts, const ChooseFormat& choose, Block& out) {
  TileOp& gemm = *stmt.as<TileOp>();
  const Location where = stmt.where;
  for (Region& input : gemm.inputs) {
    if (!input.buffer.is_blocked()) continue;
    const Region plain = plain_scratch(input, input.buffer->dtype, facts);
    out.push_back(transfer(TileOpKind::copy, input, plain, where));
    input = plain;
  }

  const Region b = gemm.inputs[1];
  const Exprs shape = extent_bounds(b, facts);
  const auto [dtype, group, panel] = choose(gemm, shape[1]);
  gemm.inputs[1] = scratch(b, {b.buffer->name + "_packed", dtype, shape, Space::automatic,
                               packed_layout(shape, group, panel)});
  out.push_back(transfer(TileOpKind::pack, b, gemm.inputs[1], where));

  if (is_accumulator(gemm.output)) return out.push_back(std::move(stmt));
  const Region c = gemm.output;
  const Region sums = plain_scratch(c, compute_type(c.buffer->dtype), facts);
  if (!gemm.accumulate.equals(0)) out.push_back(transfer(TileOpKind::copy, c, sums, where));
  gemm.output = sums;
  out.push_back(std::move(stmt));
  out.push_back(transfer(TileOpKind::copy, sums, c, where));
}

/// Each packed tile has one writer, so it keeps its contents across iterations.
void hoist_packs(Stmt& stmt, const Facts& facts, Block& out) {
  const Effects effects(stmt);
  std::erase_if(stmt.as<For>()->body, [&](const Stmt& inner) {
    const auto* op = inner.as<TileOp>();
    const bool hoisted = op != nullptr && op->kind == TileOpKind::pack &&
                         is_invariant(op->inputs[0], effects) &&
                         facts.proves(is_inside(op->inputs[0]) && is_inside(op->output));
    if (hoisted) out.push_back(inner);
    return hoisted;
  });
}

}  // namespace

void pack_operands(Block& body, const Facts& facts, const ChooseFormat& choose) {
  rewrite_statements(body, facts, [&](Stmt stmt, const Facts& known, Block& out) {
    const auto* op = stmt.as<TileOp>();
    if (op != nullptr && op->kind == TileOpKind::gemm) {
      return legalize(std::move(stmt), known, choose, out);
    }
    if (stmt.as<For>() != nullptr) hoist_packs(stmt, known, out);
    out.push_back(std::move(stmt));
  });
}

}  // namespace tilewright
