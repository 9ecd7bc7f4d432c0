#pragma once

#include <span>

#include "library/gemm/selection.h"

namespace tilewright::ops {

/// Matrices of one size, evenly spaced in memory.
class Stack {
 public:
  /// The first matrix of a tensor with two dimensions or more.
  explicit Stack(const MatrixView& view);

  /// The same, `elements` further on.
  [[nodiscard]] Stack shifted(std::int64_t elements) const;
  /// Whether a kernel can take matrices that lie `stride` apart in one call, and making it so.
  [[nodiscard]] bool can_repeat(std::int64_t stride) const { return !format_ || stride == stored_; }
  void repeat(std::int64_t count, std::int64_t stride);
  /// The same, for taking them as the rows of one taller matrix.
  [[nodiscard]] bool can_extend(std::int64_t stride) const;
  void extend(std::int64_t count, std::int64_t stride);

  [[nodiscard]] std::int64_t count() const { return view_.shape[0]; }
  [[nodiscard]] std::int64_t rows() const { return view_.shape[1]; }
  [[nodiscard]] std::int64_t columns() const { return view_.shape[2]; }
  [[nodiscard]] int device() const { return gemm::device_of(view_); }
  [[nodiscard]] DType dtype() const { return view_.dtype; }
  [[nodiscard]] const std::optional<Format>& format() const { return format_; }
  /// Its blocked order, or else the one along which its elements lie closer together.
  [[nodiscard]] Order order() const;
  /// As gemm::Operands wants it.
  [[nodiscard]] TensorView operand() const;

 private:
  TensorView view_;
  std::optional<Format> format_;
  std::int64_t stored_;
};

/// Copies matrices to others of their size, which are row-major or in a blocked order.
void convert(const Stack& from, const Stack& to);

/// One call of a kernel. Its arguments have been checked.
struct Product {
  Stack a;
  Stack b;
  Stack out;
  gemm::Form form = gemm::Form::batched;
  Activation activation = Activation::none;
  const TensorView* bias = nullptr;
  const TensorView* scale = nullptr;
  const TensorView* token_scale = nullptr;
  const TensorView* offsets = nullptr;

  [[nodiscard]] gemm::Problem problem() const;
  [[nodiscard]] gemm::SelectedKernel select() const;
  void run(const gemm::SelectedKernel& selected) const;
  /// On the kernel that is selected for it, unless there is nothing to write.
  void run() const;
};

/// Runs products with separate outputs, each on the kernel in its place. On a CPU, small ones are
/// dealt to the threads whole, which saves gathering a team for each.
void run_all(std::span<const Product> products, std::span<const gemm::SelectedKernel> kernels);

/// What a product of two matrices of this dtype gives by default.
inline DType result_type(DType input) { return is_float(input) ? input : DType::int32; }

}  // namespace tilewright::ops
