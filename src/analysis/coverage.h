#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "ir/scalar_code.h"
#include "tilewright/program.h"

namespace tilewright {

/// What one call is sure to do to a tensor. False means "not known".
struct Coverage {
  /// Every cell is written before any is read, so its old contents do not matter.
  bool complete = false;
  /// No cell is written twice, and none is read.
  bool written_once = false;
};

/// Finds a tensor's Coverage by running the program's scalar control flow over its grids, and
/// collecting the boxes that it writes. Whatever depends on data counts as not written.
class DryRun {
 public:
  DryRun(const Program& program, const Buffer& tensor);

  /// The indices into Program::scalars() of those that the result depends on.
  [[nodiscard]] const std::vector<int>& scalars_used() const { return scalars_used_; }

  /// Gives up after about `budget` statements.
  [[nodiscard]] Coverage operator()(std::span<const Bits> scalars, std::int64_t budget) const;

  struct State;
  using Step = std::function<void(State&)>;

 private:
  Slots slots_;
  std::vector<int> scalar_slots_;
  std::vector<int> scalars_used_;
  std::vector<ScalarCode> shape_;
  /// The launches before the first that reads the tensor.
  std::vector<Step> launches_;
  bool read_ = false;
};

}  // namespace tilewright
