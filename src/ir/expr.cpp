#include "tilewright/expr.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <tuple>

#include "ir/scalar_ops.h"
#include "ir/text.h"
#include "tilewright/buffer.h"

namespace tilewright {
namespace {

/// Every traversal recurses, so the size bounds the stack.
constexpr std::int64_t kMaxExprSize = 8192;

/// The width assumed of a loop variable or a size. Three of them still multiply within an int64.
constexpr int kIndexWidth = 19;
constexpr int kAnyWidth = 64;

/// The width of something that is known not to exceed `value`.
int floor_width(const Expr& value) {
  const Exprs& sides = value->operands;
  return value.is(Op::max) ? std::min(sides[0]->width, sides[1]->width) : value->width;
}

int width_of(const ExprNode& node) {
  if (node.kind == ExprKind::variable) return node.width;
  if (node.kind == ExprKind::position) return kIndexWidth;
  if (node.kind == ExprKind::constant) {
    return std::bit_width<std::uint64_t>(node.value < 0 ? ~node.value : node.value);
  }
  if (node.kind != ExprKind::call || node.op == Op::bitcast) return kAnyWidth;
  const Exprs& operands = node.operands;
  const int a = operands[operands.size() == 3 ? 1 : 0]->width;
  const int b = operands.back()->width;
  switch (node.op) {
    case Op::mul:
      return a + b;
    case Op::shl:
    case Op::pow:
      return kAnyWidth;
    case Op::div:
    case Op::floordiv:
    case Op::shr:
      return a;
    case Op::floormod:
      return b;
    case Op::min:
      // A clamped value is as narrow as its bounds.
      return std::min(std::max(floor_width(operands[0]), b), std::max(a, floor_width(operands[1])));
    default:
      return std::max(a, b);
  }
}

Expr make(ExprNode node) {
  const auto mix = [&](std::size_t part) { node.hash = (node.hash ^ part) * 0x100000001b3 + 1; };
  mix(static_cast<int>(node.kind) << 16 | static_cast<int>(node.op) << 8 |
      static_cast<int>(node.dtype));
  mix(node.value);
  mix(node.buffer.id());
  node.reads = node.kind == ExprKind::load;
  node.width = is_float(node.dtype) ? kAnyWidth : std::min(width_of(node), size_of(node.dtype) * 8);
  for (const Expr& operand : node.operands) {
    mix(operand->hash ^ operand->hash >> 29);
    node.size += operand->size;
    node.reads = node.reads || operand->reads;
  }
  if (node.size > kMaxExprSize) {
    throw CompileError(cat("this expression has more than ", kMaxExprSize,
                           " operations; give names to its parts or use a loop"));
  }
  return Expr(std::make_shared<const ExprNode>(std::move(node)));
}

Expr make_variable(std::string name, DType dtype, int width) {
  static std::atomic<Bits> count = 0;
  return make({.kind = ExprKind::variable,
               .dtype = dtype,
               .width = width,
               .value = ++count,
               .name = std::move(name)});
}

bool is_constant(const Expr& expr) { return expr.is(ExprKind::constant); }
bool is_literal(const Expr& expr) { return expr->literal; }

Expr make_call(Op op, DType dtype, Exprs operands, bool literal = false) {
  ExprNode node{.kind = ExprKind::call, .dtype = dtype, .op = op, .operands = std::move(operands)};
  if (!std::all_of(node.operands.begin(), node.operands.end(), is_constant)) {
    return make(std::move(node));
  }
  std::vector<const Bits*> values;
  for (const Expr& operand : node.operands) values.push_back(&operand->value);
  Bits value = 0;
  apply_call(node, values, &value, 1);
  return make({.dtype = dtype, .literal = literal && dtype != DType::boolean, .value = value});
}

/// The dtype that a literal asks for beside a value of `other`.
DType literal_type(const Expr& literal, DType other) {
  if (is_float(other)) return other;
  if (is_float(literal.dtype())) return DType::float32;
  for (const DType dtype : {other, DType::int32}) {
    if (is_integer(dtype) && lowest(dtype) <= literal->value && literal->value <= highest(dtype)) {
      return promote(dtype, other);
    }
  }
  return DType::int64;
}

DType common_type(const Expr& a, const Expr& b) {
  if (is_literal(a) == is_literal(b)) return promote(a.dtype(), b.dtype());
  return is_literal(a) ? literal_type(a, b.dtype()) : literal_type(b, a.dtype());
}

DType operand_type(const OpInfo& op, const Exprs& operands, bool literals) {
  DType dtype = common_type(operands.front(), operands.back());
  if (op.arity == 3) {
    const Expr& typed = is_literal(operands.front()) ? operands.back() : operands.front();
    dtype = common_type(is_literal(typed) ? typed : constant(dtype, 0), operands[1]);
  }
  if (op.type == OpClass::real && !is_float(dtype)) {
    return literals ? DType::float64 : DType::float32;
  }
  if ((op.type == OpClass::bitwise || op.type == OpClass::shift) && is_float(dtype)) {
    throw CompileError(cat(op.name, " needs integers, but got ", name(dtype)));
  }
  const bool takes_bool = op.type == OpClass::bitwise || op.op == Op::eq || op.op == Op::ne;
  return dtype == DType::boolean && !takes_bool ? DType::int32 : dtype;
}

/// Identities that hold exactly on integers and bool. Undefined if none applies.
Expr fold_identity(Op op, const Expr& a, const Expr& b) {
  const bool logical = a.dtype() == DType::boolean;
  if (op == Op::bit_not && a.is(Op::bit_not)) return a->operands[0];
  if (op == Op::sub && b.equals(0)) return a;
  if (op == Op::floordiv && b.equals(1)) return a;
  if (op == Op::floormod && b.equals(1) && !a->reads) return constant(a.dtype(), 0);
  if ((op == Op::min || op == Op::max) && same(a, b)) return a;
  for (const auto& [x, y] : {std::tie(a, b), std::tie(b, a)}) {
    if ((op == Op::add || op == Op::bit_or) && y.equals(0)) return x;
    if ((op == Op::mul || (op == Op::bit_and && logical)) && y.equals(1)) return x;
    if (x->reads) continue;
    if ((op == Op::mul || op == Op::bit_and) && y.equals(0)) return y;
    if (op == Op::bit_or && logical && y.equals(1)) return y;
  }
  return {};
}

bool widens_exactly(DType from, DType to) {
  return promote(from, to) == to && (is_float(from) == is_float(to) || from == DType::boolean);
}

}  // namespace

Expr Expr::literal(DType dtype, Bits value) {
  return make({.dtype = dtype, .literal = dtype != DType::boolean, .value = value});
}

DType Expr::dtype() const { return node_->dtype; }
bool Expr::is(ExprKind kind) const { return node_->kind == kind; }
bool Expr::is(Op op) const { return is(ExprKind::call) && node_->op == op; }

std::optional<std::int64_t> Expr::as_int() const {
  if (!is(ExprKind::constant) || is_float(dtype())) return std::nullopt;
  return node_->value;
}

Expr constant(DType dtype, Bits value) { return make({.dtype = dtype, .value = value}); }

Expr variable(std::string name, DType dtype) {
  return make_variable(std::move(name), dtype, kIndexWidth);
}

Expr variable_for(std::string name, const Expr& value) {
  return make_variable(std::move(name), value.dtype(), value->width);
}

Expr load(const Buffer& buffer, Exprs indices) {
  for (Expr& index : indices) index = to_index(index);
  return make({.kind = ExprKind::load,
               .dtype = buffer->dtype,
               .buffer = buffer,
               .operands = std::move(indices)});
}

Expr element(int input, DType dtype) {
  return make({.kind = ExprKind::element, .dtype = dtype, .value = input});
}

Expr position(int axis) { return make({.kind = ExprKind::position, .value = axis}); }

Expr call(Op op, Exprs operands) {
  const OpInfo& about = info(op);
  if (op == Op::cast || op == Op::bitcast) throw CompileError(cat(about.name, " needs a dtype"));
  if (std::ssize(operands) != about.arity) {
    throw CompileError(cat(about.name, " takes ", about.arity, " operands, not ", operands.size()));
  }
  if (op == Op::select) return select(operands[0], operands[1], operands[2]);
  if (about.type == OpClass::rounding && !is_float(operands[0].dtype())) return operands[0];

  const bool literals = std::all_of(operands.begin(), operands.end(), is_literal);
  const DType dtype = operand_type(about, operands, literals);
  for (Expr& operand : operands) operand = cast(operand, dtype);
  if (!is_float(dtype) && !literals) {
    if (Expr folded = fold_identity(op, operands.front(), operands.back()); folded.defined()) {
      return folded;
    }
  }
  const DType result = about.type == OpClass::comparison ? DType::boolean : dtype;
  return make_call(op, result, std::move(operands), literals);
}

Expr cast(const Expr& value, DType dtype) {
  if (value.dtype() == dtype) return is_literal(value) ? constant(dtype, value->value) : value;
  if (value.is(Op::cast)) {
    const Expr& inner = value->operands[0];
    if (inner.dtype() == dtype && widens_exactly(dtype, value.dtype())) return inner;
  }
  return make_call(Op::cast, dtype, {value});
}

Expr bitcast(const Expr& value, DType dtype) {
  if (is_literal(value) && size_of(dtype) == 4) {
    return bitcast(cast(value, is_float(value.dtype()) ? DType::float32 : DType::int32), dtype);
  }
  if (value.dtype() == dtype) return value;
  if (size_of(value.dtype()) != size_of(dtype) || dtype == DType::boolean) {
    throw CompileError(cat("cannot reinterpret ", name(value.dtype()), " as ", name(dtype),
                           dtype == DType::boolean ? "" : ": their widths differ"));
  }
  if (value.dtype() == DType::boolean) return bitcast(cast(value, DType::uint8), dtype);
  if (value.is(Op::bitcast)) return bitcast(value->operands[0], dtype);
  return make_call(Op::bitcast, dtype, {value});
}

Expr select(const Expr& condition, const Expr& if_true, const Expr& if_false) {
  DType dtype = common_type(if_true, if_false);
  if (is_literal(if_true) && is_literal(if_false) && is_float(dtype)) dtype = DType::float32;
  const Expr test = cast(condition, DType::boolean);
  if (is_constant(test)) return cast(test.equals(1) ? if_true : if_false, dtype);
  if (!test->reads && same(if_true, if_false)) return cast(if_true, dtype);
  return make_call(Op::select, dtype, {test, cast(if_true, dtype), cast(if_false, dtype)});
}

Expr to_index(const Expr& value) {
  if (is_float(value.dtype())) {
    const double real = to_double(value->value, value.dtype());
    const Bits whole = from_double(real, DType::int64);
    if (is_constant(value) && static_cast<double>(whole) == real) {
      return constant(DType::int64, whole);
    }
    throw CompileError(cat("an index or size must be an integer, but ", to_string(value), " is ",
                           is_literal(value) ? "not" : name(value.dtype())));
  }
  if (value.dtype() != DType::int64 &&
      (value.is(Op::add) || value.is(Op::sub) || value.is(Op::mul))) {
    return call(value->op, {to_index(value->operands[0]), to_index(value->operands[1])});
  }
  return cast(value, DType::int64);
}

Expr operator+(const Expr& a, const Expr& b) { return call(Op::add, {a, b}); }
Expr operator-(const Expr& a, const Expr& b) { return call(Op::sub, {a, b}); }
Expr operator*(const Expr& a, const Expr& b) { return call(Op::mul, {a, b}); }
Expr operator%(const Expr& a, const Expr& b) { return call(Op::floormod, {a, b}); }
Expr operator-(const Expr& a) { return call(Op::neg, {a}); }
Expr operator==(const Expr& a, const Expr& b) { return call(Op::eq, {a, b}); }
Expr operator!=(const Expr& a, const Expr& b) { return call(Op::ne, {a, b}); }
Expr operator<(const Expr& a, const Expr& b) { return call(Op::lt, {a, b}); }
Expr operator<=(const Expr& a, const Expr& b) { return call(Op::le, {a, b}); }
Expr operator>(const Expr& a, const Expr& b) { return b < a; }
Expr operator>=(const Expr& a, const Expr& b) { return b <= a; }
Expr operator!(const Expr& a) { return call(Op::bit_not, {cast(a, DType::boolean)}); }
Expr floordiv(const Expr& a, const Expr& b) { return call(Op::floordiv, {a, b}); }
Expr min(const Expr& a, const Expr& b) { return call(Op::min, {a, b}); }
Expr max(const Expr& a, const Expr& b) { return call(Op::max, {a, b}); }
Expr fma(const Expr& a, const Expr& b, const Expr& c) { return call(Op::fma, {a, b, c}); }

Expr ceildiv(const Expr& a, const Expr& b) {
  const Expr divisor = to_index(b);
  if (divisor.as_int().value_or(0) <= 0) return -floordiv(-to_index(a), divisor);
  return floordiv(to_index(a) + (divisor - 1), divisor);
}

Expr operator/(const Expr& a, const Expr& b) {
  if (!is_float(a.dtype()) && !is_float(b.dtype())) {
    throw CompileError(cat("'/' on the integers ", to_string(a), " and ", to_string(b),
                           " is ambiguous; use floor division, or cast one to a float"));
  }
  return call(Op::div, {a, b});
}

Expr operator&&(const Expr& a, const Expr& b) {
  const Expr second = cast(b, DType::boolean);
  return b->reads ? select(a, second, false) : call(Op::bit_and, {cast(a, DType::boolean), second});
}

Expr operator||(const Expr& a, const Expr& b) {
  const Expr second = cast(b, DType::boolean);
  return b->reads ? select(a, true, second) : call(Op::bit_or, {cast(a, DType::boolean), second});
}

int compare(const Expr& a, const Expr& b) {
  if (a.get() == b.get()) return 0;
  const auto key = [](const Expr& e) {
    return std::tuple(e->kind, e->op, e->dtype, e->value, e->buffer.id(), e->operands.size());
  };
  if (key(a) != key(b)) return key(a) < key(b) ? -1 : 1;
  for (std::size_t i = 0; i < a->operands.size(); ++i) {
    if (const int order = compare(a->operands[i], b->operands[i])) return order;
  }
  return 0;
}

bool same(const Expr& a, const Expr& b) { return a->hash == b->hash && compare(a, b) == 0; }

bool same(const Exprs& a, const Exprs& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](const Expr& x, const Expr& y) { return same(x, y); });
}

}  // namespace tilewright
