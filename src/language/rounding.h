#pragma once

#include "tilewright/builder.h"

namespace tilewright {

/// The conversion of tile operations: unlike `cast`, it rounds into integers and saturates.
Expr round_to(const Expr& value, DType dtype, Rounding rounding = Rounding::rint);

/// A float rounded to a whole number of its own dtype.
Expr round_whole(const Expr& value, Rounding rounding);

/// The signed integer dtype as wide as `dtype`.
DType same_width_integer(DType dtype);

}  // namespace tilewright
