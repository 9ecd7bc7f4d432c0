#pragma once

#include <vector>

#include "tilewright/gemm.h"

namespace tilewright::gemm {

/// Operands for a problem whose result nobody wants, as when it is checked or estimated. Their
/// memory is never touched, except that of the offsets, which cut the rows into equal groups.
class StandIns {
 public:
  explicit StandIns(const Problem& problem);

  [[nodiscard]] std::vector<Argument> arguments(const Schedule& schedule) const {
    return gemm::arguments({problem_.operation, schedule}, problem_.size, problem_.count,
                           operands_);
  }

 private:
  TensorView add(const std::vector<std::int64_t>& shape, DType dtype);
  TensorView add(const Matrix& matrix, std::int64_t count, std::int64_t rows, std::int64_t columns);

  Problem problem_;
  std::vector<Tensor> memory_;
  Operands operands_;
};

}  // namespace tilewright::gemm
