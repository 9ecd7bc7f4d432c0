#include "cuda/on_cuda.h"

#include <dlfcn.h>

#include <cstdlib>

#include "cuda/harness/controls.h"
#include "runtime/files.h"

namespace tilewright::test {
namespace {

/// Has the library load the harness in the place of the driver and of NVRTC.
class StandIns : public testing::Environment {
  void SetUp() override {
    if (!on_harness()) return;
    Dl_info harness{};
    dladdr(reinterpret_cast<void*>(&harness_waits), &harness);
    setenv("TILEWRIGHT_CUDA_DRIVER", harness.dli_fname, 1);
    setenv("TILEWRIGHT_NVRTC", harness.dli_fname, 1);
  }
};

const testing::Environment* const kStandIns = testing::AddGlobalTestEnvironment(new StandIns);

}  // namespace

bool sweeps() { return !environment("TILEWRIGHT_SWEEP").empty(); }
bool on_harness() { return environment("TILEWRIGHT_TEST_CUDA") != "device"; }

}  // namespace tilewright::test
