#include "library/gemm/epilogue.h"

#include <algorithm>
#include <numbers>

#include "library/gemm/operation.h"

namespace tilewright::gemm {
namespace {

Expr activated(const Expr& x, Activation activation) {
  // 2 sqrt(2 / pi), since (1 + tanh(y)) / 2 is sigmoid(2 y).
  constexpr double kSlope = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  switch (activation) {
    case Activation::relu:
      return max(x, 0);
    case Activation::silu:
      return x * call(Op::sigmoid, {x});
    case Activation::gelu:
      return x * 0.5 * (call(Op::erf, {x * (1 / std::numbers::sqrt2)}) + 1.0);
    case Activation::gelu_tanh:
      return x * call(Op::sigmoid, {x * (x * x * (kSlope * 0.044715) + kSlope)});
    case Activation::none:
      break;
  }
  return x;
}

}  // namespace

Epilogue::Epilogue(Builder& builder, const Operation& operation, const Expr& count, const Expr& m,
                   const Expr& n)
    : builder_(builder),
      operation_(operation),
      out_(Matrices::tensor(builder, "out", {operation.out}, count, m, n)) {
  if (operation.bias) bias_ = builder.tensor("bias", {n}, *operation.bias);
  if (operation.scale) scale_ = builder.tensor("scale", {n}, *operation.scale);
  if (operation.token_scale)
    token_scale_ = builder.tensor("token_scale", {m}, *operation.token_scale);
}

Expr Epilogue::formula(const Exprs& values) const {
  const bool whole =
      std::ranges::none_of(values, [](const Expr& x) { return is_float(x.dtype()); });
  const bool smooth = operation_.activation > Activation::relu;
  const DType type = whole && !smooth && !is_float(operation_.out) ? DType::int32 : DType::float32;
  auto next = values.begin();
  Expr x = cast(*next++, type);
  if (scale_.defined()) x = x * cast(*next++, type);
  if (token_scale_.defined()) x = x * cast(*next++, type);
  if (bias_.defined()) x = x + cast(*next, type);
  return activated(x, operation_.activation);
}

void Epilogue::write(const Buffer& sums, const Expr& index, const Run& rows, const Run& columns,
                     std::int64_t piece) const {
  const Subscript across = slice(0, columns.count);
  if (is_bare(operation_)) {
    return builder_.copy(sums(slice(0, rows.count), across), out_(index, rows, columns));
  }
  const Expr height = piece > 0 ? min(sums->shape[0], piece) : sums->shape[0];
  const Expr width = sums->shape[1];
  const auto per_column = [&](const Buffer& vector) {
    const Buffer tile = builder_.tile(vector->name + "_tile", {1, width}, vector->dtype);
    builder_.copy(vector(columns.indices()), tile(0, across));
    return tile(slice(), across);
  };
  const auto finish = [&](const Run& part) {
    const Subscript down = slice(0, part.count);
    const Run own{rows.first + part.first, part.count};
    std::vector<Operand> inputs{sums(part.indices(), across)};
    if (scale_.defined()) inputs.push_back(per_column(scale_));
    if (token_scale_.defined()) {
      const Buffer tile = builder_.tile("token_scale_tile", {height, 1}, token_scale_->dtype);
      builder_.copy(token_scale_(own.indices()), tile(down, 0));
      inputs.push_back(tile(down, slice()));
    }
    if (bias_.defined()) inputs.push_back(per_column(bias_));
    const Buffer result = builder_.tile("result", {height, width}, operation_.out);
    builder_.map(inputs, result(down, across),
                 [&](const Exprs& values) { return formula(values); });
    builder_.copy(result(down, across), out_(index, own, columns));
  };
  if (piece == 0) return finish({0, rows.count});
  builder_.serial(ceildiv(rows.count, piece),
                  [&](const Expr& i) { finish(nth_run(i, piece, rows.count)); });
}

}  // namespace tilewright::gemm
