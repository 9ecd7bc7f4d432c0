#include <algorithm>
#include <numeric>

#include "analysis/effects.h"
#include "analysis/footprint.h"
#include "ir/scalar_ops.h"
#include "ir/tile_ops.h"
#include "passes/passes.h"

namespace tilewright {
namespace {

using Axes = std::vector<int>;

/// Writes one tile operation as loops.
class Expansion {
 public:
  Expansion(const TileOp& op, const Facts& facts, Location where)
      : op_(op), facts_(facts), where_(where) {
    for (const Axis& axis : op.output.axes) {
      const bool last = position_.size() + 1 == op.output.axes.size();
      position_.push_back(axis.extent.equals(1) ? to_index(0) : variable(last ? "j" : "i"));
    }
  }

  Block run() {
    switch (op_.kind) {
      case TileOpKind::reduce:
        return reduce();
      case TileOpKind::scan:
        return scan();
      case TileOpKind::atomic_add:
        return atomic_add();
      case TileOpKind::gather:
        return gather();
      case TileOpKind::reshape:
        return reshape();
      default:
        return loops(in_memory_order(op_.output), {write(op_.output, position_, value())});
    }
  }

 private:
  [[nodiscard]] Stmt stmt(auto node) const { return {std::move(node), where_}; }

  /// The axes that need a loop, so that the innermost moves along the region's last dimension.
  [[nodiscard]] Axes in_memory_order(const Region& region) const {
    Axes axes;
    for (int axis = 0; axis < std::ssize(position_); ++axis) {
      if (position_[axis].is(ExprKind::variable)) axes.push_back(axis);
    }
    std::ranges::stable_sort(axes, {}, [&](int axis) { return region.axes[axis].dim; });
    return axes;
  }

  [[nodiscard]] For loop(int axis, Block body) const {
    return {position_[axis], to_index(0), op_.output.axes[axis].extent, LoopKind::parallel,
            std::move(body)};
  }

  [[nodiscard]] Block loops(const Axes& axes, Block body) const {
    for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
      body = {stmt(loop(*axis, std::move(body)))};
    }
    return body;
  }

  static Expr read(const Region& region, const Exprs& position) {
    const Exprs indices = region.indices(position);
    const Expr cell = load(region.buffer, indices);
    if (!region.clipped) return cell;
    return select(is_inside(region.buffer, indices), cell, constant(cell.dtype(), 0));
  }

  [[nodiscard]] Stmt write(const Region& region, const Exprs& position, const Expr& value) const {
    const Exprs indices = region.indices(position);
    Stmt store = stmt(Store{region.buffer, indices, cast(value, region.buffer->dtype)});
    return region.clipped ? stmt(If{is_inside(region.buffer, indices), {store}}) : store;
  }

  [[nodiscard]] Expr value() const {
    Exprs elements;
    for (const Region& input : op_.inputs) elements.push_back(read(input, position_));
    return instantiate(op_, elements, position_);
  }

  [[nodiscard]] Expr combine(const Expr& a, const Expr& b) const {
    return call(op_.combine, {a, b});
  }

  /// Appends loops that reduce `value` along `axes`, and returns their result.
  Expr reduce_along(const Axes& axes, Expr value, Block& out) const {
    Block body;
    for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
      const Expr result = variable_for(op_.output.buffer->name, value);
      body.push_back(stmt(Accumulate{result, value}));
      For reduction = loop(*axis, std::move(body));
      reduction.reductions = {{result, op_.combine}};
      body = {stmt(std::move(reduction))};
      value = result;
    }
    std::ranges::move(body, std::back_inserter(out));
    return value;
  }

  /// A new tile with one running result for each position along `kept`, set to the identity.
  Region running_results(const Axes& kept, Block& out) const {
    Region shape = op_.output;
    shape.axes.clear();
    for (const int axis : kept) shape.axes.push_back(op_.output.axes[axis]);
    const DType dtype = op_.value.dtype();
    Region region = Region::whole(
        Buffer({op_.output.buffer->name + "_running", dtype, extent_bounds(shape, facts_)}));
    region.axes.assign(position_.size(), {to_index(1), 0, 0});
    for (int dim = 0; dim < std::ssize(kept); ++dim) region.axes[kept[dim]] = {to_index(1), dim};
    append(out,
           loops(kept, {write(region, position_, constant(dtype, identity(op_.combine, dtype)))}));
    return region;
  }

  static void append(Block& out, Block more) {
    rename_variables(more);
    std::ranges::move(more, std::back_inserter(out));
  }

  [[nodiscard]] Stmt write_result(const Expr& result) const {
    const Expr old = cast(read(op_.output, position_), result.dtype());
    return write(op_.output, position_, select(op_.accumulate, combine(old, result), result));
  }

  [[nodiscard]] Block reduce() const {
    const auto is_kept = [&](int axis) { return op_.output.axes[axis].step != 0; };
    Axes outer = in_memory_order(op_.inputs[0]);
    const auto first_inner = std::find_if(outer.rbegin(), outer.rend(), is_kept).base();
    const Axes inner(first_inner, outer.end());
    outer.erase(first_inner, outer.end());

    Block body;
    const Expr result = reduce_along(inner, value(), body);
    if (std::ranges::all_of(outer, is_kept)) {
      body.push_back(write_result(result));
      return loops(outer, std::move(body));
    }
    // Reducing across rows: keep a row of results, so that the source is still read in order.
    Axes kept;
    std::ranges::copy_if(outer, std::back_inserter(kept), is_kept);
    Block out;
    const Region running = running_results(kept, out);
    body.push_back(write(running, position_, combine(read(running, position_), result)));
    append(out, loops(outer, std::move(body)));
    append(out, loops(kept, {write_result(read(running, position_))}));
    return out;
  }

  [[nodiscard]] Block scan() const {
    const int along = static_cast<int>(position_.size()) - 1;
    Axes axes = in_memory_order(op_.inputs[0]);
    const Expr so_far = variable_for(op_.output.buffer->name, value());
    if (!axes.empty() && axes.back() == along) {
      const Expr total = variable_for("total", so_far);
      For row = loop(
          along, {stmt(Accumulate{total, value(), so_far}), write(op_.output, position_, so_far)});
      row.reductions = {{total, op_.combine}};
      axes.pop_back();
      return loops(axes, {stmt(std::move(row))});
    }
    Axes kept = axes;
    std::erase(kept, along);
    Block out;
    const Region running = running_results(kept, out);
    append(out,
           loops(axes, {stmt(Let{so_far, combine(read(running, position_), value())}),
                        write(running, position_, so_far), write(op_.output, position_, so_far)}));
    return out;
  }

  /// Two additions to one cell agree on all indices but the row's own, so those name the lock.
  [[nodiscard]] Block atomic_add() const {
    const Region& output = op_.output;
    Region unclipped = output;
    unclipped.clipped = false;
    Block body{write(output, position_, read(unclipped, position_) + value())};
    Axes axes = in_memory_order(output);
    if (!output.buffer.is_tensor()) return loops(axes, std::move(body));

    int row = output.buffer.rank() - 1;
    while (row > 0 && output.buffer->shape[row].equals(1)) --row;
    if (!axes.empty() && output.axes[axes.back()].dim >= row) {
      body = loops({axes.back()}, std::move(body));
      axes.pop_back();
    }
    const Exprs indices = output.indices(position_);
    Expr key = to_index(0);
    for (int dim = 0; dim < row; ++dim) key = key * 31 + indices[dim];
    return loops(axes, {stmt(Locked{key, std::move(body)})});
  }

  [[nodiscard]] Block gather() const {
    const Region& source = op_.inputs[0];
    const Axis& along = source.axes.back();
    const Expr loaded = read(op_.inputs[1], position_);
    const Expr index = variable_for("index", loaded);
    Exprs picked = position_;
    picked.back() = to_index(index);
    return loops(
        in_memory_order(op_.output),
        {stmt(Let{index, loaded}),
         stmt(Check{true, picked.back(), along.extent, source.buffer->name, along.dim}),
         write(op_.output, position_, instantiate(op_, {read(source, picked), index}, position_))});
  }

  /// The position of cell number `flat` in row-major order.
  static Exprs unflatten(Expr flat, const Region& region) {
    Exprs position(region.axes.size());
    for (std::size_t axis = position.size(); axis-- > 0;) {
      position[axis] = axis == 0 ? flat : flat % region.axes[axis].extent;
      flat = floordiv(flat, region.axes[axis].extent);
    }
    return position;
  }

  [[nodiscard]] Block reshape() const {
    Expr count = to_index(1);
    for (const Axis& axis : op_.output.axes) count = count * max(axis.extent, 0);
    const Expr flat = variable("flat");
    const Expr cell = read(op_.inputs[0], unflatten(flat, op_.inputs[0]));
    const Stmt body = write(op_.output, unflatten(flat, op_.output), instantiate(op_, {cell}, {}));
    return {stmt(For{flat, to_index(0), count, LoopKind::parallel, {body}})};
  }

  const TileOp& op_;
  const Facts& facts_;
  Location where_;
  Exprs position_;
};

}  // namespace

void expand_tile_ops(Block& body, const Facts& facts) {
  rewrite_statements(body, facts, [](Stmt stmt, const Facts& known, Block& out) {
    const auto* op = stmt.as<TileOp>();
    if (op == nullptr || op->kind == TileOpKind::gemm || op->kind == TileOpKind::pack) {
      return out.push_back(std::move(stmt));
    }
    std::ranges::move(Expansion(*op, known, stmt.where).run(), std::back_inserter(out));
  });
}

}  // namespace tilewright
