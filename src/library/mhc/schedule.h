#pragma once

#include <cstdint>

#include "tilewright/kernel.h"

namespace tilewright::mhc {

/// Up to this many tokens, the passes over phi take longest, and launches of their own make fewer.
inline constexpr std::int64_t kFewTokens = 64;

/// The tile sizes for a target. They fix the order of every sum, so none may depend on the threads.
struct Schedule {
  /// The tokens of a block that computes coefficients.
  std::int64_t tokens;
  /// The channels that the projection takes from a stream at a time.
  std::int64_t depth;
  /// The channels of a dot product that are summed in float32 before they join a float64 total.
  std::int64_t dot_channels;
  /// The tile of the backward pass's products, and how many of them are summed in float32.
  std::int64_t strip_tokens;
  std::int64_t strip_channels;
  std::int64_t strip_run;
  /// Where there are fewer strips than this, their tokens are shared out too.
  std::int64_t strip_blocks;
  /// The Sinkhorn iterations whose matrices a replay keeps.
  std::int64_t history;
  /// The `packed_layout` of phi for the projection.
  std::int64_t group;
  std::int64_t panel;
};

/// `rows` is that of phi.
Schedule schedule_for(Target target, int rows);

}  // namespace tilewright::mhc
