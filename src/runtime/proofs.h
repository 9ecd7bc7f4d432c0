#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "analysis/coverage.h"

namespace tilewright {

/// The Coverage of a program's tensors, worked out on demand and remembered for recent sizes.
class Proofs {
 public:
  /// Clearing or copying a smaller tensor costs no more than looking up a proof.
  static constexpr std::int64_t kWorthwhileBytes = std::int64_t{16} << 10;

  /// Nothing is proved about a tensor of fewer than `least_bytes`.
  Proofs(const Program& program, std::int64_t least_bytes)
      : program_(program), least_bytes_(least_bytes), tensors_(program.tensors().size()) {}

  /// `tensor` indexes Program::tensors(). The effort spent is in proportion to its `bytes`.
  Coverage of(int tensor, std::int64_t bytes, std::span<const Bits> scalars) {
    return bytes < least_bytes_ ? Coverage{} : look_up(tensor, bytes, scalars);
  }

 private:
  struct Known {
    std::shared_ptr<const DryRun> dry_run;
    /// By the values of the scalars that the dry run uses.
    std::map<std::vector<Bits>, Coverage> results;
  };

  Coverage look_up(int tensor, std::int64_t bytes, std::span<const Bits> scalars);

  const Program& program_;
  std::int64_t least_bytes_;
  std::vector<Known> tensors_;
};

}  // namespace tilewright
