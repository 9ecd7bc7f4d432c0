#pragma once

#include <cstdint>

#include "runtime/function_ref.h"

namespace tilewright {

/// The threads that a parallel loop could use now: one after `fork` and inside another.
int available_threads();

/// Gathering a team and waiting for it takes 1 to 3 microseconds, which two threads win back from
/// 8,000 to 18,000 cycles of work up.
inline constexpr double kParallelCycles = 20'000;

/// In a shorter job, helping others costs more in lost cache contents than it can win.
inline constexpr double kBalancedCycles = 300'000;

struct Workers {
  Workers(int threads = 1, bool balanced = true) : threads(threads), balanced(balanced) {}

  int threads;
  /// Whether a thread that has finished its share helps the others.
  bool balanced;
};

/// How to run `count` items of about `cycles` each.
inline Workers workers_for(std::int64_t count, double cycles) {
  const double total = static_cast<double>(count) * cycles;
  if (count <= 1 || total < kParallelCycles) return {};
  const int threads = available_threads();
  return {threads, total >= kBalancedCycles * threads};
}

using RangeBody = FunctionRef<void(std::int64_t first, std::int64_t last)>;

/// Calls `body` on ranges that make up [0, count), in the caller's floating-point environment.
///
/// Each thread works through a contiguous share. If calls throw, the
/// exception of the lowest range is rethrown, and higher ranges may be skipped.
void parallel_for(std::int64_t count, Workers workers, RangeBody body);

}  // namespace tilewright
