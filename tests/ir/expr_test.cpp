#include "support/testing.h"

namespace tilewright::test {
namespace {

TEST(Expr, LiteralsTakeTheDTypeBesideThemUnlessTheyDoNotFit) {
  EXPECT_EQ((variable("h", float16) * 0.5).dtype(), float16);
  EXPECT_EQ((variable("b", int8) + 1).dtype(), int8);
  EXPECT_EQ((variable("b", int8) + 300).dtype(), int32);
  EXPECT_EQ((variable("i") * 0.5).dtype(), float32);
}

TEST(Expr, DivisionFloorsAndNeverTraps) {
  EXPECT_TRUE(floordiv(-7, 2).equals(-4));
  EXPECT_TRUE((Expr(-7) % 2).equals(1));
  EXPECT_TRUE(floordiv(1, 0).equals(0));
  EXPECT_TRUE(floordiv(INT64_MIN, -1).equals(INT64_MIN));
}

TEST(Expr, FmaTakesTheWidestDTypeAndRoundsOnce) {
  const Expr half = variable("h", float16);
  EXPECT_EQ(fma(half, variable("f", float32), half).dtype(), float32);
  EXPECT_EQ(fma(2, half, 0.5).dtype(), float16);
  const Expr near_one = cast(1 + 0x1p-23, float32);
  EXPECT_EQ(to_double(fma(near_one, near_one, -(near_one * near_one))->value, float32), 0x1p-46);
}

TEST(Expr, AnIndexIsComputedIn64Bits) {
  const Expr row = variable("row", int32);
  EXPECT_EQ(to_string(to_index(row * 4096 + 1)), "int64(row) * 4096 + 1");
}

TEST(Expr, MistakesNameTheirCause) {
  EXPECT_TRUE(throws<CompileError>([] { variable("i") / 2; }, {"ambiguous", "floor division"}));
  EXPECT_TRUE(throws<CompileError>([] { to_index(1.5); }, {"1.5", "integer"}));
  EXPECT_TRUE(throws<CompileError>([] { bitcast(variable("h", float16), int32); }, {"widths"}));
}

TEST(Expr, AnExponentialExpressionIsRefusedQuickly) {
  const auto square_often = [] {
    Expr x = variable("x", float32);
    for (int i = 0; i < 100; ++i) x = x * x;
  };
  EXPECT_TRUE(throws<CompileError>(square_often, {"8192"}));
}

}  // namespace
}  // namespace tilewright::test
