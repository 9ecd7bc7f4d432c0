#include "ir/scalar_ops.h"

#include <array>
#include <cmath>

#include "tilewright/buffer.h"

namespace tilewright {
namespace {

using Int = std::int64_t;
using Wrapping = std::uint64_t;

Int add(Int a, Int b) { return static_cast<Int>(Wrapping(a) + Wrapping(b)); }
Int sub(Int a, Int b) { return static_cast<Int>(Wrapping(a) - Wrapping(b)); }
Int mul(Int a, Int b) { return static_cast<Int>(Wrapping(a) * Wrapping(b)); }

Int truncating_div(Int a, Int b) {
  if (b == 0) return 0;
  return b == -1 ? sub(0, a) : a / b;
}

Int floor_mod(Int a, Int b) {
  if (b == 0 || b == -1) return 0;
  const Int rest = a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

Int floor_div(Int a, Int b) {
  const bool rounded_up = floor_mod(a, b) != 0 && (a < 0) != (b < 0);
  return truncating_div(a, b) - (rounded_up ? 1 : 0);
}

Int power(Int base, Int exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  Int result = 1;
  for (auto bits = Wrapping(exponent); bits != 0; bits >>= 1, base = mul(base, base)) {
    if ((bits & 1) != 0) result = mul(result, base);
  }
  return result;
}

double real_floor_mod(double a, double b) {
  const double rest = std::fmod(a, b);
  if (rest == 0) return std::copysign(0.0, b);
  return (rest < 0) != (b < 0) ? rest + b : rest;
}

double real_floor_div(double a, double b) {
  if (b == 0) return a / b;
  const double rest = std::fmod(a, b);
  const double quotient = std::rint((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0) ? 1 : 0);
  return quotient == 0 ? std::copysign(0.0, a / b) : quotient;
}

double sigmoid(double x) {
  const double small = std::exp(-std::abs(x));
  return (x < 0 ? small : 1) / (1 + small);
}

#define REAL(formula) [](double a, [[maybe_unused]] double b) -> double { return formula; }
#define INT(formula) [](Int a, [[maybe_unused]] Int b) -> Int { return formula; }
#define BOTH(formula) REAL(formula), INT(formula)

using enum OpClass;

// clang-format off
constexpr std::array<OpInfo, static_cast<int>(Op::bitcast) + 1> kOps{{
    {Op::add,      "add",      2, arithmetic,  1, REAL(a + b), add},
    {Op::sub,      "sub",      2, arithmetic,  1, REAL(a - b), sub},
    {Op::mul,      "mul",      2, arithmetic,  1, REAL(a * b), mul},
    {Op::div,      "div",      2, arithmetic,  8, REAL(a / b), truncating_div},
    {Op::floordiv, "floordiv", 2, arithmetic, 20, real_floor_div, floor_div},
    {Op::floormod, "floormod", 2, arithmetic, 20, real_floor_mod, floor_mod},
    {Op::min,      "min",      2, arithmetic,  2, REAL(a < b || std::isnan(a) ? a : b), INT(a < b ? a : b)},
    {Op::max,      "max",      2, arithmetic,  2, REAL(a > b || std::isnan(a) ? a : b), INT(a > b ? a : b)},
    {Op::pow,      "pow",      2, arithmetic, 80, REAL(std::pow(a, b)), power},
    {Op::neg,      "neg",      1, arithmetic,  1, REAL(-a), INT(sub(0, a))},
    {Op::abs,      "abs",      1, arithmetic,  1, REAL(std::abs(a)), INT(a < 0 ? sub(0, a) : a)},
    {Op::bit_and,  "bit_and",  2, bitwise,     1, nullptr, INT(a & b)},
    {Op::bit_or,   "bit_or",   2, bitwise,     1, nullptr, INT(a | b)},
    {Op::bit_xor,  "bit_xor",  2, bitwise,     1, nullptr, INT(a ^ b)},
    {Op::bit_not,  "bit_not",  1, bitwise,     1, nullptr, INT(~a)},
    {Op::shl,      "shl",      2, shift,       1, nullptr, INT(Wrapping(b) < 64 ? Int(Wrapping(a) << b) : 0)},
    {Op::shr,      "shr",      2, shift,       1, nullptr, INT(a >> (Wrapping(b) < 64 ? b : 63))},
    {Op::eq,       "eq",       2, comparison,  1, BOTH(a == b)},
    {Op::ne,       "ne",       2, comparison,  1, BOTH(a != b)},
    {Op::lt,       "lt",       2, comparison,  1, BOTH(a < b)},
    {Op::le,       "le",       2, comparison,  1, BOTH(a <= b)},
    {Op::sqrt,     "sqrt",     1, real,       10, REAL(std::sqrt(a)), nullptr},
    {Op::floor,    "floor",    1, rounding,    1, REAL(std::floor(a)), nullptr},
    {Op::ceil,     "ceil",     1, rounding,    1, REAL(std::ceil(a)), nullptr},
    {Op::trunc,    "trunc",    1, rounding,    1, REAL(std::trunc(a)), nullptr},
    {Op::rint,     "rint",     1, rounding,    1, REAL(std::rint(a)), nullptr},
    {Op::round,    "round",    1, rounding,    3, REAL(std::round(a)), nullptr},
    {Op::exp,      "exp",      1, real,       14, REAL(std::exp(a)), nullptr},
    {Op::exp2,     "exp2",     1, real,       12, REAL(std::exp2(a)), nullptr},
    {Op::log,      "log",      1, real,       20, REAL(std::log(a)), nullptr},
    {Op::log2,     "log2",     1, real,       20, REAL(std::log2(a)), nullptr},
    {Op::rsqrt,    "rsqrt",    1, real,       12, REAL(1 / std::sqrt(a)), nullptr},
    {Op::sigmoid,  "sigmoid",  1, real,       24, REAL(sigmoid(a)), nullptr},
    {Op::tanh,     "tanh",     1, real,       28, REAL(std::tanh(a)), nullptr},
    {Op::erf,      "erf",      1, real,       28, REAL(std::erf(a)), nullptr},
    {Op::sin,      "sin",      1, real,       24, REAL(std::sin(a)), nullptr},
    {Op::cos,      "cos",      1, real,       24, REAL(std::cos(a)), nullptr},
    {Op::fma,      "fma",      3, real,        1, nullptr, nullptr},
    {Op::select,   "select",   3, special,     1, nullptr, nullptr},
    {Op::cast,     "cast",     1, special,     2, nullptr, nullptr},
    {Op::bitcast,  "bitcast",  1, special,     1, nullptr, nullptr},
}};
// clang-format on

#undef REAL
#undef INT
#undef BOTH

/// Floats are computed in double. For + - * / and sqrt, rounding that again is exact.
Bits apply(const OpInfo& op, DType operands, DType result, Bits a, Bits b) {
  if (is_float(operands)) {
    return from_double(op.real(to_double(a, operands), to_double(b, operands)), result);
  }
  const Int value = op.integer(a, b);
  return result == DType::boolean ? value & 1 : convert(value, DType::int64, result);
}

/// Rounding the result in double first would not be exact.
Bits fused_multiply_add(DType dtype, Bits a, Bits b, Bits c) {
  const auto in = [&](auto like) {
    using Real = decltype(like);
    return std::fma(Real(to_double(a, dtype)), Real(to_double(b, dtype)),
                    Real(to_double(c, dtype)));
  };
  return from_double(dtype == DType::float64 ? in(0.0) : in(0.0F), dtype);
}

}  // namespace

const OpInfo& info(Op op) { return kOps[static_cast<int>(op)]; }

std::string_view name(Op op) { return info(op).name; }

std::optional<Op> parse_op(std::string_view name) {
  for (const OpInfo& op : kOps) {
    if (op.name == name) return op.op;
  }
  return std::nullopt;
}

void apply_call(const ExprNode& call, std::span<const Bits* const> operands, Bits* out,
                std::size_t count) {
  const DType from = call.operands[0].dtype();
  const Bits* first = operands.front();
  const Bits* last = operands.back();
  const auto each = [&](const auto& value) {
    for (std::size_t i = 0; i < count; ++i) out[i] = value(i);
  };
  if (call.op == Op::select) {
    each([&](std::size_t i) { return first[i] != 0 ? operands[1][i] : last[i]; });
  } else if (call.op == Op::fma) {
    each(
        [&](std::size_t i) { return fused_multiply_add(from, first[i], operands[1][i], last[i]); });
  } else if (call.op == Op::cast) {
    each([&](std::size_t i) { return convert(first[i], from, call.dtype); });
  } else if (call.op == Op::bitcast) {
    each([&](std::size_t i) { return read_element(&first[i], call.dtype); });
  } else {
    const OpInfo& op = info(call.op);
    each([&](std::size_t i) { return apply(op, from, call.dtype, first[i], last[i]); });
  }
}

Bits apply_binary(Op op, DType dtype, Bits a, Bits b) {
  return apply(info(op), dtype, info(op).type == comparison ? DType::boolean : dtype, a, b);
}

Bits identity(Op combine, DType dtype) {
  switch (combine) {
    case Op::mul:
      return from_double(1, dtype);
    case Op::min:
      return from_double(INFINITY, dtype);
    case Op::max:
      return dtype == DType::boolean ? 0 : from_double(-INFINITY, dtype);
    case Op::bit_and:
      return convert(-1, DType::int64, dtype);
    default:
      return 0;
  }
}

}  // namespace tilewright
