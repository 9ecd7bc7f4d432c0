#include "cpu/stream.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <vector>

#include "cpu/transpose.h"

namespace tw {
namespace {

TEST(Stream, WritesWhatPlainStoresWouldAndNothingElse) {
  constexpr i64 kCapacity = 600;
  std::mt19937 random(1);
  for (int trial = 0; trial < 300; ++trial) {
    std::vector<u16> memory(4000, 7);
    std::vector<u16> expected = memory;
    alignas(64) char buffer[2 * kCapacity + 6 * 64];
    {
      Stream<u16, kCapacity> stream(buffer, true);
      i64 start = 0;
      for (int run = 0; run < 12; ++run) {
        // Runs follow, overlap or skip each other; some are empty, tiny or too long to buffer.
        const i64 count = random() % 3 == 0 ? random() % 8 : random() % 330;
        if (random() % 2 == 0) start = random() % 3000;
        start = std::min<i64>(start, 3600);
        u16* cells = stream.open(&memory[start], count);
        for (i64 i = 0; i < count; ++i) {
          cells[i] = expected[start + i] = random();
          if (random() % 50 == 0) stream.step();
        }
        stream.close();
        start += count;
      }
    }
    ASSERT_EQ(memory, expected) << "trial " << trial;
  }
}

template <class T>
void expect_transposes(i64 m, i64 n) {
  std::vector<T> src(n * (m + 3));
  for (std::size_t i = 0; i < src.size(); ++i) src[i] = T(i * 7 + 1);
  std::vector<T> dst(m * (n + 2));
  std::vector<T> expected = dst;
  for (i64 i = 0; i < m * n; ++i) expected[i / n * (n + 2) + i % n] = src[i % n * (m + 3) + i / n];
  transpose(m, n, src.data(), m + 3, dst.data(), n + 2);
  EXPECT_EQ(dst, expected) << m << " x " << n;
}

TEST(Transpose, MovesEveryWidthAtEverySize) {
  for (const i64 m : {1, 16, 37, 150}) {
    for (const i64 n : {3, 32, 49, 131}) {
      expect_transposes<i8>(m, n);
      expect_transposes<u16>(m, n);
      expect_transposes<f32>(m, n);
      expect_transposes<f64>(m, n);
    }
  }
}

}  // namespace
}  // namespace tw
