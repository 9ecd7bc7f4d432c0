#include "analysis/facts.h"

#include <random>

#include "ir/traverse.h"
#include "support/testing.h"

namespace tilewright::test {
namespace {

TEST(Facts, ProveATailStaysInsideItsTensor) {
  const Expr n = variable("n");
  const Expr block = variable("block");
  const Expr i = variable("i");
  const Facts grid = Facts().with_range(block, 0, ceildiv(n, 64));
  EXPECT_TRUE(grid.proves(block * 64 < n));
  EXPECT_FALSE(grid.proves(block * 64 + 63 < n));
  EXPECT_TRUE(grid.with_range(i, 0, min(64, n - block * 64)).proves(block * 64 + i < n && i < 64));
}

TEST(Facts, SimplifyAFlatIndexThroughAReshape) {
  const Expr flat = variable("flat");
  const Expr row = floordiv(flat, 6);
  EXPECT_TRUE(same(Facts().simplify(floordiv(row, 5) * 30 + row % 5 * 6 + flat % 6), flat));
}

TEST(Facts, LeaveArithmeticThatMayOverflowAlone) {
  const Expr i = variable("i");
  const Facts facts = Facts().with_range(i, 0, 1000);
  const Expr hash = i * 6364136223846793000;
  EXPECT_FALSE(facts.proves(hash >= 0));
  EXPECT_TRUE(facts.simplify(hash % 1000).is(Op::floormod));
}

class RandomIndices {
 public:
  explicit RandomIndices(unsigned seed) : random_(seed) {}

  Expr index(int depth) {
    if (depth == 0) return pick(3) == 0 ? to_index(pick(13) - 4) : vars[pick(3)];
    const Expr a = index(depth - 1);
    const Expr b = pick(2) == 0 ? index(depth - 1) : to_index(pick(9) - 2);
    constexpr std::array kOps{Op::add, Op::add, Op::sub,      Op::mul,      Op::min,
                              Op::max, Op::shr, Op::floordiv, Op::floormod, Op::bit_and};
    return pick(12) == 0 ? select(a < b, b, index(0)) : call(kOps[pick(kOps.size())], {a, b});
  }

  Expr condition(int depth) {
    constexpr std::array kOps{Op::lt, Op::le, Op::le, Op::eq, Op::ne};
    const Expr comparison = call(kOps[pick(kOps.size())], {index(depth), index(pick(depth + 1))});
    return pick(4) == 0 ? !comparison : comparison;
  }

  const Exprs vars{variable("n"), variable("i"), variable("j")};

 private:
  int pick(std::size_t count) { return static_cast<int>(random_() % count); }

  std::mt19937 random_;
};

TEST(Facts, AgreeWithEnumerationOnRandomExpressions) {
  int proofs = 0;
  for (unsigned seed = 0; seed < 3000; ++seed) {
    RandomIndices random(seed);
    const Expr& n = random.vars[0];
    const Expr& i = random.vars[1];
    const Expr& j = random.vars[2];
    const Expr given = 0 <= i && i < ceildiv(n, 2) && -2 <= j && j < 5 && random.condition(1);
    const Facts facts = Facts().assuming(given);
    const Expr value = random.index(3);
    const Expr claim = random.condition(2);
    const Expr simple = facts.simplify(value);
    const Interval range = facts.range(value);
    const bool proved = facts.proves(claim);
    proofs += proved ? 1 : 0;

    for (int point = 0; point < 9 * 4 * 7; ++point) {
      const auto at = [&](const Expr& expr) {
        return evaluate(expr, [&](const Expr& var) -> Bits {
          return same(var, n) ? point % 9 : same(var, i) ? point / 9 % 4 : point / 36 - 2;
        });
      };
      if (at(given) == 0) continue;
      ASSERT_EQ(at(simple), at(value)) << seed << ": " << to_string({given, value, simple});
      ASSERT_TRUE(range.low <= at(value) && at(value) <= range.high)
          << seed << ": " << to_string({given, value});
      ASSERT_TRUE(!proved || at(claim) == 1) << seed << ": " << to_string({given, claim});
    }
  }
  EXPECT_GT(proofs, 300);
}

}  // namespace
}  // namespace tilewright::test
