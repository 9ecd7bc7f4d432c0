#pragma once

#include "tilewright/kernel.h"

namespace tilewright {

/// Between views of one shape and dtype, with any strides, on whichever device they are.
void copy_tensor(const TensorView& from, const TensorView& to, Target target = Target::automatic);

}  // namespace tilewright
