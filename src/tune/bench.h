#pragma once

#include <map>
#include <string>
#include <vector>

#include "tilewright/autotune.h"

namespace tilewright::tune {

/// Copies of what a call produced, by the index of the kernel's parameter.
using Results = std::map<int, Tensor>;

/// Runs kernels with the same parameters on one workload, each from the same contents.
class Bench {
 public:
  explicit Bench(Workload workload);
  Bench(const Bench&) = delete;
  Bench& operator=(const Bench&) = delete;
  ~Bench() { restore(); }

  [[nodiscard]] const Workload& workload() const { return workload_; }

  /// The outputs, and the arguments that the kernel writes.
  [[nodiscard]] Results run(const Kernel& kernel);
  /// Throws TuningError if the reference's results do not pair up with the kernel's.
  [[nodiscard]] Results run_reference(const Kernel& kernel);

  /// These are valid while the bench lives.
  [[nodiscard]] Trial trial(const Kernel& kernel);
  [[nodiscard]] Trial reference_trial();

  /// Those of `places` in one of its results that the kernel never writes. It runs again to tell.
  [[nodiscard]] std::vector<std::int64_t> unwritten(const Kernel& kernel, Results results,
                                                    int parameter,
                                                    std::vector<std::int64_t> places);

 private:
  [[nodiscard]] Tensor copy_argument(int argument) const;
  void restore();
  /// Saves arguments that are about to be written, and restores those that have been.
  void protect(const std::vector<int>& arguments);
  void protect_all();

  Workload workload_;
  /// By the index of the argument.
  std::map<int, Tensor> originals_;
  std::vector<int> dirty_;
};

}  // namespace tilewright::tune
