#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tilewright/tilewright.h"

namespace tilewright::test {

using Shape = std::vector<std::int64_t>;
using Numbers = std::vector<double>;
using enum DType;

/// A suite derived from this runs each test on the interpreter and on the CPU.
class OnEachTarget : public testing::TestWithParam<Target> {
 protected:
  static Kernel compile(Builder& builder, std::vector<int> out_idx = {});
};

std::string target_name(const testing::TestParamInfo<Target>& info);

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a class name.
#define TEST_ON_EACH_TARGET(Suite)                                                            \
  class Suite : public ::tilewright::test::OnEachTarget {};                                   \
  INSTANTIATE_TEST_SUITE_P(Targets, Suite, testing::Values(Target::interpreter, Target::cpu), \
                           ::tilewright::test::target_name)
// NOLINTEND(bugprone-macro-parentheses)

/// Both take the elements in row-major order.
Tensor tensor_of(const Shape& shape, DType dtype, const Numbers& values);
Numbers numbers(const TensorView& view);
/// 0, 1, 2, ...
Tensor counting(const Shape& shape, DType dtype = float32);
/// Whole numbers from -4 to 4, whose sums and products are exact.
Tensor random_whole(const Shape& shape, DType dtype, unsigned seed);
/// A window on a tensor's memory. The offset and the strides count elements.
TensorView window(const Tensor& base, std::int64_t offset, const Shape& shape,
                  const Shape& strides);
/// The address of each element, in row-major order.
std::vector<char*> addresses(const TensorView& view);

testing::AssertionResult holds_all(const std::string& text, const std::vector<std::string>& parts);
/// Whether `action` throws an `Error` whose text holds all of `parts`.
template <class Error>
testing::AssertionResult throws(const std::function<void()>& action,
                                const std::vector<std::string>& parts) {
  try {
    action();
  } catch (const Error& error) {
    return holds_all(error.what(), parts);
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

/// Sets an environment variable, or unsets it, for as long as it lives.
class ScopedVariable {
 public:
  ScopedVariable(std::string name, const std::optional<std::string>& value);
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable();

 private:
  std::string name_;
  std::optional<std::string> old_;
};

/// A forked process that runs a check. It is killed if it hangs.
class Child {
 public:
  explicit Child(const std::function<bool()>& check);

  /// Waits for it.
  [[nodiscard]] bool succeeded() const;

 private:
  int id_;
};

/// Adds the parameters x and y, vectors of any one length, and a launch for y = x + amount.
void build_increment(Builder& builder, double amount = 1);

}  // namespace tilewright::test
