#pragma once

#include <cstdint>

#include "runtime/function_ref.h"

namespace tilewright {

/// The threads that a parallel loop could use now: one after `fork` and inside another.
int available_threads();

/// Gathering a team and waiting for it takes 1 to 3 microseconds, which two threads win back from
/// 8,000 to 18,000 cycles of work up.
inline constexpr double kParallelCycles = 20'000;

/// The threads worth using for `count` items of about `cycles` each.
inline int threads_for(std::int64_t count, double cycles) {
  return count > 1 && static_cast<double>(count) * cycles >= kParallelCycles ? available_threads()
                                                                             : 1;
}

using RangeBody = FunctionRef<void(std::int64_t first, std::int64_t last)>;

/// Calls `body` on ranges that make up [0, count), in the caller's floating-point environment.
///
/// Each thread works through a contiguous share and then helps the others. If calls throw, the
/// exception of the lowest range is rethrown, and higher ranges may be skipped.
void parallel_for(std::int64_t count, int threads, RangeBody body);

}  // namespace tilewright
