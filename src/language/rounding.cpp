#include "language/rounding.h"

#include <array>

#include "language/state.h"

namespace tilewright {
namespace {

Expr magnitude(const Expr& value) { return call(Op::abs, {value}); }

Expr saturate(Expr value, DType dtype) {
  const DType from = value.dtype();
  if (lowest(from) < lowest(dtype)) value = max(value, constant(from, lowest(dtype)));
  if (highest(from) > highest(dtype)) value = min(value, constant(from, highest(dtype)));
  return cast(value, dtype);
}

/// Rounds to nearest, then steps to the neighbour that the mode asks for. Floats of one sign are
/// ordered as their bits are.
Expr round_float(const Expr& exact, DType dtype, Rounding rounding) {
  const auto value_of = [&](const Expr& bits) { return cast(bitcast(bits, dtype), exact.dtype()); };
  const Expr nearest = bitcast(cast(exact, dtype), same_width_integer(dtype));
  const Expr inward = select(magnitude(value_of(nearest)) > magnitude(exact), nearest - 1, nearest);
  const Expr inexact = magnitude(value_of(inward)) < magnitude(exact);
  const Expr outward = inward + 1;
  Expr bits = inward;
  if (rounding == Rounding::floor) bits = select(inexact && exact < 0, outward, inward);
  if (rounding == Rounding::ceil) bits = select(inexact && exact > 0, outward, inward);
  if (rounding == Rounding::odd) bits = select(inexact, call(Op::bit_or, {inward, 1}), inward);
  if (rounding == Rounding::round) {
    const Expr tie = exact - value_of(inward) == value_of(outward) - exact;
    bits = select(inexact && tie, outward, nearest);
  }
  return bitcast(bits, dtype);
}

}  // namespace

Expr round_to(const Expr& value, DType dtype, Rounding rounding) {
  const DType from = value.dtype();
  if (from == dtype || from == DType::boolean || dtype == DType::boolean) return cast(value, dtype);
  if (!is_float(dtype)) {
    return is_float(from) ? cast(round_whole(value, rounding), dtype) : saturate(value, dtype);
  }
  if (rounding == Rounding::rint || (is_float(from) && promote(from, dtype) == dtype)) {
    return cast(value, dtype);
  }
  return round_float(cast(value, is_float(from) ? compute_type(from) : DType::float64), dtype,
                     rounding);
}

Expr round_whole(const Expr& value, Rounding rounding) {
  require(rounding != Rounding::odd, "rounding to odd is for conversions to a narrower float");
  constexpr std::array kOps{Op::rint, Op::round, Op::floor, Op::ceil, Op::trunc};
  return call(kOps[static_cast<int>(rounding)], {value});
}

DType same_width_integer(DType dtype) {
  for (const DType integer : {DType::int8, DType::int16, DType::int32}) {
    if (size_of(integer) == size_of(dtype)) return integer;
  }
  return DType::int64;
}

}  // namespace tilewright
