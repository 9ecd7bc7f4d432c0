#pragma once

#include "support/testing.h"

namespace tilewright::test {

/// Whether kernels run on the harness. With TILEWRIGHT_TEST_CUDA=device, they run on a real GPU.
bool on_harness();

/// Whether TILEWRIGHT_SWEEP asks for the cases that take too long for every run.
bool sweeps();

/// For tests that look into the harness, or do what only it survives.
class OnHarness : public testing::Test {
 protected:
  void SetUp() override {
    if (!on_harness()) GTEST_SKIP();
  }
};

}  // namespace tilewright::test
