#pragma once

#include <functional>
#include <vector>

#include "interpreter/memory.h"
#include "runtime/scheduler.h"

namespace tilewright::interpreter {

/// One instance of one block, as it runs.
struct State {
  const Instance& instance;
  /// By slot.
  std::vector<Bits> variables;
  Memory memory;

  Bits operator()(const ScalarCode& code) { return code(variables.data(), &memory); }
};

using Action = std::function<void(State&)>;

/// What the body of a launch does. The launch must outlive the result.
Action translate(const Launch& launch, Slots& slots);

}  // namespace tilewright::interpreter
