#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tilewright/dtype.h"

namespace tilewright {

class Buffer;
struct ExprNode;

/// The scalar operations. Their types and values are defined in one table, src/ir/scalar_ops.cpp.
enum class Op : std::uint8_t {
  // clang-format off
  add, sub, mul, div, floordiv, floormod, min, max, pow, neg, abs,
  bit_and, bit_or, bit_xor, bit_not, shl, shr,
  eq, ne, lt, le,
  sqrt, floor, ceil, trunc, rint, round,
  exp, exp2, log, log2, rsqrt, sigmoid, tanh, erf, sin, cos,
  fma, select, cast, bitcast,
  // clang-format on
};

std::string_view name(Op op);
std::optional<Op> parse_op(std::string_view name);

enum class ExprKind : std::uint8_t {
  constant,
  variable,
  load,
  call,
  element,   ///< in a tile operation's formula: the current element of one input
  position,  ///< in a tile operation's formula: the current index along one axis
};

/// An immutable scalar expression. Comparison operators build expressions; use `same` to compare.
///
/// Evaluation never traps: integers wrap, and division by zero gives zero. Only the chosen arm of
/// a `select` reads memory. Indices, sizes and loop variables are int64.
class Expr {
 public:
  Expr() = default;
  explicit Expr(std::shared_ptr<const ExprNode> node) : node_(std::move(node)) {}
  /// A literal, which takes the dtype of what it is combined with.
  template <std::integral T>
  Expr(T value)
      : Expr(literal(std::same_as<T, bool> ? DType::boolean : DType::int64,
                     static_cast<Bits>(value))) {}
  Expr(double value) : Expr(literal(DType::float64, from_double(value, DType::float64))) {}

  [[nodiscard]] bool defined() const { return node_ != nullptr; }
  [[nodiscard]] const ExprNode* get() const { return node_.get(); }
  const ExprNode* operator->() const { return node_.get(); }
  [[nodiscard]] DType dtype() const;
  [[nodiscard]] bool is(ExprKind kind) const;
  [[nodiscard]] bool is(Op op) const;
  /// The value of an integer or bool constant.
  [[nodiscard]] std::optional<std::int64_t> as_int() const;
  [[nodiscard]] bool equals(std::int64_t value) const { return as_int() == value; }

 private:
  static Expr literal(DType dtype, Bits value);

  std::shared_ptr<const ExprNode> node_;
};

using Exprs = std::vector<Expr>;

Expr constant(DType dtype, Bits value);
/// A new variable, distinct from every other whatever its name.
Expr variable(std::string name, DType dtype = DType::int64);
/// A new variable to hold `value`.
Expr variable_for(std::string name, const Expr& value);
Expr load(const Buffer& buffer, Exprs indices);
Expr element(int input, DType dtype);
Expr position(int axis);

/// Promotes the operands to one dtype and folds constants. Throws CompileError for a dtype that
/// `op` does not take. Not for `cast` and `bitcast`.
Expr call(Op op, Exprs operands);
/// Converts as `convert` does: a float truncates into an integer.
Expr cast(const Expr& value, DType dtype);
Expr bitcast(const Expr& value, DType dtype);
Expr select(const Expr& condition, const Expr& if_true, const Expr& if_false);
/// An integer as int64. Arithmetic on narrower values is redone in 64 bits, so it cannot wrap.
Expr to_index(const Expr& value);

Expr operator+(const Expr& a, const Expr& b);
Expr operator-(const Expr& a, const Expr& b);
Expr operator*(const Expr& a, const Expr& b);
/// Floats only: integers must say `floordiv` or `ceildiv`.
Expr operator/(const Expr& a, const Expr& b);
/// The remainder of `floordiv`.
Expr operator%(const Expr& a, const Expr& b);
Expr operator-(const Expr& a);
Expr operator==(const Expr& a, const Expr& b);
Expr operator!=(const Expr& a, const Expr& b);
Expr operator<(const Expr& a, const Expr& b);
Expr operator<=(const Expr& a, const Expr& b);
Expr operator>(const Expr& a, const Expr& b);
Expr operator>=(const Expr& a, const Expr& b);
/// Logical; `b` reads memory only where it decides the result.
Expr operator&&(const Expr& a, const Expr& b);
Expr operator||(const Expr& a, const Expr& b);
Expr operator!(const Expr& a);
Expr floordiv(const Expr& a, const Expr& b);
Expr ceildiv(const Expr& a, const Expr& b);
Expr min(const Expr& a, const Expr& b);
Expr max(const Expr& a, const Expr& b);
/// a * b + c in floats. It rounds once, except on a processor that has no such instruction.
Expr fma(const Expr& a, const Expr& b, const Expr& c);

/// A total order on structure that is the same in every run.
int compare(const Expr& a, const Expr& b);
bool same(const Expr& a, const Expr& b);
bool same(const Exprs& a, const Exprs& b);
std::string to_string(const Expr& expr);
/// As a tuple: "(64, n)".
std::string to_string(const Exprs& exprs);

}  // namespace tilewright
