#pragma once

#include "support/testing.h"

namespace tilewright::test {

/// Whether kernels run on the harness. With TILEWRIGHT_TEST_CUDA=device, they run on a real GPU.
bool on_harness();

/// For tests that look into the harness, or do what only it survives.
class OnHarness : public testing::Test {
 protected:
  void SetUp() override {
    if (!on_harness()) GTEST_SKIP();
  }
};

}  // namespace tilewright::test
