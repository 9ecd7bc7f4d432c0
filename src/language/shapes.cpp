#include "language/shapes.h"

#include <algorithm>
#include <optional>

#include "analysis/footprint.h"
#include "language/rounding.h"
#include "language/state.h"

namespace tilewright {
namespace {

bool is_unit(const Axis& axis) { return axis.extent.equals(1); }

bool is_whole(const Region& region, const Axis& axis) {
  return axis.step != 0 && same(axis.extent, region.buffer->shape[axis.dim]);
}

/// The axes of `input` lined up, from the right, with the axes of `dst` listed in `targets`.
/// If `strict`, a run-time extent is not taken to be 1.
std::optional<std::vector<Axis>> stretch(const Region& input, const Region& dst,
                                         const std::vector<std::size_t>& targets, bool strict) {
  const std::vector<Axis> axes = squeezed_to(input, targets.size()).axes;
  if (axes.size() > targets.size()) return std::nullopt;
  std::vector<Axis> result;
  for (const Axis& axis : dst.axes) result.push_back({axis.extent, 0, 0});
  for (std::size_t i = 0; i < axes.size(); ++i) {
    if (is_unit(axes[i])) continue;
    const std::size_t target = targets[targets.size() - axes.size() + i];
    if (!may_equal(axes[i].extent, dst.axes[target].extent)) return std::nullopt;
    if (strict && is_unit(dst.axes[target])) return std::nullopt;
    result[target] = axes[i];
  }
  return result;
}

std::vector<Axis> stretch(const Region& input, const Region& dst) {
  std::vector<std::size_t> all;
  std::vector<std::size_t> wide;
  for (std::size_t i = 0; i < dst.axes.size(); ++i) {
    all.push_back(i);
    if (!is_unit(dst.axes[i])) wide.push_back(i);
  }
  auto axes = stretch(input, dst, all, true);
  if (!axes) axes = stretch(input, dst, wide, true);
  if (!axes) axes = stretch(input, dst, all, false);
  if (!axes) {
    throw CompileError(cat("cannot broadcast ", describe(input), " to ", describe(dst),
                           ": each extent must be equal or 1"));
  }
  return *axes;
}

}  // namespace

Region region_of(const Operand& operand) {
  if (operand.is_scalar()) {
    throw CompileError(cat("a buffer is needed here, not the scalar ", to_string(Expr(operand))));
  }
  Region region = Region::whole(operand.buffer());
  region.origin = operand.origin();
  set_extents(region, operand.extents());
  return region;
}

Region region_at(const Operand& operand, Exprs size) {
  Region region = region_of(operand);
  for (Expr& extent : size) extent = Facts().simplify(to_index(extent));
  const std::string asked = to_string(size);
  while (size.size() > region.axes.size()) {
    const auto unit = std::find_if(size.begin(), size.end(), [](auto& e) { return e.equals(1); });
    require(unit != size.end(), "a region of shape ", asked, " does not fit in ",
            region.buffer->name, " ", to_string(region.buffer->shape));
    size.erase(unit);
  }
  size.insert(size.begin(), region.axes.size() - size.size(), to_index(1));
  set_extents(region, size);
  return region;
}

Region squeezed(Region region) { return squeezed_to(std::move(region), 0); }

Region squeezed_to(Region region, std::size_t rank) {
  while (region.axes.size() > rank) {
    const auto unit = std::find_if(region.axes.begin(), region.axes.end(), is_unit);
    if (unit == region.axes.end()) break;
    region.axes.erase(unit);
  }
  return region;
}

Region flipped(Region region, int axis) {
  const Expr extent = region.axes[axis].extent;
  return narrowed(std::move(region), axis, extent - 1, extent, -1);
}

Region narrowed(Region region, int axis, const Expr& start, const Expr& extent, std::int64_t step) {
  Axis& along = region.axes[axis];
  if (along.step != 0) {
    region.origin[along.dim] = Facts().simplify(region.origin[along.dim] + start * along.step);
  }
  along = {Facts().simplify(to_index(extent)), along.dim, along.step * step};
  return region;
}

void set_extents(Region& region, const Exprs& extents) {
  for (std::size_t i = 0; i < extents.size(); ++i) region.axes[i].extent = extents[i];
}

bool may_equal(const Expr& a, const Expr& b) { return !a.as_int() || !b.as_int() || same(a, b); }

Expr common_extent(const Expr& a, const Expr& b) { return Facts().simplify(min(a, b)); }

void Pairing::join(Region& a, std::size_t a_axis, Region& b, std::size_t b_axis) {
  Axis& x = a.axes[a_axis];
  Axis& y = b.axes[b_axis];
  if (is_whole(a, x) && is_whole(b, y) && !same(x.extent, y.extent)) {
    checks_.push_back({true, x.extent, y.extent, b.buffer->name, y.dim,
                       cat("dimension ", x.dim, " of ", a.buffer->name)});
  }
  x.extent = y.extent = common_extent(x.extent, y.extent);
}

bool Pairing::pair_in_order(Region& a, Region& b) {
  if (!std::ranges::equal(a.axes, b.axes, may_equal, &Axis::extent, &Axis::extent)) return false;
  for (std::size_t i = 0; i < a.axes.size(); ++i) join(a, i, b, i);
  return true;
}

bool Pairing::try_pair(Region& a, Region& b) {
  Region bare_a = squeezed(a);
  Region bare_b = squeezed(b);
  if (!pair_in_order(bare_a, bare_b)) {
    // A run-time extent may stand for a unit one.
    const std::size_t rank = std::max(bare_a.axes.size(), bare_b.axes.size());
    bare_a = squeezed_to(a, rank);
    bare_b = squeezed_to(b, rank);
    if (!pair_in_order(bare_a, bare_b)) return pair_in_order(a, b);
  }
  a = std::move(bare_a);
  b = std::move(bare_b);
  return true;
}

void Pairing::pair(Region& src, Region& dst) {
  if (try_pair(src, dst)) return;
  throw CompileError(cat("the extents of ", describe(src), " and ", describe(dst),
                         " must agree once unit dimensions are dropped"));
}

void Pairing::broadcast(std::vector<Region>& inputs, Region& dst) {
  Exprs extents = dst.extents();
  for (Region& input : inputs) {
    input.axes = stretch(input, dst);
    for (std::size_t i = 0; i < extents.size(); ++i) {
      Region whole = dst;
      join(input, i, whole, i);
      extents[i] = common_extent(extents[i], input.axes[i].extent);
    }
  }
  for (Region& input : inputs) set_extents(input, extents);
  set_extents(dst, extents);
}

TileOp reshaped(const Region& src, const Region& dst) {
  const Region from = squeezed(src);
  const Region to = squeezed(dst);
  const bool plain = same(from.extents(), to.extents());
  return {plain ? TileOpKind::copy : TileOpKind::reshape,
          {from},
          to,
          round_to(element(0, from.buffer->dtype), to.buffer->dtype)};
}

bool may_fit(const Region& region) {
  const auto may_be_empty = [](const Axis& axis) { return axis.extent.as_int().value_or(0) <= 0; };
  if (region.clipped || std::any_of(region.axes.begin(), region.axes.end(), may_be_empty)) {
    return true;
  }
  const Box box = Box::around(region);
  for (int dim = 0; dim < region.buffer.rank(); ++dim) {
    const Expr& extent = region.buffer->shape[dim];
    const Expr span = Facts().simplify(box.high[dim] - box.low[dim]);
    if ((box.low[dim] < 0 || box.high[dim] > extent || span > extent).equals(1)) return false;
  }
  return true;
}

void require_inside(const Region& region) {
  if (may_fit(region)) return;
  throw CompileError(cat("a region of shape ", to_string(region.extents()), " at ",
                         to_string(region.origin), " is out of range for ", region.buffer->name,
                         ", whose shape is ", to_string(region.buffer->shape)));
}

int normalize_axis(int axis, const Region& region) {
  const int rank = static_cast<int>(region.axes.size());
  require(-rank <= axis && axis < rank, describe(region), " has no axis ", axis);
  return axis < 0 ? axis + rank : axis;
}

std::string describe(const Region& region) {
  return cat(region.buffer->name, ' ', to_string(region.extents()));
}

}  // namespace tilewright
