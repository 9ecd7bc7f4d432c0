#include <gtest/gtest.h>

#include <cstdlib>

int main(int argc, char** argv) {
  setenv("TILEWRIGHT_CACHE_DIR", TEST_CACHE_DIR, 1);
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
