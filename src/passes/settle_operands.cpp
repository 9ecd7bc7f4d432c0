#include <algorithm>
#include <optional>

#include "analysis/footprint.h"
#include "passes/passes.h"

namespace tilewright {
namespace {

constexpr std::int64_t kLineBytes = 64;

/// If the gemm's A lies by columns, makes it read a tile instead, and returns what fills that.
std::optional<Stmt> turned(TileOp& gemm, const Facts& facts, Location where) {
  const Region a = gemm.inputs[0];
  if (!a.stride(a.axes[0]).equals(1) || a.stride(a.axes[1]).equals(1)) return std::nullopt;
  const DType dtype = gemm.inputs[1].buffer->dtype;
  const Exprs shape = extent_bounds(a, facts);
  // Whole vectors of words, and an odd number of them so that rows do not share cache sets.
  const std::int64_t unit = kLineBytes * std::max(size_of(dtype), 4) / 4 / size_of(dtype);
  const Expr stride = (ceildiv(shape[1], 2 * unit) * 2 + 1) * unit;
  Region rows = Region::whole(Buffer({a.buffer->name + "_rows", dtype, {shape[0], stride}}));
  for (int i = 0; i < 2; ++i) rows.axes[i].extent = a.axes[i].extent;
  gemm.inputs[0] = rows;
  return Stmt{TileOp{TileOpKind::pack, {a}, rows, cast(element(0, a.buffer->dtype), dtype)}, where};
}

/// pack_operands leaves a pack right before its gemm, unless it could move it out of a loop.
void skip_pack(TileOp& gemm, Block& before,
               const std::function<bool(const TileOp&)>& works_in_place) {
  const TileOp* pack = before.empty() ? nullptr : before.back().as<TileOp>();
  if (pack == nullptr || pack->kind != TileOpKind::pack || !pack->inputs[0].buffer.is_tensor() ||
      !(pack->output.buffer == gemm.inputs[1].buffer)) {
    return;
  }
  TileOp direct = gemm;
  direct.inputs[1] = pack->inputs[0];
  if (!works_in_place(direct)) return;
  gemm = std::move(direct);
  before.pop_back();
}

}  // namespace

bool is_laid_out_as(const Region& region, const Buffer& packed, const Facts& facts) {
  if (region.clipped || region.axes.size() != 2 || !region.buffer.is_blocked()) return false;
  if (region.buffer->dtype == DType::boolean) return false;
  const Layout& own = region.buffer->layout;
  const auto agrees = [&](int i) {
    const Axis& axis = region.axes[i];
    const Stride& wanted = packed->layout[i];
    const Stride& step = own[axis.dim];
    return axis.step == 1 && step.block == wanted.block &&
           (step.block == 1 || step.inner_stride == wanted.inner_stride) &&
           facts.simplify(region.origin[axis.dim] % step.block).equals(0);
  };
  return agrees(0) && agrees(1) && same(own[region.axes[0].dim].stride, packed->layout[0].stride);
}

void settle_operands(Block& body, const Facts& facts,
                     const std::function<bool(const TileOp&)>& works_in_place) {
  rewrite_statements(body, facts, [&](Stmt stmt, const Facts& known, Block& out) {
    auto* gemm = stmt.as<TileOp>();
    if (gemm != nullptr && gemm->kind == TileOpKind::gemm) {
      const std::optional<Stmt> turn = turned(*gemm, known, stmt.where);
      skip_pack(*gemm, out, works_in_place);
      if (turn) out.push_back(*turn);
    }
    out.push_back(std::move(stmt));
  });
}

}  // namespace tilewright
