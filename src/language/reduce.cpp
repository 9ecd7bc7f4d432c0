#include <algorithm>

#include "ir/scalar_ops.h"
#include "language/shapes.h"
#include "language/state.h"

namespace tilewright {
namespace {

/// `value` in the dtype that `combine` works in.
Expr accumulated(Op combine, const Expr& value, DType dst) {
  if (info(combine).type == OpClass::bitwise) {
    require(!is_float(value.dtype()), "a ", name(combine), " reduction needs integers, not ",
            name(value.dtype()));
    return cast(value, compute_type(value.dtype()));
  }
  require(combine == Op::add || combine == Op::mul || combine == Op::min || combine == Op::max,
          "cannot reduce or scan with ", name(combine));
  return cast(value, compute_type(promote(promote(value.dtype(), dst), DType::int8)));
}

}  // namespace

void Builder::reduce(Op combine, const Operand& src, const Operand& dst,
                     const std::vector<int>& axes, bool accumulate,
                     const std::function<Expr(Expr)>& formula, Here where) {
  at(where, [&] {
    Region from = region_of(src);
    Region kept = from;
    for (const int axis : axes) kept.axes[normalize_axis(axis, from)].extent = to_index(1);

    // The result of a slice goes to the start of a larger buffer, as a copy's does.
    Region to = dst.is_point() ? region_at(dst, kept.extents()) : region_of(dst);
    bool agree = state_->pairing.try_pair(kept, to);
    if (!agree && dst.is_whole() && !src.is_whole()) {
      to = region_at(dst, kept.extents());
      agree = state_->pairing.try_pair(kept, to);
    }
    require(agree, "this reduction of ", describe(from), " has shape ", to_string(kept.extents()),
            ", which does not match ", describe(region_of(dst)));

    std::vector<Axis> output;
    for (const Axis& axis : from.axes) output.push_back({axis.extent, 0, 0});
    for (std::size_t i = 0; i < kept.axes.size(); ++i) {
      const int axis = kept.axes[i].dim;
      const auto reduced = [&](int given) { return normalize_axis(given, from) == axis; };
      if (std::any_of(axes.begin(), axes.end(), reduced)) continue;
      from.axes[axis].extent = kept.axes[i].extent;
      output[axis] = to.axes[i];
    }
    to.axes = std::move(output);

    const Expr x = element(0, src.dtype());
    // The formula sees the wide value, so that abs(-128) is 128.
    const bool bitwise = info(combine).type == OpClass::bitwise;
    const Expr mapped = formula ? formula(bitwise ? x : accumulated(combine, x, dst.dtype())) : x;
    const Expr value = accumulated(combine, mapped, dst.dtype());
    state_->emit({TileOpKind::reduce, {from}, to, value, combine, accumulate}, where);
  });
}

void Builder::scan(Op combine, const Operand& src, const Operand& dst, int axis, bool reverse,
                   Here where) {
  at(where, [&] {
    require(info(combine).type != OpClass::bitwise, "cannot scan with ", name(combine));
    Region from = region_of(src);
    Region to = region_of(dst);
    const int dim = normalize_axis(axis, from);
    state_->pairing.pair(from, to);

    const auto along = std::find_if(from.axes.begin(), from.axes.end(),
                                    [&](const Axis& candidate) { return candidate.dim == dim; });
    const std::ptrdiff_t index = along - from.axes.begin();
    for (Region* region : {&from, &to}) {
      auto& all = region->axes;
      if (index == std::ssize(all)) all.push_back({to_index(1), 0, 0});
      std::rotate(all.begin() + index, all.begin() + index + 1, all.end());
      if (reverse) *region = flipped(*region, static_cast<int>(all.size()) - 1);
    }
    const Expr value = accumulated(combine, element(0, src.dtype()), dst.dtype());
    state_->emit({TileOpKind::scan, {from}, to, value, combine}, where);
  });
}

}  // namespace tilewright
