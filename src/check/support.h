#pragma once

#include "check/findings.h"
#include "check/placement.h"

namespace tilewright::checker {

/// Reports the dtypes, copy routes and places that the chip lacks. What a compiler can make up for
/// at a cost is a warning.
void check_support(const Launch& launch, const Placement& placement, const Architecture& chip,
                   Findings& findings);

}  // namespace tilewright::checker
