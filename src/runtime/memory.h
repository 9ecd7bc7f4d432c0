#pragma once

#include <cstdint>
#include <memory>

namespace tilewright {

inline constexpr std::int64_t kAlignment = 64;
inline constexpr std::int64_t kHugePage = std::int64_t{2} << 20;
inline constexpr std::int64_t kBeyondAnyMemory = std::int64_t{1} << 56;

enum class Contents : bool { arbitrary, zero };

constexpr std::int64_t round_up(std::int64_t bytes, std::int64_t unit) {
  return (bytes + unit - 1) / unit * unit;
}

/// Memory aligned to kAlignment; from kHugePage up, on huge pages. Large allocations are recycled
/// through a bounded pool, as faulting in fresh pages costs more than most kernels that fill them.
/// Throws std::bad_alloc.
std::shared_ptr<void> allocate(std::int64_t bytes, Contents contents);

}  // namespace tilewright
