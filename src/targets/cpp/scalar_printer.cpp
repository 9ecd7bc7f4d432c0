#include "targets/cpp/scalar_printer.h"

#include <cmath>
#include <functional>

namespace tilewright {
namespace {

std::string constant_text(const Expr& expr) {
  const DType dtype = expr.dtype();
  const char* type = type_name(dtype);
  const Bits value = expr->value;
  if (dtype == DType::boolean) return format_value(value, dtype);
  if (!is_float(dtype)) {
    return value == INT64_MIN ? "i64(-9223372036854775807 - 1)" : cat(type, '(', value, ')');
  }
  if (size_of(dtype) < 4) return cat(type, '{', value, '}');
  if (std::isfinite(to_double(value, dtype))) {
    return format_value(value, dtype) + (dtype == DType::float32 ? "f" : "");
  }
  return cat("bitcast<", type, ">(", size_of(dtype) == 4 ? "i32" : "i64", "(0x", std::hex, value,
             "u))");
}

}  // namespace

Infix ScalarPrinter::operator_of(const Expr& call) const {
  const Op op = call->op;
  const bool has_operator = op == Op::add || op == Op::sub || op == Op::mul || op == Op::eq ||
                            op == Op::ne || op == Op::lt || op == Op::le;
  return has_operator && uses_operator(call) ? infix(op) : Infix{};
}

std::string ScalarPrinter::text(const Expr& expr, int outer_rank) {
  if (expr.is(ExprKind::variable)) return out_.name(expr);
  if (expr.is(ExprKind::constant)) {
    // An operator's other operand is never a constant, so it settles the type.
    const bool bare = outer_rank > 0 && expr.dtype() == DType::int64 && expr->value != INT64_MIN;
    return bare ? std::to_string(expr->value) : constant_text(expr);
  }
  if (expr.is(ExprKind::load)) return load_text(expr);

  const Exprs& operands = expr->operands;
  if (const auto [symbol, rank] = operator_of(expr); symbol != nullptr) {
    const int inner = expr.dtype() == DType::boolean ? rank + 1 : rank;
    const std::string left = text(operands[0], inner);
    const std::string both = cat(left, ' ', symbol, ' ', text(operands[1], rank + 1));
    return rank < outer_rank ? cat('(', both, ')') : both;
  }
  std::vector<std::string> texts;
  for (const Expr& operand : operands) texts.push_back(text(operand));
  if (expr.is(Op::select)) return cat('(', texts[0], " ? ", texts[1], " : ", texts[2], ')');
  return call_text(expr, texts);
}

std::string ScalarPrinter::call_text(const Expr& call, const std::vector<std::string>& operands) {
  if (const char* symbol = operator_of(call).symbol) {
    return cat('(', operands[0], ' ', symbol, ' ', operands[1], ')');
  }
  const std::string list = join(operands, std::identity());
  if (call.is(Op::neg) && uses_operator(call)) return cat("(-(", list, "))");
  const bool converts = call.is(Op::cast) || call.is(Op::bitcast);
  return cat(name(call->op), converts ? cat('<', type_name(call.dtype()), '>') : "", '(', list,
             ')');
}

void ScalarPrinter::declare_block_indices(const Launch& launch, Expr number) {
  for (std::size_t i = 0; i < launch.grid.size(); ++i) {
    const Expr index = i + 1 == launch.grid.size() ? number : number % launch.grid[i];
    out_.line("const i64 ", out_.name(launch.blocks[i]), " = ", text(index), ';');
    number = floordiv(number, launch.grid[i]);
  }
}

Expr tile_bytes(const Buffer& tile) {
  Expr cells = constant(DType::float64, 0) + 1.0;
  for (const Expr& extent : tile->shape) cells = cells * cast(max(extent, 0), DType::float64);
  return select(cells < 0x1p40, tile.storage_size(), std::int64_t{1} << 40) * size_of(tile->dtype);
}

}  // namespace tilewright
