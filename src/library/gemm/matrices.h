#pragma once

#include <string>

#include "tilewright/builder.h"
#include "tilewright/gemm.h"

namespace tilewright::gemm {

/// `count` indices from `first` on.
struct Run {
  Expr first;
  Expr count;

  [[nodiscard]] Subscript indices() const { return slice(first, first + count); }
};

/// The run numbered `index` of those of `size` that make up `extent`.
inline Run nth_run(const Expr& index, const Expr& size, const Expr& extent) {
  return {index * size, min(size, extent - index * size)};
}

/// Matrices of any order in a program: a tensor of several, or a tile of one. Rows and columns are
/// those of the matrix, also where the buffer holds its transpose.
class Matrices {
 public:
  static Matrices tensor(Builder& builder, std::string name, const Matrix& matrix,
                         const Expr& count, const Expr& rows, const Expr& columns);
  /// Rows or columns are padded to multiples of `alignment` bytes.
  static Matrices workspace(Builder& builder, std::string name, const Matrix& matrix,
                            const Expr& count, const Expr& rows, const Expr& columns,
                            int alignment);
  /// Room for a part of one, which lies the same way.
  [[nodiscard]] Matrices tile(Builder& builder, const Expr& rows, const Expr& columns,
                              Space space = Space::automatic) const;

  /// A part of a tensor, and the corner of a tile.
  Operand operator()(const Expr& index, const Run& rows, const Run& columns) const;
  Operand operator()(const Run& rows, const Run& columns) const;

  [[nodiscard]] bool transposed() const { return transposed_; }
  [[nodiscard]] const Expr& rows() const { return buffer_->shape.end()[transposed_ ? -1 : -2]; }
  [[nodiscard]] const Expr& columns() const { return buffer_->shape.end()[transposed_ ? -2 : -1]; }

  /// Adds a launch that copies a tensor to another of its size.
  void copy_to(Builder& builder, const Matrices& other) const;

 private:
  Matrices(Buffer buffer, Order order)
      : buffer_(std::move(buffer)), transposed_(order == Order::column) {}

  Buffer buffer_;
  bool transposed_;
};

}  // namespace tilewright::gemm
