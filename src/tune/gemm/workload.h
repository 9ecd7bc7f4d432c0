#pragma once

#include <functional>
#include <vector>

#include "library/gemm/ops/product.h"
#include "tilewright/tune.h"

namespace tilewright::tune {

/// Seeded operands for a problem, and the result that every kernel must give on them.
///
/// Floats are multiples of 1/32, so their sums are exact in float32, in any order. The reference
/// sums integers, shares no code with the kernels, and leaves no room for a missing term.
class GemmWorkload {
 public:
  /// Calls `tick` several times a second, and lets what it throws pass.
  GemmWorkload(const gemm::Problem& problem, const std::function<void()>& tick,
               int device = gemm::kCpu);
  GemmWorkload(const GemmWorkload&) = delete;
  GemmWorkload& operator=(const GemmWorkload&) = delete;

  /// The most that it allocates, without the copies of a B that is smaller than the cache.
  static double memory_bytes(const gemm::Problem& problem);

  /// What a call must bring from memory or put there. Nothing, if it all stays in the cache.
  [[nodiscard]] double traffic_bytes() const;

  /// Throws TuningError for a wrong result. The trial is valid while the workload lives.
  Trial verify(const gemm::SelectedKernel& kernel);

 private:
  void move_to_device();
  void compute_expected(const std::function<void()>& tick);
  [[nodiscard]] double finished(std::int32_t sum, std::int64_t row, std::int64_t column) const;
  [[nodiscard]] std::vector<ops::Product> products(const ops::MatrixView& b) const;

  /// An operand and the memory under it.
  struct Matrices {
    Tensor memory;
    ops::MatrixView view;
  };
  static Matrices make(const gemm::Matrix& matrix, std::int64_t count, std::int64_t rows,
                       std::int64_t columns, bool left);

  gemm::Problem problem_;
  int device_;
  /// Of the matrices of A and of the result.
  std::int64_t layers_;
  Matrices a_;
  /// Copies that take turns, where B would come from memory in a real program.
  std::vector<Matrices> b_;
  std::size_t turn_ = 0;
  Tensor bias_, scale_, token_scale_, offsets_, out_, expected_;
  /// The cumulative row ends of `grouped_rows`.
  std::vector<std::int64_t> ends_;
};

}  // namespace tilewright::tune
