#include "language/rounding.h"
#include "language/shapes.h"
#include "language/state.h"

namespace tilewright {
namespace {

/// Moves a size off the unit dimensions of a whole buffer, so that {1, n} suits a column.
Region along_wide_axes(const Region& sized) {
  Region wide = squeezed(Region::whole(sized.buffer));
  const Region asked = squeezed(sized);
  if (wide.axes.size() != asked.axes.size()) return sized;
  set_extents(wide, asked.extents());
  return wide;
}

/// The part of one side of a copy that takes part, given the other side.
Region copied_region(const Operand& side, const Operand& other, const Exprs& size) {
  const bool corner = side.is_point() || (side.is_whole() && !size.empty());
  Region region =
      corner ? region_at(side, size.empty() ? region_of(other).extents() : size) : region_of(side);
  if (side.is_whole() && !size.empty()) region = along_wide_axes(region);
  if (side.is_whole() && other.is_slice() && side.buffer().rank() == other.buffer().rank()) {
    // A vector still matches a column, which does not fit when laid over it.
    Region part = region_at(side, other.extents());
    Region whole = region;
    Region counterpart = region_of(other);
    if (may_fit(part) || !Pairing().try_pair(whole, counterpart)) region = std::move(part);
  }
  region.clipped = side.buffer().is_tensor();
  return region;
}

TileOp transfer(Pairing& pairing, TileOpKind kind, const Operand& src, const Operand& dst,
                const Exprs& size) {
  require(!src.is_scalar() && !dst.is_scalar(), "a copy moves between buffers; fill sets a scalar");
  require(!size.empty() || !src.is_point() || !dst.is_point() || kind == TileOpKind::atomic_add,
          "a copy from a point of ", src.buffer()->name, " to a point of ", dst.buffer()->name,
          " needs a size");
  if (!size.empty() && (src.is_slice() || dst.is_slice())) {
    require(kind != TileOpKind::copy, "a copy takes either a size or slices, not both");
  }
  const auto side = [&](const Operand& own, const Operand& other) {
    Region region = copied_region(own, other, size);
    if (own.is_slice() && !size.empty()) region.axes = region_at(own, size).axes;
    return region;
  };
  Region from = side(src, dst);
  Region to = side(dst, src);
  // One element is not a tile: its index must be in range.
  if (size.empty() && src.is_point() && dst.is_point()) from.clipped = to.clipped = false;
  pairing.pair(from, to);
  return {kind, {from}, to, round_to(element(0, src.dtype()), dst.dtype())};
}

}  // namespace

void Builder::copy(const Operand& src, const Operand& dst, const Exprs& size, Here where) {
  at(where,
     [&] { state_->emit(transfer(state_->pairing, TileOpKind::copy, src, dst, size), where); });
}

void Builder::copy_relu(const Operand& src, const Operand& dst, const Exprs& size, Here where) {
  at(where, [&] {
    TileOp op = transfer(state_->pairing, TileOpKind::map, src, dst, size);
    op.value = round_to(max(element(0, src.dtype()), 0), dst.dtype());
    state_->emit(std::move(op), where);
  });
}

void Builder::atomic_add(const Operand& src, const Operand& dst, const Exprs& size, Here where) {
  at(where, [&] {
    require(dst.dtype() != DType::boolean, "cannot add to bool");
    if (!src.is_scalar()) {
      state_->emit(transfer(state_->pairing, TileOpKind::atomic_add, src, dst, size), where);
      return;
    }
    Region to = region_of(sized(dst, size, where));
    state_->emit({TileOpKind::atomic_add, {}, squeezed(to), round_to(src, dst.dtype())}, where);
  });
}

Operand Builder::sized(const Operand& operand, const Exprs& size, Here where) {
  if (size.empty() || operand.is_scalar()) return operand;
  return at(where, [&] {
    const Region region = region_at(operand, size);
    std::vector<Subscript> ranges;
    for (const Axis& axis : region.axes) {
      ranges.push_back(slice(region.origin[axis.dim], region.origin[axis.dim] + axis.extent));
    }
    return Operand(operand.buffer(), std::move(ranges));
  });
}

}  // namespace tilewright
