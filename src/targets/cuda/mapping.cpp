#include "targets/cuda/mapping.h"

#include <algorithm>

#include "ir/scalar_code.h"
#include "targets/cuda/survey.h"

namespace tilewright::cuda {

std::int64_t RegisterTile::slots() const {
  constexpr std::int64_t kPlenty = std::int64_t{1} << 40;
  std::int64_t count = 1;
  for (const Dim& dim : dims) count = std::min(saturating_mul(count, dim.slots), kPlenty);
  return count;
}

bool Mapping::is_collective(const Stmt& stmt) const {
  return contains(stmt, [&](const Stmt& inner) {
    if (const auto* loop = inner.as<For>()) return dealt.contains(loop->var);
    return inner.as<TileOp>() || inner.as<Signal>() || inner.as<Scope>();
  });
}

bool Mapping::is_leaf(const Block& body) const {
  return std::ranges::none_of(body, [&](const Stmt& stmt) { return is_collective(stmt); });
}

bool Mapping::runs_in_replicas(const Block& leaf) const {
  if (contains(leaf, scans)) return false;
  const Effects effects(leaf);
  bool needed = contains<Accumulate>(leaf);
  for (const Buffer& written : effects.writes) {
    const bool own = registers.contains(written);
    // The others might read what the first has already changed.
    if (!own && effects.reads.contains(written)) return false;
    needed = needed || own;
  }
  return needed;
}

DType factor_type(const TileOp& gemm, int operand) {
  const DType a = gemm.inputs[0].buffer->dtype;
  const DType b = gemm.inputs[1].buffer->dtype;
  const DType sum = compute_type(gemm.output.buffer->dtype);
  const auto is_byte = [](DType dtype) { return is_integer(dtype) && size_of(dtype) == 1; };
  const bool halves = sum == DType::float32 && a == b && is_float(a) && size_of(a) == 2;
  const bool bytes = sum == DType::int32 && is_byte(a) && is_byte(b);
  return halves || bytes ? gemm.inputs[operand].buffer->dtype : sum;
}

Warps balanced_warps(const TileOp& gemm, int threads) {
  constexpr std::int64_t kUnknownExtent = 256;
  const auto pieces = [&](int axis, int warps) {
    const Axis& along = gemm.output.axes[axis];
    const std::int64_t extent = along.extent.as_int().value_or(
        gemm.output.buffer->shape[along.dim].as_int().value_or(kUnknownExtent));
    return (extent + kPiece * warps - 1) / (kPiece * warps);
  };
  const auto cost = [&](const Warps& warps) {
    const std::int64_t down = pieces(0, warps.rows);
    const std::int64_t across = pieces(1, warps.columns);
    return down * across + down + across;
  };
  // Bytes that lie along the rows of B can only be loaded two columns at a time.
  const Region& b = gemm.inputs[1];
  const bool paired = size_of(factor_type(gemm, 1)) == 1 && b.axes[1].dim == b.buffer.rank() - 1;
  Warps best{threads / kWarpSize, 1, paired ? 4 : 2};
  for (Warps next = best; next.rows > 1;) {
    next = {next.rows / 2, next.columns * 2, next.run};
    if (cost(next) < cost(best)) best = next;
  }
  return best;
}

}  // namespace tilewright::cuda
