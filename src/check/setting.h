#pragma once

#include <deque>
#include <span>
#include <vector>

#include "check/memory_plan.h"
#include "check/placement.h"
#include "check/value_slice.h"
#include "runtime/signature.h"

namespace tilewright::checker {

/// One call of a kernel on one chip: what every observer starts from.
class Setting {
 public:
  /// What is known of a launch before it runs.
  struct Stage {
    Stage(const Launch& launch, const Setting& setting);

    const Launch& launch;
    Placement placement;
    MemoryPlan plan;
    /// How many of its blocks can run at once.
    int cores;
  };

  /// The arguments and the chip must outlive it. Throws TypeError or ValueError.
  Setting(const Kernel& kernel, std::span<const Argument> arguments, const Architecture& chip);
  Setting(const Setting&) = delete;
  Setting& operator=(const Setting&) = delete;

  /// Runs the program, on copies of what it writes. Throws KernelError for a fault.
  void run(std::span<Observer* const> observers);

  [[nodiscard]] const Stage& stage(const Scene& scene) const {
    return stages[&scene.launch - program.launches.data()];
  }
  [[nodiscard]] bool fits() const;
  /// Whether a tensor is one that the call returns.
  [[nodiscard]] bool is_returned(int tensor) const;

  const Architecture& chip;
  /// The kernel's, with its parallel loops as tile operations.
  const Program program;
  ValueSlice values;
  std::deque<Stage> stages;

 private:
  [[nodiscard]] std::optional<std::int64_t> size(const Expr& extent) const;

  std::span<const Argument> arguments_;
  Signature signature_;
  ExprMap<Bits> scalars_;
};

}  // namespace tilewright::checker
