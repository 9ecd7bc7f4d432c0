#include "library/gemm/stand_ins.h"

#include "library/gemm/operation.h"

namespace tilewright::gemm {

StandIns::StandIns(const Problem& problem) : problem_(problem) {
  const auto& [operation, size, count] = problem;
  const bool grouped = operation.form == Form::grouped_rows;
  const std::int64_t layers = grouped ? 1 : count;
  operands_.a = add(operation.a, layers, size.m, size.k);
  operands_.b = add(operation.b, count, size.k, size.n);
  operands_.out = add({layers, size.m, size.n}, operation.out);
  if (operation.bias) operands_.bias = add({size.n}, *operation.bias);
  if (operation.scale) operands_.scale = add({size.n}, *operation.scale);
  if (operation.token_scale) operands_.token_scale = add({size.m}, *operation.token_scale);
  if (!grouped) return;
  const DType dtype = operation.offsets.value_or(DType::int64);
  operands_.offsets = add({count}, dtype);
  for (std::int64_t group = 0; group < count; ++group) {
    write_element(memory_.back().data<char>() + group * size_of(dtype), dtype,
                  size.m * (group + 1) / count);
  }
}

TensorView StandIns::add(const std::vector<std::int64_t>& shape, DType dtype) {
  return memory_.emplace_back(Tensor::empty(shape, dtype));
}

TensorView StandIns::add(const Matrix& matrix, std::int64_t count, std::int64_t rows,
                         std::int64_t columns) {
  if (!is_strided(matrix.order)) {
    return add({count * *blocked_layout(matrix, rows, columns)[0].stride.as_int()}, matrix.dtype);
  }
  TensorView view = add({count, rows, columns}, matrix.dtype);
  if (matrix.order == Order::column) view.strides = {rows * columns, 1, rows};
  return view;
}

}  // namespace tilewright::gemm
