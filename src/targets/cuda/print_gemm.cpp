#include <algorithm>

#include "targets/cuda/expr_printer.h"

namespace tilewright::cuda {
namespace {

/// Pieces down and across of the part that a warp takes of sums in memory.
constexpr int kPiecesAtOnce = 2;
constexpr std::int64_t kMostUnrolledSteps = 8;
constexpr std::int64_t kUnrolledOuterProducts = 4;
constexpr int kStepBytes = 32;

class GemmPrinter {
 public:
  GemmPrinter(const TileOp& op, SourceWriter& out, ExprPrinter& exprs)
      : op_(op),
        out_(out),
        exprs_(exprs),
        mapping_(exprs.mapping),
        sum_(compute_type(op.output.buffer->dtype)),
        depth_(op.inputs[0].axes[1].extent),
        in_registers_(mapping_.registers.contains(op.output.buffer)),
        warps_(in_registers_ ? mapping_.sums.at(op.output.buffer)
                             : balanced_warps(op, mapping_.threads)) {
    if (op.inputs[0].clipped || op.inputs[1].clipped || op.output.clipped) {
      throw InternalError("a gemm on the GPU has a clipped operand");
    }
  }

  void print() {
    out_.line("const Warps<", warps_.rows, ", ", warps_.columns, ", ", warps_.run,
              "> warps{team.thread()};");
    out_.line("const auto a = ", operand(0), ';');
    out_.line("const auto b = ", operand(1), ';');
    in_registers_ ? add_in_registers() : add_in_memory();
  }

 private:
  [[nodiscard]] bool on_tensor_cores() const { return factor_type(op_, 0) != sum_; }

  std::string lambda(const Exprs& parameters, const std::string& body) {
    const auto declare = [&](const Expr& var) {
      return cat(type_name(var.dtype()), ' ', out_.name(var));
    };
    return cat("[&](", join(parameters, declare), ") { ", body, "; }");
  }

  /// Whether ldmatrix can load an operand.
  [[nodiscard]] bool lies_in_matrices(int which) const {
    const Region& region = op_.inputs[which];
    const auto place = mapping_.memory.find(region.buffer);
    if (!on_tensor_cores() || place == mapping_.memory.end() || place->second.pitch == 0 ||
        region.axes[0].step != 1 || region.axes[1].step != 1) {
      return false;
    }
    const int size = size_of(region.buffer->dtype);
    const int last = region.buffer.rank() - 1;
    const bool paired = which == 1 && warps_.run == 4;
    return exprs_.alignment.divides(kWideBytes / size, region.origin[last]) &&
           (region.axes[1 - which].dim == last ||
            (region.axes[which].dim == last && paired == (size == 1)));
  }

  /// Axis `which` of operand `which` counts its lines.
  std::string operand(int which) {
    const Region& region = op_.inputs[which];
    const DType dtype = factor_type(op_, which);
    if (const auto own = mapping_.registers.find(region.buffer); own != mapping_.registers.end()) {
      return cat("Registers<", type_name(dtype), ", ", own->second.dims[1].slots, ">{",
                 out_.name(region.buffer), '}');
    }
    const Expr line = variable("line");
    const Expr k = variable("k");
    const Exprs indices = region.indices(which == 0 ? Exprs{line, k} : Exprs{k, line});
    const Expr& lines = region.axes[which].extent;
    const Expr inside = line < lines && (on_tensor_cores() ? k < depth_ : true);
    const Expr cell = select(inside, cast(load(region.buffer, indices), dtype), constant(dtype, 0));
    const std::string at = lambda({line, k}, "return " + exprs_.value(cell));
    if (!lies_in_matrices(which)) return cat("cells<", type_name(dtype), ">(", at, ')');
    const bool along_depth = region.axes[1 - which].dim == region.buffer.rank() - 1;
    return cat("matrices<", type_name(dtype), along_depth ? ", true>(" : ", false>(", at, ", ",
               lambda({line, k}, "return " + exprs_.address(region.buffer, indices)), ", ",
               exprs_.value(lines), ')');
  }

  [[nodiscard]] std::int64_t unrolling() const {
    if (!on_tensor_cores()) return kUnrolledOuterProducts;
    const std::int64_t steps =
        depth_.as_int().value_or(0) * size_of(factor_type(op_, 0)) / kStepBytes;
    if (mapping_.registers.contains(op_.inputs[0].buffer)) return steps;
    const bool lean = lies_in_matrices(0) && lies_in_matrices(1);
    return lean ? std::clamp<std::int64_t>(steps, 1, kMostUnrolledSteps) : 1;
  }

  void add_in_registers() {
    const Buffer& c = op_.output.buffer;
    out_.line("const Sums<Warps<", warps_.rows, ", ", warps_.columns, ", ", warps_.run, ">, ",
              warps_.down().slots(c->shape[0]->value) / 2, ", ",
              warps_.across().slots(c->shape[1]->value) / 4, ", ",
              mapping_.registers.at(c).dims[1].slots, ", ", type_name(sum_), "> sums{warps, ",
              out_.name(c), "};");
    exprs_.when(!op_.accumulate, [&] { out_.line("sums.clear();"); });
    out_.line("sums.add<", unrolling(), ">(a, b, ", exprs_.value(depth_), ");");
  }

  void add_in_memory() {
    const Region& c = op_.output;
    const Expr i = variable("i");
    const Expr j = variable("j");
    const Expr sum = variable("sum", sum_);
    const Exprs indices = c.indices({i, j});
    const Expr old = select(op_.accumulate, cast(load(c.buffer, indices), sum_), constant(sum_, 0));
    out_.line("const auto load = ", lambda({i, j}, "return " + exprs_.value(old)), ';');
    const std::string rounded = exprs_.value(cast(sum, c.buffer->dtype));
    out_.line("const auto store = ",
              lambda({i, j, sum}, cat(exprs_.cell(c.buffer, indices), " = ", rounded)), ';');
    const Exprs extents{c.axes[0].extent, c.axes[1].extent, depth_};
    out_.line("gemm_in_memory<", type_name(sum_), ", ", kPiecesAtOnce, ", ", unrolling(),
              ">(warps, ", join(extents, [&](const Expr& extent) { return exprs_.value(extent); }),
              ", a, b, load, store);");
  }

  const TileOp& op_;
  SourceWriter& out_;
  ExprPrinter& exprs_;
  const Mapping& mapping_;
  DType sum_;
  Expr depth_;
  bool in_registers_;
  Warps warps_;
};

}  // namespace

void print_gemm(const TileOp& op, SourceWriter& out, ExprPrinter& exprs) {
  const Exprs extents = op.output.extents();
  exprs.when(extents[0] > 0 && extents[1] > 0, [&] { GemmPrinter(op, out, exprs).print(); });
}

}  // namespace tilewright::cuda
