#pragma once

#include <functional>

#include "interpreter/observer.h"

namespace tilewright::interpreter {

using Action = std::function<void(State&)>;

/// What the body of a launch does. The launch must outlive the result.
Action translate(const Launch& launch, Slots& slots);

}  // namespace tilewright::interpreter
