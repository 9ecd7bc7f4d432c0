#pragma once

#include <list>
#include <optional>
#include <span>
#include <vector>

#include "runtime/proofs.h"
#include "runtime/signature.h"
#include "runtime/variants.h"

namespace tilewright {

/// Takes calls of one program to one back end: checks the arguments, allocates the outputs, and
/// sees to it that the back end gets a Frame with no misaligned or aliased tensor.
class Dispatcher {
 public:
  /// Calls on CUDA tensors go to `for_cuda`, and are refused if there is none.
  Dispatcher(Program program, const std::vector<int>& out_idx, const Backend& backend,
             std::int64_t prove_from_bytes = Proofs::kWorthwhileBytes,
             const Backend* for_cuda = nullptr);

  /// As Kernel::run.
  std::vector<Tensor> run(std::span<const Argument> arguments);
  void prepare() { variants_.get(signature_.dense()).prepare(); }

  [[nodiscard]] const Program& program() const { return program_; }
  [[nodiscard]] const Signature& signature() const { return signature_; }

 private:
  /// A copy that stands in for an argument.
  struct Stage {
    int tensor;
    const TensorView* original;
    Tensor memory;
    TensorView view;
  };

  [[nodiscard]] const Executable& executable(const Call& call);
  void execute(const Call& call);
  [[nodiscard]] bool may_need_copies(const Call& call) const;
  /// Throws ValueError if a cell could be written by way of two elements.
  void refuse_overlapping_writes(const Call& call) const;
  void run_with_copies(Call& call);
  void stage(int tensor, Call& call, std::list<Stage>& stages) const;
  [[nodiscard]] Coverage coverage(int tensor, const Call& call);

  Program program_;
  Signature signature_;
  Proofs proofs_;
  Variants variants_;
  std::optional<Variants> cuda_variants_;
  /// The arguments that are tensors, and those of them that the program writes.
  std::vector<int> given_;
  std::vector<int> written_;
};

}  // namespace tilewright
