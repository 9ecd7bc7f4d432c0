// Seeded random programs, with the interpreter as the judge of the passes and the CPU back end.

#include <algorithm>

#include "check/drop_snapshots.h"
#include "check/lift_loops.h"
#include "support/agreement.h"
#include "support/testing.h"
#include "targets/cpu/module.h"

namespace tilewright::test {
namespace {

/// The interpreter on the result of the CPU's passes, running in place wherever the CPU would.
class Lowered final : public Executable {
 public:
  explicit Lowered(const Program& program) {
    const Program lowered = cpu::lower(program, cpu::host_isa());
    verify(lowered);
    in_place_ = cpu::emit(lowered, cpu::host_isa()).in_place;
    interpreter_ = kInterpreterBackend.build(lowered);
  }

  void run(const Frame& frame) const override { interpreter_->run(frame); }
  [[nodiscard]] bool runs_in_place(int read, int written) const override {
    return std::count(in_place_.begin(), in_place_.end(), std::pair(read, written)) > 0;
  }

 private:
  std::vector<std::pair<int, int>> in_place_;
  std::unique_ptr<Executable> interpreter_;
};

TEST(RandomPrograms, MeanTheSameAfterTheCpuPasses) {
  const Backend lowered{nullptr, [](const Program& program) -> std::unique_ptr<Executable> {
                          return std::make_unique<Lowered>(program);
                        }};
  expect_agreement(lowered, 500);
}

TEST(RandomPrograms, MeanTheSameAsTheCheckerRewritesThem) {
  const Backend lifted{nullptr, [](const Program& original) {
                         Program program = original;
                         for (Launch& launch : program.launches) {
                           checker::drop_snapshots(launch);
                           checker::lift_parallel_loops(launch);
                         }
                         return kInterpreterBackend.build(program);
                       }};
  expect_agreement(lifted, 150);
}

TEST(RandomPrograms, GiveTheInterpretersResultsOnTheCpu) { expect_agreement(kCpuBackend, 40); }

}  // namespace
}  // namespace tilewright::test
