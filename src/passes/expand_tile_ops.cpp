#include <algorithm>
#include <array>

#include "analysis/effects.h"
#include "analysis/footprint.h"
#include "ir/scalar_ops.h"
#include "ir/tile_ops.h"
#include "passes/passes.h"

namespace tilewright {
namespace {

using Axes = std::vector<int>;

/// Rows up to this long are better read a column at a time.
constexpr std::int64_t kShortRow = 8;
/// About how many cells of a tensor share a lock.
constexpr std::int64_t kCellsPerLock = 2048;

/// Writes one tile operation as loops.
class Expansion {
 public:
  Expansion(const TileOp& op, const Facts& facts, Location where, Parallelism parallelism)
      : op_(op), facts_(facts), where_(where), threads_(parallelism == Parallelism::threads) {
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
        if (Block blocks = transposes(); !blocks.empty()) return blocks;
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

  /// The order for a reduction or a scan along the axes that `combined` picks.
  [[nodiscard]] Axes in_combining_order(const std::function<bool(int)>& combined) const {
    Axes axes = in_memory_order(op_.inputs[0]);
    const bool short_rows =
        !axes.empty() && facts_.proves(op_.output.axes[axes.back()].extent <= kShortRow);
    if (short_rows && axes.size() > 1 && !combined(axes.back()) &&
        combined(axes[axes.size() - 2])) {
      std::swap(axes.back(), axes[axes.size() - 2]);
    }
    return axes;
  }

  /// A copy that turns wide rows into columns, as transpositions of matrices. Otherwise empty.
  [[nodiscard]] Block transposes() const {
    if (threads_ || op_.kind != TileOpKind::copy || !op_.value.is(ExprKind::element)) return {};
    Axes others = in_memory_order(op_.output);
    std::array<int, 2> kept{};
    for (int side = 0; side < 2; ++side) {
      const Region& region = side == 0 ? op_.inputs[0] : op_.output;
      const auto along = std::ranges::find_if(others, [&](int axis) {
        return region.stride(region.axes[axis]).equals(1) &&
               !facts_.proves(region.axes[axis].extent <= kShortRow);
      });
      if (region.clipped || region.buffer.is_blocked() || along == others.end()) return {};
      kept[side] = *along;
      others.erase(along);
    }
    Exprs corner = position_;
    corner[kept[0]] = corner[kept[1]] = to_index(0);
    TileOp matrix = op_;
    for (Region* region : {&matrix.inputs[0], &matrix.output}) {
      *region = {
          region->buffer, region->indices(corner), {region->axes[kept[0]], region->axes[kept[1]]}};
    }
    return loops(others, {stmt(std::move(matrix))});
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
    Expr cell = load(region.buffer, indices);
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

  /// It may hold any value of its dtype.
  [[nodiscard]] Expr result_variable() const {
    return variable_for(op_.output.buffer->name, element(0, op_.value.dtype()));
  }

  /// Appends loops that reduce `value` along `axes`, and returns their result.
  Expr reduce_along(const Axes& axes, Expr value, Block& out) const {
    Block body;
    for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
      const Expr result = result_variable();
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
    // Integers wrap and compare alike in any dtype that holds them, and a narrow one is faster.
    const DType result = op_.output.buffer->dtype;
    const bool narrow =
        is_integer(result) && op_.value.is(Op::cast) && op_.value->operands[0].dtype() == result;
    const DType dtype = narrow ? result : op_.value.dtype();
    Region shape = op_.output;
    shape.axes.clear();
    for (const int axis : kept) shape.axes.push_back(op_.output.axes[axis]);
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
    Axes outer = in_combining_order(std::not_fn(is_kept));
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
    append(out, loops(kept, {write_result(cast(read(running, position_), result.dtype()))}));
    return out;
  }

  [[nodiscard]] Block scan() const {
    const int along = static_cast<int>(position_.size()) - 1;
    Axes axes = in_combining_order([&](int axis) { return axis == along; });
    const Expr so_far = result_variable();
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

  /// A lock covers a band of the tensor: a few indices of one dimension, and all of the later ones.
  [[nodiscard]] Block atomic_add() const {
    const Region& output = op_.output;
    Region unclipped = output;
    unclipped.clipped = false;
    Block body{write(output, position_, read(unclipped, position_) + value())};
    Axes outer = in_memory_order(output);
    if (!output.buffer.is_tensor()) return loops(outer, std::move(body));

    if (threads_) {
      Block& store = output.clipped ? body[0].as<If>()->then_body : body;
      store = {stmt(Locked{to_index(0), store})};
      return loops(outer, std::move(body));
    }

    int dim = output.buffer.rank() - 1;
    std::int64_t band = kCellsPerLock;
    for (; dim > 0 && output.buffer->shape[dim].as_int().value_or(band) < band; --dim) {
      band /= std::max<std::int64_t>(output.buffer->shape[dim]->value, 1);
    }
    for (; !outer.empty() && output.axes[outer.back()].dim > dim; outer.pop_back()) {
      body = loops({outer.back()}, std::move(body));
    }
    const Exprs indices = output.indices(position_);
    Expr key = to_index(0);
    for (int before = 0; before < dim; ++before) key = (key + indices[before]) * 31;
    if (outer.empty() || output.axes[outer.back()].dim != dim) {
      if (dim >= 0) key = key + floordiv(indices[dim], band);
      return loops(outer, {stmt(Locked{key, std::move(body)})});
    }
    const Expr& origin = output.origin[dim];
    const Expr number = variable("band");
    For part = loop(outer.back(), std::move(body));
    For bands{number, floordiv(origin, band), ceildiv(origin + part.stop, band)};
    part.start = max(number * band - origin, 0);
    part.stop = min(part.stop, (number + 1) * band - origin);
    bands.body = {stmt(Locked{key + number, {stmt(std::move(part))}})};
    outer.pop_back();
    return loops(outer, {stmt(std::move(bands))});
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

  [[nodiscard]] Block reshape() const {
    Expr count = to_index(1);
    for (const Axis& axis : op_.output.axes) count = count * max(axis.extent, 0);
    const Expr flat = variable("flat");
    const Expr cell = read(op_.inputs[0], unflatten(flat, op_.inputs[0].extents()));
    const Stmt body =
        write(op_.output, unflatten(flat, op_.output.extents()), instantiate(op_, {cell}, {}));
    return {stmt(For{flat, to_index(0), count, LoopKind::parallel, {body}})};
  }

  const TileOp& op_;
  const Facts& facts_;
  Location where_;
  bool threads_;
  Exprs position_;
};

}  // namespace

void expand_tile_ops(Block& body, const Facts& facts, Parallelism parallelism) {
  rewrite_statements(body, facts, [&](Stmt stmt, const Facts& known, Block& out) {
    const auto* op = stmt.as<TileOp>();
    if (op == nullptr || op->kind == TileOpKind::gemm ||
        (op->kind == TileOpKind::pack && parallelism == Parallelism::vectors)) {
      return out.push_back(std::move(stmt));
    }
    std::ranges::move(Expansion(*op, known, stmt.where, parallelism).run(),
                      std::back_inserter(out));
  });
}

}  // namespace tilewright
