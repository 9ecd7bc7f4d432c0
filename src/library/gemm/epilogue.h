#pragma once

#include "library/gemm/matrices.h"

namespace tilewright::gemm {

/// What an operation does with its sums: scales, bias, activation, and one rounding.
class Epilogue {
 public:
  /// Declares the output and the vectors, in the order of Operands.
  Epilogue(Builder& builder, const Operation& operation, const Expr& count, const Expr& m,
           const Expr& n);

  /// Finishes the corner of `sums`, which stands for those rows and columns of one output. Works
  /// on at most `piece` rows at a time, if that is given.
  void write(const Buffer& sums, const Expr& index, const Run& rows, const Run& columns,
             std::int64_t piece = 0) const;

 private:
  /// `values` are a sum and an element of each vector.
  [[nodiscard]] Expr formula(const Exprs& values) const;

  Builder& builder_;
  Operation operation_;
  Matrices out_;
  Buffer bias_;
  Buffer scale_;
  Buffer token_scale_;
};

}  // namespace tilewright::gemm
