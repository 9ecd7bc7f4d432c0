#include "check/vector_work.h"

#include <algorithm>
#include <functional>

#include "ir/scalar_ops.h"
#include "ir/traverse.h"

namespace tilewright::checker {
namespace {

bool varies(const Expr& expr) {
  return contains(expr, [](const Expr& part) {
    return part.is(ExprKind::element) || part.is(ExprKind::position);
  });
}

/// How an operation is made of instructions.
struct Recipe {
  int passes = 1;
  int temporaries = 0;
};

Recipe recipe(Op op) {
  using enum Op;
  switch (op) {
    case bitcast:
      return {0};
    case div:
    case sqrt:
    case rsqrt:
    case exp:
    case log:
      return {2};
    case exp2:
    case log2:
      return {3};
    case sigmoid:
      return {6};
    case floordiv:
    case floormod:
    case pow:
      return {6, 1};
    case tanh:
    case erf:
    case sin:
    case cos:
      return {10, 3};
    default:
      return {};
  }
}

/// The tiles that hold computed values at one time, the result's included, in the best order.
int tiles_for(const Expr& expr) {
  if (!expr.is(ExprKind::call) || !varies(expr)) return 0;
  // A mask takes a bit for each cell.
  if (expr.dtype() == DType::boolean) return 0;
  std::vector<int> needs;
  for (const Expr& operand : expr->operands) needs.push_back(tiles_for(operand));
  std::sort(needs.begin(), needs.end(), std::greater<>());
  int most = 1 + recipe(expr->op).temporaries;
  for (int held = 0; held < std::ssize(needs) && needs[held] > 0; ++held) {
    most = std::max(most, held + needs[held]);
  }
  return most;
}

bool is_arithmetic(Op op) {
  const OpClass type = info(op).type;
  return type == OpClass::arithmetic || type == OpClass::real;
}

/// Whether all that it does is round or saturate one input into another dtype, which is one
/// instruction however long its formula is.
bool is_conversion(const TileOp& op) {
  if (op.inputs.size() != 1 || op.inputs[0].buffer->dtype == op.output.buffer->dtype) return false;
  const auto is_bitcast = [](const Expr& part) { return part.is(Op::bitcast); };
  const auto computes = [](const Expr& part) {
    return part.is(ExprKind::call) && is_arithmetic(part->op) && !part.is(Op::min) &&
           !part.is(Op::max);
  };
  return contains(op.value, is_bitcast) || !contains(op.value, computes);
}

}  // namespace

VectorWork::VectorWork(const TileOp& op) : width(size_of(op.output.buffer->dtype)) {
  for (const Region& input : op.inputs) width = std::max(width, size_of(input.buffer->dtype));
  bool computes = op.kind == TileOpKind::reduce || op.kind == TileOpKind::scan;
  if (!computes && is_conversion(op)) {
    passes = 1;
    return;
  }

  ExprSet seen;
  walk(op.value, [&](const Expr& part) {
    if (!part.is(ExprKind::call) || !varies(part) || !seen.insert(part).second) return;
    // The builder spells out the float32 that narrow floats are computed in.
    if (!part.is(Op::cast)) passes += recipe(part->op).passes;
    computes |= is_arithmetic(part->op);
  });
  passes = std::max(passes + (op.kind == TileOpKind::reduce || op.kind == TileOpKind::scan), 1);
  temporaries = std::max(tiles_for(op.value) - 1, 0);
  if (!computes) return;

  for (const Region& input : op.inputs) {
    const DType dtype = input.buffer->dtype;
    is_scalar |= dtype == DType::int64;
    if (dtype != DType::bfloat16 && (size_of(dtype) > 1 || dtype == DType::boolean)) continue;
    widened = dtype;
    width = std::max(width, 2 * size_of(dtype));
    passes += 1;
    const auto repeats = [](const Axis& axis) { return axis.step == 0 && !axis.extent.equals(1); };
    if (std::none_of(input.axes.begin(), input.axes.end(), repeats)) ++temporaries;
  }
  if (widened) ++passes;
}

}  // namespace tilewright::checker
