#include "targets/cuda/spread.h"

namespace tilewright::cuda {

std::int64_t Spread::slots(std::int64_t extent) const {
  return (extent + period() - 1) / period() * repeats * run;
}

Expr Spread::start(const Expr& thread, const Expr& number) const {
  const auto digit = [&](const ThreadField& field) {
    return floordiv(thread, field.stride) % field.count;
  };
  const Expr upper = floordiv(number, repeats) * high.count + digit(high);
  return ((upper * repeats + number % repeats) * low.count + digit(low)) * run;
}

Spread Warps::down() const { return {1, {8, 4}, 2, {rows, kWarpSize * columns}}; }
Spread Warps::across() const { return {run, {4, 1}, 4 / run, {columns, kWarpSize}}; }

}  // namespace tilewright::cuda
