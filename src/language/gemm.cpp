#include "language/shapes.h"
#include "language/state.h"

namespace tilewright {
namespace {

/// The operand as a matrix of `size`, or of its own extents.
Region matrix(const Operand& operand, Exprs size, bool transposed) {
  if (transposed && !size.empty()) std::swap(size[0], size[1]);
  Region region = squeezed_to(region_of(operand), 2);
  if (!size.empty() && operand.is_slice() && region.axes.size() == 2) {
    set_extents(region, size);
  } else if (!size.empty()) {
    region = region_at(operand, size);
    if (region.axes.size() > 2) region.axes.erase(region.axes.begin(), region.axes.end() - 2);
  }
  require(region.axes.size() == 2, "gemm needs matrices, but got ", describe(region));
  if (transposed) std::swap(region.axes[0], region.axes[1]);
  return region;
}

void agree(Pairing& pairing, const char* size, Region& first, int first_axis, Region& second,
           int second_axis) {
  const Expr& a = first.axes[first_axis].extent;
  const Expr& b = second.axes[second_axis].extent;
  require(may_equal(a, b), "gemm operands disagree on ", size, ": ", first.buffer->name, " has ",
          to_string(a), ", ", second.buffer->name, " has ", to_string(b), "\nnote: it multiplies ",
          "M x K by K x N into M x N; an operand stored the other way round must be marked as ",
          "transposed");
  pairing.join(first, first_axis, second, second_axis);
}

}  // namespace

void Builder::gemm(const Operand& a, const Operand& b, const Operand& c, const GemmOptions& options,
                   Here where) {
  at(where, [&] {
    const Exprs& size = options.size;
    require(size.empty() || size.size() == 3, "the size of a gemm is [m, k, n], not ",
            to_string(size));
    const auto part = [&](int row, int column) {
      return size.empty() ? Exprs{} : Exprs{to_index(size[row]), to_index(size[column])};
    };
    Region left = matrix(a, part(0, 1), options.transpose_a);
    Region right = matrix(b, part(1, 2), options.transpose_b);
    Region product = matrix(c, part(0, 2), false);
    agree(state_->pairing, "K", left, 1, right, 0);
    agree(state_->pairing, "M", left, 0, product, 0);
    agree(state_->pairing, "N", right, 1, product, 1);
    require(
        is_float(c.dtype()) || (is_integer(c.dtype()) && !is_float(promote(a.dtype(), b.dtype()))),
        "gemm cannot sum ", name(a.dtype()), " times ", name(b.dtype()), " in ", name(c.dtype()));
    state_->emit({.kind = TileOpKind::gemm,
                  .inputs = {left, right},
                  .output = product,
                  .accumulate = !options.clear},
                 where);
  });
}

}  // namespace tilewright
