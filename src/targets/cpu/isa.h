#pragma once

#include <string>
#include <vector>

namespace tilewright::cpu {

enum class Family : unsigned char { portable, sse2, avx2, avx512, neon };

/// The instructions that generated code may use.
struct Isa {
  Family family = Family::portable;
  bool bf16_dot = false;
  bool int8_dot = false;

  /// tw::kLanes
  [[nodiscard]] int lanes() const;
  /// Such as "avx512+bf16+int8".
  [[nodiscard]] std::string name() const;
  [[nodiscard]] std::vector<std::string> compiler_flags() const;
};

/// The best that this CPU has, capped by TILEWRIGHT_CPU_ISA, which is read at each call.
/// Throws ValueError for an unknown cap.
Isa host_isa();

}  // namespace tilewright::cpu
