#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tilewright::cpu {

enum class Family : unsigned char { portable, sse2, avx2, avx512, neon };

/// The instructions that generated code may use, and the cache that it plans for.
struct Isa {
  Family family = Family::portable;
  bool bf16_dot = false;
  bool int8_dot = false;
  std::int64_t last_level_cache_bytes = std::int64_t{32} << 20;

  /// tw::kLanes
  [[nodiscard]] int lanes() const;
  /// Such as "avx512+bf16+int8".
  [[nodiscard]] std::string name() const;
  [[nodiscard]] std::vector<std::string> compiler_flags() const;
};

/// The size of the first processor's cache at a level, or `otherwise` if the system does not say.
std::int64_t data_cache_bytes(int level, std::int64_t otherwise);

/// The best that this CPU has, capped by TILEWRIGHT_CPU_ISA, which is read at each call.
/// Throws ValueError for an unknown cap.
Isa host_isa();

}  // namespace tilewright::cpu
