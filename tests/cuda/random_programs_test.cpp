// Seeded random programs, with the interpreter as the judge of the GPU's passes and back end.

#include "support/agreement.h"
#include "support/testing.h"
#include "targets/cuda/module.h"

namespace tilewright::test {
namespace {

TEST(RandomPrograms, MeanTheSameAfterTheGpuPasses) {
  const Backend lowered{nullptr, [](const Program& program) {
                          const Program result = cuda::lower(program, {});
                          verify(result);
                          cuda::emit(result, {}, {});
                          return kInterpreterBackend.build(result);
                        }};
  expect_agreement(lowered, 200);
}

TEST(RandomPrograms, GiveTheInterpretersResultsOnCuda) { expect_agreement(kCudaBackend, 25); }

}  // namespace
}  // namespace tilewright::test
