#include "runtime/views.h"

#include <random>
#include <set>

#include "support/testing.h"

namespace tilewright::test {
namespace {

std::multiset<char*> bytes_of(const TensorView& view) {
  std::multiset<char*> all;
  for (char* element : addresses(view)) {
    for (int i = 0; i < size_of(view.dtype); ++i) all.insert(element + i);
  }
  return all;
}

TEST(Views, OverlapAgreesWithListingEveryByte) {
  std::mt19937 random(1);
  const auto below = [&](int bound) { return static_cast<int>(random() % bound); };
  std::vector<char> memory(4096);
  const auto random_view = [&] {
    TensorView view{
        .data = &memory[2000 + below(24)], .dtype = below(2) == 0 ? int8 : int32, .rank = below(4)};
    for (int dim = 0; dim < view.rank; ++dim) {
      view.shape[dim] = below(20) == 0 ? 0 : 1 + below(4);
      view.strides[dim] = below(25) - 12;
    }
    return view;
  };
  for (int trial = 0; trial < 5000; ++trial) {
    const TensorView a = random_view();
    const TensorView b = random_view();
    const std::multiset<char*> own = bytes_of(a);
    bool shared = false;
    bool repeated = false;
    for (char* byte : bytes_of(b)) shared |= own.contains(byte);
    for (char* byte : own) repeated |= own.count(byte) > 1;
    ASSERT_EQ(overlaps(a, b), shared) << trial;
    ASSERT_EQ(overlaps_itself(a), repeated) << trial;
  }
}

TEST(Views, HugeInterleavedViewsAreKnownToBeDisjoint) {
  const Tensor base = counting({8});
  const std::int64_t n = 1'000'000'000;
  EXPECT_FALSE(overlaps(window(base, 0, {n}, {4}), window(base, 1, {n}, {6})));
  EXPECT_FALSE(overlaps(window(base, 0, {n, 4}, {8, 1}), window(base, 4, {n, 4}, {8, 1})));
  EXPECT_TRUE(overlaps(window(base, 0, {n}, {4}), window(base, 2, {n}, {6})));
}

}  // namespace
}  // namespace tilewright::test
