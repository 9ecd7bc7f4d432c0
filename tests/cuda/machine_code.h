#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/files.h"
#include "support/testing.h"

namespace tilewright::test {

/// Compiles a source with the real NVRTC for sm_80 and sm_90. Expects each of `instructions` in its
/// machine code, and no register spilled. Except in a sweep, a long source skips sm_80.
void expect_machine_code(const std::string& source, const std::vector<std::string>& instructions);

/// Does that to every kernel that the harness builds while it lives. They are built anew for it,
/// unless a library operator holds them from an earlier test.
class MachineCodeWatch {
 public:
  explicit MachineCodeWatch(std::vector<std::string> instructions);
  MachineCodeWatch(const MachineCodeWatch&) = delete;
  MachineCodeWatch& operator=(const MachineCodeWatch&) = delete;
  ~MachineCodeWatch();

 private:
  std::vector<std::string> instructions_;
  TemporaryFolder cache_;
  std::optional<ScopedVariable> cache_variable_;
};

}  // namespace tilewright::test
