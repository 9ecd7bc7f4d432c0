#pragma once

#include "tilewright/program.h"

namespace tilewright::checker {

/// Turns each nest of parallel loops whose stores are elementwise into tile operations, as an
/// Ascend compiler does. The meaning stays the same. Other loops stay, and are scalar code.
void lift_parallel_loops(Launch& launch);

}  // namespace tilewright::checker
