#pragma once

#include <span>
#include <string_view>

#include "tilewright/gemm.h"

namespace tilewright::gemm {

/// Both ends are included.
struct Range {
  std::int64_t low;
  std::int64_t high;
};

/// The tiles that a kind offers on an Ascend chip, before capacities prune them.
struct AscendSpace {
  Range m, n, outer_k, inner_k;
  std::int64_t step;
  Swizzle swizzle;
  /// The buffers for A in L0A. L1 and L0B have two, and L0C has one.
  int a_buffers;
};

enum class Extra : std::uint8_t { none, scales, gelu };

/// A kind of kernel: either a strategy for the plain product, or an operation with any strategy.
struct Kind {
  std::string_view name;
  Form form;
  Extra extra;
  Strategy strategy;
  AscendSpace ascend;

  [[nodiscard]] bool is_plain() const { return form == Form::batched && extra == Extra::none; }
};

std::span<const Kind> kinds();
const Kind& kind_of(const Operation& operation, Strategy strategy);

/// A name is these two together.
std::string name_head(const Kind& kind, const Operation& operation);
std::string name_tail(const Kind& kind, const Entry& entry);
/// The schedule that gives an operation this name, whether or not any target offers it.
std::optional<Schedule> parse_schedule(const Operation& operation, std::string_view text);

/// All that a target offers of one strategy; none if that does not apply to the operation.
std::vector<Schedule> schedules_of(Strategy strategy, const Operation& operation,
                                   const Architecture& target);
/// Whether a schedule from elsewhere is safe to run. A CPU takes any within wide limits, so that
/// stored winners outlive changes to what is on offer. Other targets take only what they offer.
bool admits(const Architecture& target, const Entry& entry);
/// The strategies that differ on a target.
std::vector<Strategy> strategies(const Operation& operation, const Architecture& target);

}  // namespace tilewright::gemm
