#include "ir/tile_ops.h"

#include <algorithm>
#include <array>

#include "ir/text.h"
#include "ir/traverse.h"

namespace tilewright {
namespace {

// clang-format off
constexpr std::array<TileOpInfo, static_cast<int>(TileOpKind::pack) + 1> kTileOps{{
    // kind                  name      inputs  same extents  pointwise  reads output
    {TileOpKind::copy,       "copy",        1, true,         true,      false},
    {TileOpKind::map,        "map",        -1, true,         true,      false},
    {TileOpKind::reduce,     "reduce",      1, true,         false,     false},
    {TileOpKind::scan,       "scan",        1, true,         false,     false},
    {TileOpKind::atomic_add, "atomic_add", -1, true,         true,      true},
    {TileOpKind::gather,     "gather",      2, false,        false,     false},
    {TileOpKind::reshape,    "reshape",     1, false,        false,     false},
    {TileOpKind::gemm,       "gemm",        2, false,        false,     false},
    {TileOpKind::pack,       "pack",        1, true,         false,     false},
}};
// clang-format on

}  // namespace

const TileOpInfo& info(TileOpKind kind) { return kTileOps[static_cast<int>(kind)]; }

bool reads_output(const TileOp& op) {
  return info(op.kind).always_reads_output || !op.accumulate.equals(0);
}

void for_each_read(const TileOp& op, const std::function<void(const Region&)>& read) {
  for (const Region& input : op.inputs) read(input);
  if (reads_output(op)) read(op.output);
}

Expr instantiate(const TileOp& op, const Exprs& elements, const Exprs& position) {
  return rewrite(op.value, [&](const Expr& node) {
    if (node.is(ExprKind::element)) return elements[node->value];
    return node.is(ExprKind::position) ? position[node->value] : node;
  });
}

Exprs unflatten(Expr flat, const Exprs& extents) {
  Exprs position(extents.size());
  for (std::size_t axis = extents.size(); axis-- > 0;) {
    position[axis] = axis == 0 ? flat : flat % extents[axis];
    flat = floordiv(flat, extents[axis]);
  }
  return position;
}

bool same(const Region& a, const Region& b) {
  const auto same_axis = [](const Axis& x, const Axis& y) {
    return same(x.extent, y.extent) && x.step == y.step && (x.step == 0 || x.dim == y.dim);
  };
  return a.buffer == b.buffer && same(a.origin, b.origin) &&
         std::equal(a.axes.begin(), a.axes.end(), b.axes.begin(), b.axes.end(), same_axis);
}

Expr demand(const Check& check) {
  if (!check.partner.empty()) return check.index == check.extent;
  return 0 <= check.index && check.index < check.extent;
}

std::string fault_message(const Check& check, std::int64_t index, std::int64_t extent) {
  if (check.partner.empty()) return out_of_range_message(check.buffer, check.dim, index, extent);
  return cat("this operation pairs ", check.partner, ", whose extent is ", index,
             ", with dimension ", check.dim, " of ", check.buffer, ", whose extent is ", extent);
}

std::string out_of_range_message(const std::string& buffer, int dim, std::int64_t index,
                                 std::int64_t extent) {
  return cat("index ", index, " is out of range for dimension ", dim, " of ", buffer,
             ", whose extent is ", extent);
}

}  // namespace tilewright
