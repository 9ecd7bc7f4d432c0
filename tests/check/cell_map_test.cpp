#include "check/cell_map.h"

#include <random>

#include "support/testing.h"

namespace tilewright::test {
namespace {

TEST(CellMap, AgreesWithAPlainArrayAcrossPagesAndStrides) {
  constexpr std::int64_t kCells = 7000;
  std::mt19937 random(1);
  checker::CellMap<int> map;
  std::vector<int> plain(kCells);
  for (int round = 0; round < 200; ++round) {
    if (round % 100 == 99) {
      map.reset(round);
      plain.assign(kCells, round);
    }
    const std::int64_t step = std::array{1, 1, 1, 3, -2}[random() % 5];
    const auto offset = static_cast<std::int64_t>(random() % kCells);
    const std::int64_t room = step > 0 ? (kCells - 1 - offset) / step : offset / -step;
    const interpreter::Run run{5, offset, 1 + static_cast<std::int64_t>(random() % (room + 1)),
                               step};
    std::int64_t next = run.number;
    map.update(run, [&](const interpreter::Run& part, int old) {
      EXPECT_EQ(part.number, next);
      next += part.count;
      return (old + round) % 3;
    });
    ASSERT_EQ(next, run.number + run.count);
    for (std::int64_t i = 0; i < run.count; ++i) {
      plain[offset + i * step] = (plain[offset + i * step] + round) % 3;
    }

    std::vector<int> held;
    map.for_each({0, 0, kCells}, [&](const interpreter::Run& part, int value) {
      held.insert(held.end(), part.count, value);
    });
    ASSERT_EQ(held, plain) << "round " << round;
  }
}

}  // namespace
}  // namespace tilewright::test
