#pragma once

#include <cstddef>
#include <span>

#include "tilewright/expr.h"

namespace tilewright {

/// Which dtypes an operation takes, and what it returns.
enum class OpClass : std::uint8_t {
  arithmetic,  ///< numbers; bool counts as int32
  bitwise,     ///< integers and bool
  shift,       ///< integers
  comparison,  ///< anything, giving bool
  rounding,    ///< floats; an integer is left as it is
  real,        ///< floats; an integer becomes float32
  special,     ///< select, cast and bitcast
};

struct OpInfo {
  Op op;
  std::string_view name;
  int arity;
  OpClass type;
  /// About how many vector instructions it takes.
  int cost;
  /// The definition, on floats and on integers. Results are then cast to the operation's dtype.
  double (*real)(double, double);
  std::int64_t (*integer)(std::int64_t, std::int64_t);
};

const OpInfo& info(Op op);

/// Applies a call to `count` sets of operand values. `out` may be one of the operands.
void apply_call(const ExprNode& call, std::span<const Bits* const> operands, Bits* out,
                std::size_t count);

/// One binary operation on two values of `dtype`.
Bits apply_binary(Op op, DType dtype, Bits a, Bits b);

/// The value that a reduction by `combine` starts from.
Bits identity(Op combine, DType dtype);

}  // namespace tilewright
