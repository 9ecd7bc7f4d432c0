#pragma once

#include "tilewright/architecture.h"

namespace tilewright::tune {

/// The caches are as the system reports them; the rates are typical of the instruction set.
Architecture this_cpu();

}  // namespace tilewright::tune
