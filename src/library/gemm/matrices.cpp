#include "library/gemm/matrices.h"

#include "ir/text.h"
#include "library/gemm/operation.h"
#include "targets/cpu/formats.h"

namespace tilewright::gemm {
namespace {

Exprs shape_of(Order order, const Expr& count, const Expr& rows, const Expr& columns) {
  return order == Order::column ? Exprs{count, columns, rows} : Exprs{count, rows, columns};
}

Layout layout_of(const Matrix& matrix, const Exprs& shape) {
  if (matrix.order == Order::zn) return zn_layout(shape, matrix.dtype);
  if (matrix.order == Order::nz) return nz_layout(shape, matrix.dtype);
  if (matrix.order != Order::packed) {
    throw ValueError(cat(name(matrix.order), " is not a blocked layout"));
  }
  const PackedFormat format = cpu_format(matrix.dtype);
  return packed_layout(shape, format.group, format.panel);
}

}  // namespace

DType sum_type(const Operation& operation) {
  return is_float(operation.a.dtype) ? DType::float32 : DType::int32;
}

PackedFormat cpu_format(DType dtype) {
  return cpu::packed_format(dtype, dtype, sum_type({.a = {dtype}}), cpu::host_isa());
}

Layout blocked_layout(const Matrix& matrix, const Expr& rows, const Expr& columns) {
  const Exprs shape{to_index(rows), to_index(columns)};
  Layout layout = layout_of(matrix, shape);
  // One dimension's blocks span all of the other's, and their padding.
  const int outer = matrix.order == Order::nz ? 0 : 1;
  layout.insert(layout.begin(),
                {ceildiv(shape[outer], layout[outer].block) * layout[outer].stride});
  return layout;
}

Matrices Matrices::tensor(Builder& builder, std::string name, const Matrix& matrix,
                          const Expr& count, const Expr& rows, const Expr& columns) {
  const Layout layout = is_strided(matrix.order) ? Layout{} : blocked_layout(matrix, rows, columns);
  return {builder.tensor(std::move(name), shape_of(matrix.order, count, rows, columns),
                         matrix.dtype, layout),
          matrix.order};
}

Matrices Matrices::workspace(Builder& builder, std::string name, const Matrix& matrix,
                             const Expr& count, const Expr& rows, const Expr& columns,
                             int alignment) {
  const Exprs shape = shape_of(matrix.order, count, rows, columns);
  const int unit = std::max(1, alignment / size_of(matrix.dtype));
  const Layout layout = is_strided(matrix.order)
                            ? row_major({count, shape[1], ceildiv(shape[2], unit) * unit})
                            : blocked_layout(matrix, rows, columns);
  return {builder.workspace(std::move(name), shape, matrix.dtype, layout), matrix.order};
}

Matrices Matrices::tile(Builder& builder, const Expr& rows, const Expr& columns,
                        Space space) const {
  const Exprs shape = transposed_ ? Exprs{columns, rows} : Exprs{rows, columns};
  return {builder.tile(buffer_->name + "_tile", shape, buffer_->dtype, space),
          transposed_ ? Order::column : Order::row};
}

Operand Matrices::operator()(const Expr& index, const Run& rows, const Run& columns) const {
  return transposed_ ? buffer_(index, columns.indices(), rows.indices())
                     : buffer_(index, rows.indices(), columns.indices());
}

Operand Matrices::operator()(const Run& rows, const Run& columns) const {
  return transposed_ ? buffer_(columns.indices(), rows.indices())
                     : buffer_(rows.indices(), columns.indices());
}

void Matrices::copy_to(Builder& builder, const Matrices& other) const {
  // A tile as wide as a block of columns keeps the division out of the inner loop.
  const std::int64_t block = std::max(buffer_->layout[2].block, other.buffer_->layout[2].block);
  const std::int64_t height = 128;
  const std::int64_t width = block > 1 ? block : 64;
  const Exprs at =
      builder.begin_launch({ceildiv(columns(), width), ceildiv(rows(), height), buffer_->shape[0]});
  const Run some_columns = nth_run(at[0], width, columns());
  const Run some_rows = nth_run(at[1], height, rows());
  const auto corner = [&](const Matrices& tile) {
    return tile({0, some_rows.count}, {0, some_columns.count});
  };
  Matrices held = tile(builder, height, width);
  builder.copy((*this)(at[2], some_rows, some_columns), corner(held));
  if (transposed_ != other.transposed_) {
    const Matrices turned{
        builder.tile("turned", {held.buffer_->shape[1], held.buffer_->shape[0]}, buffer_->dtype),
        other.transposed_ ? Order::column : Order::row};
    builder.transpose(corner(held), corner(turned), {1, 0});
    held = turned;
  }
  builder.copy(corner(held), other(at[2], some_rows, some_columns));
  builder.end();
}

}  // namespace tilewright::gemm
