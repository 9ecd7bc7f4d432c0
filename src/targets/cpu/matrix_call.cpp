#include <algorithm>

#include "analysis/effects.h"
#include "analysis/facts.h"
#include "targets/cpu/formats.h"
#include "targets/cpu/stmt_printer.h"

namespace tilewright::cpu {
namespace {

class MatrixCall {
 public:
  explicit MatrixCall(ExprPrinter& exprs) : exprs_(exprs) {}

  std::string pack(const TileOp& op) {
    const Region& source = op.inputs[0];
    if (const Region& to = op.output; !to.buffer.is_blocked()) {
      return call("pack_transposed", {extents(source), matrix(source), corner(to),
                                      exprs_.number(to.stride(to.axes[0]))});
    }
    const bool paired = is_paired(op.output, op.output.buffer->dtype);
    return call(
        paired ? cat("pack_pairs<", step(op.output, 1).block, '>') : "pack" + blocks(op.output),
        {extents(source), operand(source), packed(op.output)});
  }

  std::string transpose(const TileOp& op) {
    const Region& from = op.inputs[0];
    const Region& to = op.output;
    const std::vector<std::string> arguments{extents(to), corner(from),
                                             list({from.stride(from.axes[1])}), corner(to),
                                             list({to.stride(to.axes[0])})};
    return cat("transpose(", join(arguments, std::identity()), ')');
  }

  std::string gemm(const TileOp& op, const Isa& isa) {
    const Region& a = op.inputs[0];
    const Region& b = op.inputs[1];
    const Region& c = op.output;
    const GemmForm form = form_of(op, isa);
    std::vector<std::string> arguments{
        extents(c),
        exprs_.number(a.axes[1].extent),
        matrix(a),
        b.buffer.is_tensor() && form != GemmForm::pairs ? operand(b) : packed(b),
        corner(c),
        exprs_.number(c.stride(c.axes[0])),
        exprs_.scalar(!op.accumulate)};
    const PackedFormat format = packed_format(op, isa);
    const char* type = type_name(format.dtype);
    if (form == GemmForm::dots) return call(cat("gemm_dots<", type, '>'), arguments);
    if (form == GemmForm::few_rows) {
      const std::int64_t panel = b.buffer.is_blocked() ? step(b, 1).block : format.panel;
      return call(cat("gemm_few_rows<", type, ", ", panel, '>'), arguments);
    }
    for (int i = 0; i < std::ssize(op.upcoming); ++i) {
      // A lone panel is one long read, which the hardware follows at less cost.
      if (form == GemmForm::pairs && op.upcoming[i].buffer == b.buffer) continue;
      arguments.push_back(upcoming(op.upcoming[i], i < op.streamed));
    }
    if (form == GemmForm::pairs) return call(cat("gemm_pairs<", step(b, 1).block, '>'), arguments);
    return call(b.buffer.is_tensor() ? "gemm" : "gemm" + blocks(b), arguments);
  }

 private:
  static std::string call(const std::string& function, const std::vector<std::string>& arguments) {
    return cat(function, '(', join(arguments, std::identity()), ')');
  }

  static const Stride& step(const Region& region, int axis) {
    return region.buffer->layout[region.axes[axis].dim];
  }

  static std::string blocks(const Region& packed) {
    return cat('<', step(packed, 0).block, ", ", step(packed, 1).block, '>');
  }

  std::string list(const Exprs& values) {
    return join(values, [&](const Expr& value) { return exprs_.scalar(Facts().simplify(value)); });
  }

  std::string extents(const Region& region) {
    return join(region.extents(), [&](const Expr& extent) { return exprs_.number(extent); });
  }

  std::string corner(const Region& region) { return exprs_.address(region.buffer, region.origin); }

  std::string packed(const Region& region) {
    const std::string start = corner(region);
    return cat(start, ", ", exprs_.number(step(region, 1).stride));
  }

  std::string operand(const Region& region) {
    return region.buffer.is_blocked() ? call("panels" + blocks(region), {packed(region)})
                                      : matrix(region);
  }

  std::string matrix(const Region& region) {
    std::string text = "matrix(" + corner(region);
    for (const Axis& axis : region.axes) text += ", " + exprs_.number(region.stride(axis));
    if (!region.clipped) return text + ')';

    // Where a dimension that no axis moves along is out of range, the window is empty.
    Expr present = true;
    for (int dim = 0; dim < region.buffer.rank(); ++dim) {
      if (std::ranges::count(region.axes, dim, &Axis::dim) > 0) continue;
      present =
          present && 0 <= region.origin[dim] && region.origin[dim] < region.buffer->shape[dim];
    }
    Exprs window;
    for (const Axis& axis : region.axes) {
      const Expr begin = -region.origin[axis.dim];
      window.push_back(begin);
      window.push_back(select(present, begin + region.buffer->shape[axis.dim], begin));
    }
    return cat(text, ", ", list(window), ')');
  }

  std::string upcoming(const Region& region, bool streamed) {
    const int bytes = size_of(region.buffer->dtype);
    const std::string start = corner(region);
    if (region.buffer.is_blocked()) {
      const Stride& panel = step(region, 1);
      return call("upcoming", {start, list({ceildiv(region.axes[1].extent, panel.block),
                                            region.axes[0].extent * panel.block * bytes,
                                            panel.stride * bytes, false})});
    }
    const bool by_rows = region.stride(region.axes[1]).equals(1);
    const Axis& run = region.axes[by_rows ? 1 : 0];
    const Axis& across = region.axes[by_rows ? 0 : 1];
    return cat("upcoming(", start, ", ",
               list({across.extent, run.extent * bytes, region.stride(across) * bytes,
                     streamed && by_rows}),
               ')');
  }

  ExprPrinter& exprs_;
};

}  // namespace

std::string matrix_call(const TileOp& op, ExprPrinter& exprs, const Isa& isa) {
  if (op.kind == TileOpKind::pack) return MatrixCall(exprs).pack(op);
  if (op.kind == TileOpKind::gemm) return MatrixCall(exprs).gemm(op, isa);
  if (op.kind == TileOpKind::copy) return MatrixCall(exprs).transpose(op);
  throw InternalError("a tile operation was left unexpanded in a CPU program");
}

}  // namespace tilewright::cpu
