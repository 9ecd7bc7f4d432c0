#pragma once

#include <span>

#include "tilewright/kernel.h"

// Arguments that TileLang lets through, because it passes on nothing but their addresses.

namespace tilewright::python {

/// The view that stands for None.
inline constexpr TensorView kAbsent{.rank = -1};

/// Gives its declared shape to each absent tensor, and with a warning to each contiguous one of
/// another rank and the same size. Throws TypeError if the program uses an absent tensor.
void conform_arguments(const Kernel& kernel, std::span<Argument> arguments, bool allow_reshape);

}  // namespace tilewright::python
