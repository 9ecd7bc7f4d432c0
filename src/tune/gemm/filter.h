#pragma once

#include <string>
#include <vector>

#include "tilewright/gemm_tools.h"

namespace tilewright::tune {

/// A KernelFilter, read and checked.
class Matcher {
 public:
  /// Throws ValueError for a malformed filter.
  explicit Matcher(const KernelFilter& filter);

  /// At least one, which may be empty.
  [[nodiscard]] const std::vector<std::string>& substrings() const { return substrings_; }
  [[nodiscard]] bool matches(const gemm::Operation& operation) const;
  [[nodiscard]] bool matches(const gemm::Operation& operation, std::string_view name) const;

 private:
  /// An empty part matches anything.
  struct Operand {
    std::string dtype;
    std::string layout;

    Operand(std::string_view flag, std::string_view text);
    [[nodiscard]] bool matches(const gemm::Matrix& matrix) const;
  };

  std::vector<std::string> substrings_;
  Operand a_, b_, c_;
};

}  // namespace tilewright::tune
