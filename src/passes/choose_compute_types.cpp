#include "ir/scalar_ops.h"
#include "ir/traverse.h"
#include "passes/passes.h"

namespace tilewright {
namespace {

Expr retyped(const Expr& node, const Facts& facts) {
  if (!node.is(ExprKind::call)) return node;
  const Expr& first = node->operands[0];
  if (node.is(Op::cast) && first.dtype() == DType::int64 && is_float(node.dtype())) {
    const Interval range = facts.range(first);
    const bool fits = INT32_MIN <= range.low && range.high <= INT32_MAX;
    return fits ? cast(cast(first, DType::int32), node.dtype()) : node;
  }
  const DType wide = compute_type(first.dtype());
  if (info(node->op).type == OpClass::special || wide == first.dtype()) return node;
  if (is_float(node.dtype()) && (node.is(Op::abs) || node.is(Op::neg))) {
    const DType word = size_of(node.dtype()) == 1 ? DType::int8 : DType::int16;
    const Expr bits = cast(bitcast(first, word), DType::int32);
    const Expr changed = node.is(Op::abs) ? call(Op::bit_and, {bits, highest(word)})
                                          : call(Op::bit_xor, {bits, lowest(word)});
    return bitcast(cast(changed, word), node.dtype());
  }
  Exprs operands;
  for (const Expr& operand : node->operands) operands.push_back(cast(operand, wide));
  return cast(call(node->op, std::move(operands)), node.dtype());
}

}  // namespace

void choose_compute_types(Block& body, const Facts& facts) {
  rewrite_statements(body, facts, [](Stmt stmt, const Facts& known, Block& out) {
    for_each_expr(stmt, [&](Expr& expr) {
      expr = rewrite(expr, [&](const Expr& node) { return retyped(node, known); });
    });
    out.push_back(std::move(stmt));
  });
}

}  // namespace tilewright
