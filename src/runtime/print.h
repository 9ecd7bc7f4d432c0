#pragma once

#include <cstdint>
#include <span>

#include "tilewright/program.h"

namespace tilewright {

/// Carries out a Print statement, given its region's values in row-major order: writes them to
/// standard output under the message, the buffer's name, the shape and the dtype.
void print_values(const Print& print, std::span<const std::int64_t> extents,
                  std::span<const Bits> values);

}  // namespace tilewright
