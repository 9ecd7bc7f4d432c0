#include <algorithm>

#include "ir/text.h"
#include "ir/tile_ops.h"
#include "ir/traverse.h"

namespace tilewright {
namespace {

class Verifier {
 public:
  explicit Verifier(const Program& program) : where_(program.where) {
    for (const Expr& scalar : program.scalars()) scalars_.insert(scalar);
    visible_ = scalars_;
    for (const Buffer& tensor : program.tensors()) {
      require(tensor.is_tensor(), "a parameter or workspace must be in global memory");
      tensors_.insert(tensor);
      declaration(tensor);
    }
    for (const Launch& launch : program.launches) check(launch);
  }

 private:
  template <class... Parts>
  void require(bool holds, const Parts&... message) const {
    if (!holds) throw CompileError(cat(message...), where_);
  }

  /// Known when the call starts, and the same in every block.
  void require_uniform(const Expr& expr, const std::string& what) const {
    walk(expr, [&](const Expr& node) {
      const bool uniform = node.is(ExprKind::variable) ? scalars_.contains(node) : !node->reads;
      require(uniform, what, " depends on ", to_string(node),
              ", which is neither a scalar parameter nor a whole extent of a tensor parameter");
    });
  }

  void declaration(const Buffer& buffer) {
    if (buffer->where.known()) where_ = buffer->where;
    require(buffer.rank() <= kMaxRank, buffer->name, " has ", buffer.rank(),
            " dimensions; the limit is ", kMaxRank);
    require(buffer->layout.size() == buffer->shape.size(), "the layout of ", buffer->name,
            " needs one stride for each dimension");
    for (const Expr& extent : buffer->shape) {
      require_uniform(extent, cat("the shape of ", buffer->name));
    }
    for (const Stride& step : buffer->layout) {
      require(step.block >= 1, "the layout of ", buffer->name, " has a block below 1");
      require_uniform(step.stride, cat("the layout of ", buffer->name));
    }
  }

  void check(const Launch& launch) {
    for (const Buffer& buffer : buffers_of(launch.body)) {
      if (!buffer.is_tensor()) declaration(buffer);
    }
    where_ = launch.where;
    require(launch.blocks.size() == launch.grid.size(), "a launch needs an index for each extent");
    for (const Expr& extent : launch.grid) require_uniform(extent, "the grid");
    Exprs vars = launch.blocks;
    vars.push_back(launch.sub_block);
    check(launch.body, vars);
  }

  void check(const Block& block, Exprs defined = {}) {
    for (const Expr& var : defined) define(var);
    for (const Stmt& stmt : block) {
      where_ = stmt.where;
      const TileOp* op = stmt.as<TileOp>();
      const bool may_read = stmt.as<Let>() || stmt.as<Store>() || stmt.as<If>() ||
                            stmt.as<Accumulate>() || stmt.as<Check>();
      for_each_expr(stmt, [&](const Expr& expr) {
        require(may_read || !expr->reads, "this statement cannot read memory in its scalars");
        walk(expr, [&](const Expr& node) { check(node, op); });
      });
      std::visit([&](const auto& node) { check(node); }, stmt.node);
      for (const Expr& var : defined_variables(stmt)) {
        define(var);
        defined.push_back(var);
      }
    }
    for (const Expr& var : defined) visible_.erase(var);
  }

  void define(const Expr& var) {
    require(var.is(ExprKind::variable) && visible_.insert(var).second, to_string(var),
            " is not a new variable");
  }

  void check(const Expr& node, const TileOp* op) const {
    if (node.is(ExprKind::variable)) {
      require(visible_.contains(node), node->name,
              " is not defined here: a value ends with the block that made it, and a symbolic "
              "size must be a whole extent of a tensor parameter");
    } else if (node.is(ExprKind::load)) {
      access(node->buffer, node->operands);
    } else if (node.is(ExprKind::element)) {
      require(op != nullptr && node->value < std::ssize(op->inputs) &&
                  op->inputs[node->value].buffer->dtype == node.dtype(),
              to_string(node), " names no input of its dtype");
    } else if (node.is(ExprKind::position)) {
      require(op != nullptr && node->value < std::ssize(op->output.axes), to_string(node),
              " names no axis");
    }
  }

  void has_type(const Expr& expr, DType dtype) const {
    require(expr.dtype() == dtype, to_string(expr), " is ", name(expr.dtype()), ", not ",
            name(dtype));
  }

  void access(const Buffer& buffer, const Exprs& indices) const {
    require(!buffer.is_tensor() || tensors_.contains(buffer), buffer->name,
            " is a tensor of another kernel");
    require(std::ssize(indices) == buffer.rank(), buffer->name, " has ", buffer.rank(),
            " dimensions, but ", indices.size(), " indices");
    for (const Expr& index : indices) has_type(index, DType::int64);
  }

  void check(const Region& region) const {
    access(region.buffer, region.origin);
    std::set<int> moving;
    for (const Axis& axis : region.axes) {
      has_type(axis.extent, DType::int64);
      require(axis.step == 0 || (axis.dim >= 0 && axis.dim < region.buffer.rank() &&
                                 moving.insert(axis.dim).second),
              "the axes of a region of ", region.buffer->name, " need a dimension each");
    }
  }

  void check(const TileOp& op) const {
    const TileOpInfo& about = info(op.kind);
    require(about.inputs < 0 || std::ssize(op.inputs) == about.inputs, about.name, " takes ",
            about.inputs, " inputs");
    check(op.output);
    has_type(op.accumulate, DType::boolean);
    for (const Region& input : op.inputs) {
      check(input);
      require(about.same_extents ? same(input.extents(), op.output.extents()) : true, about.name,
              " pairs ", to_string(input.extents()), " with ", to_string(op.output.extents()));
    }
    if (op.kind == TileOpKind::gemm) {
      const Exprs a = op.inputs[0].extents();
      const Exprs b = op.inputs[1].extents();
      require(a.size() == 2 && b.size() == 2 && same(a[1], b[0]) &&
                  same(op.output.extents(), {a[0], b[1]}),
              "gemm cannot multiply ", to_string(a), " by ", to_string(b), " into ",
              to_string(op.output.extents()));
      return;
    }
    require(op.value.defined(), about.name, " needs a formula");
    if (op.kind != TileOpKind::reduce && op.kind != TileOpKind::scan) {
      has_type(op.value, op.output.buffer->dtype);
    }
  }

  void check(const Let& let) const { has_type(let.value, let.var.dtype()); }

  void check(const Store& store) const {
    access(store.buffer, store.indices);
    has_type(store.value, store.buffer->dtype);
  }

  void loop(const Expr& var, const std::vector<Reduction>& reductions, const Block& body) {
    for (const Reduction& reduction : reductions) open_.insert(reduction.result);
    check(body, {var});
    for (const Reduction& reduction : reductions) open_.erase(reduction.result);
  }

  void check(const For& node) {
    for (const Expr& index : {node.var, node.start, node.stop}) has_type(index, DType::int64);
    loop(node.var, node.reductions, node.body);
  }

  void check(const VectorLoop& node) {
    loop(node.var, node.reductions, node.body);
    loop(node.var, node.reductions, node.steady);
  }

  void check(const If& branch) {
    has_type(branch.condition, DType::boolean);
    check(branch.then_body);
    check(branch.else_body);
  }

  void check(const Scope& scope) {
    const ScopeKind outer = core_;
    if (scope.kind != ScopeKind::pipe) {
      require(outer == ScopeKind::pipe || outer == scope.kind,
              "a Cube scope and a Vector scope cannot be inside each other");
      core_ = scope.kind;
    }
    check(scope.body);
    core_ = outer;
  }

  void check(const Accumulate& node) const {
    require(open_.contains(node.result), to_string(node.result), " is not being reduced here");
    has_type(node.value, node.result.dtype());
  }

  void check(const Signal& signal) const { has_type(signal.id, DType::int64); }
  void check(const Print& print) const { check(print.region); }
  void check(const Check& node) const { has_type(node.condition, DType::boolean); }
  void check(const Locked& locked) { check(locked.body); }
  void check(const Prefetch& prefetch) const { access(prefetch.buffer, prefetch.indices); }

  Location where_;
  ExprSet scalars_;
  ExprSet visible_;
  ExprSet open_;
  std::set<Buffer> tensors_;
  ScopeKind core_ = ScopeKind::pipe;
};

}  // namespace

void verify(const Program& program) { const Verifier verifier(program); }

}  // namespace tilewright
