#pragma once

#include <initializer_list>
#include <string>

#include "tilewright/ops.h"

namespace tilewright::ops {

/// Refuses the arguments of one function, in its name and theirs.
class Checks {
 public:
  explicit constexpr Checks(const char* function) : function_(function) {}

  /// The start of a message.
  [[nodiscard]] std::string about(std::string_view name) const;

  /// Each of these also checks the device.
  void dtype(std::string_view name, const TensorView& view, std::span<const DType> allowed) const;
  /// Two operands of one dtype that the kernels multiply, in orders that they take.
  void factors(const MatrixView& a, const MatrixView& b, std::string_view a_name = "a",
               std::string_view b_name = "b") const;

  void rank(std::string_view name, const TensorView& view, int least, int most,
            const char* wanted) const;
  /// `each` says what the elements correspond to.
  void length(std::string_view name, const TensorView& view, std::int64_t length,
              const char* each) const;
  /// The last extent of a is the last but one of b, or its only one.
  void inner_sizes(const TensorView& a, const TensorView& b, std::string_view a_name = "a",
                   std::string_view b_name = "b") const;
  void out_dtype(DType dtype, std::span<const DType> allowed) const;

 private:
  const char* function_;
};

inline constexpr DType kFloats[] = {DType::float32, DType::float16, DType::bfloat16};
inline constexpr DType kInputs[] = {DType::float32, DType::float16, DType::bfloat16, DType::int8};

}  // namespace tilewright::ops
