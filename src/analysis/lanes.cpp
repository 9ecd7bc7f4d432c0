#include "analysis/lanes.h"

#include "analysis/linear.h"

namespace tilewright {

bool varies_with(const Expr& expr, const Expr& var, const ExprSet& varying) {
  return contains(expr, [&](const Expr& node) {
    return node.is(ExprKind::variable) &&
           ((var.defined() && same(node, var)) || varying.contains(node));
  });
}

Expr offset_of(const Buffer& buffer, const Exprs& indices, const Facts& facts) {
  return (buffer.is_blocked() ? facts : Facts()).simplify(buffer.offset(indices));
}

std::optional<Expr> lane_stride(const Buffer& buffer, const Exprs& indices, const Expr& var,
                                const ExprSet& varying, const Facts& facts) {
  const Expr offset = offset_of(buffer, indices, facts);
  return varies_with(offset, {}, varying) ? std::nullopt : stride_in(offset, var);
}

bool is_contiguous(const Buffer& buffer, const Exprs& indices, const Expr& var) {
  const std::optional<Expr> stride = lane_stride(buffer, indices, var, {});
  return stride && stride->equals(1);
}

ExprSet varying_variables(const Block& body, const Expr& var) {
  ExprSet varying;
  walk(body, [&](const Stmt& stmt) {
    // The bodies of uniform loops run for all lanes at once, so their results vary too.
    const auto* let = stmt.as<Let>();
    if (let != nullptr && !varies_with(let->value, var, varying)) return;
    for (const Expr& defined : defined_variables(stmt)) varying.insert(defined);
  });
  return varying;
}

}  // namespace tilewright
