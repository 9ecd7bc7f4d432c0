#include "targets/cuda/expr_printer.h"

#include <bit>

#include "analysis/linear.h"

namespace tilewright::cuda {

std::string ExprPrinter::value(const Expr& expr) {
  return text(rewrite(substitute(expr, invariants), [](const Expr& node) {
    if (!node.is(Op::floordiv) && !node.is(Op::floormod)) return node;
    const std::int64_t divisor = node->operands[1].as_int().value_or(0);
    if (divisor <= 0 || !std::has_single_bit<std::uint64_t>(divisor)) return node;
    const bool quotient = node.is(Op::floordiv);
    const Bits other = quotient ? std::countr_zero<std::uint64_t>(divisor) : divisor - 1;
    return call(quotient ? Op::shr : Op::bit_and,
                {node->operands[0], constant(node.dtype(), other)});
  }));
}

bool ExprPrinter::uses_operator(const Expr& call) const {
  return !is_integer(call.dtype()) || (call.dtype() == DType::int64 && !call->wraps());
}

bool ExprPrinter::is_in_memory(const Buffer& buffer) const {
  return buffer.is_tensor() || mapping.memory.contains(buffer);
}

bool ExprPrinter::is_shared(const Buffer& buffer) const {
  return mapping.memory.contains(buffer) && mapping.memory.at(buffer).shared;
}

Expr ExprPrinter::offset(const Buffer& buffer, const Exprs& indices) const {
  return Facts().simplify(buffer.is_tensor() ? buffer.offset(indices)
                                             : mapping.memory.at(buffer).offset(buffer, indices));
}

std::string ExprPrinter::address(const Buffer& buffer, const Exprs& indices) {
  const std::string cells = value(offset(buffer, indices));
  return cat(out_.name(buffer), is_shared(buffer) ? " + i32(" : " + (", cells, ')');
}

std::string ExprPrinter::cell(const Buffer& buffer, const Exprs& indices) {
  if (is_in_memory(buffer)) return cat("*(", address(buffer, indices), ')');
  const auto registers = mapping.registers.find(buffer);
  Expr slot = registers == mapping.registers.end() ? indices[0] : to_index(0);
  for (int i = 0; i < buffer.rank() && registers != mapping.registers.end(); ++i) {
    const RegisterTile::Dim& dim = registers->second.dims[i];
    if (dim.transient) continue;
    slot = slot * dim.slots + (dim.spread.bits() == 0 ? indices[i] : slots.at(indices[i]));
  }
  const std::string place = value(slot);
  return cat(out_.name(buffer), '[', place, ']');
}

std::string ExprPrinter::load_text(const Expr& load) {
  if (!is_in_memory(load->buffer)) return cell(load->buffer, load->operands);
  return cat("read(", address(load->buffer, load->operands), ')');
}

void ExprPrinter::when(const Expr& condition, const std::function<void()>& body) {
  if (!condition.equals(0)) {
    out_.braced(condition.equals(1) ? "" : cat("if (", value(condition), ')'), body);
  }
}

void ExprPrinter::repeat(const Expr& var, const Expr& stop, std::int64_t unroll,
                         const std::function<void()>& body) {
  if (unroll >= 0) out_.line("#pragma unroll", unroll > 0 ? cat(' ', unroll) : "");
  const std::string& i = out_.name(var);
  out_.braced(cat("for (i64 ", i, " = 0; ", value(var < stop), "; ++", i, ')'), body);
}

void ExprPrinter::name_invariants(const Stmt& stmt) {
  const Effects effects(stmt);
  const std::function<void(const Expr&)> visit = [&](const Expr& expr) {
    if (invariants.contains(expr)) return;
    for (const Expr& operand : expr->operands) visit(operand);
    if (expr.is(ExprKind::call) && expr.dtype() == DType::int64 && !is_sum(expr) && !expr->reads &&
        is_invariant(expr, effects)) {
      invariants.emplace(expr, named("index", expr));
    }
  };
  walk(stmt, [&](const Stmt& inner) { for_each_expr(inner, visit); });
}

Expr ExprPrinter::named(const char* name, const Expr& expr) {
  if (!expr.is(ExprKind::call) && !expr->reads) return expr;
  Expr var = variable_for(name, expr);
  const std::string initial = value(expr);
  out_.line("const ", type_name(var.dtype()), ' ', out_.name(var), " = ", initial, ';');
  return var;
}

}  // namespace tilewright::cuda
