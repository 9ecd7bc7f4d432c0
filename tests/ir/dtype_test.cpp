#include <cmath>

#include "support/testing.h"

namespace tilewright::test {
namespace {

TEST(DType, NarrowFloatsHaveTheirPublishedExtremes) {
  EXPECT_EQ(to_double(0x7bff, float16), 65504);
  EXPECT_EQ(to_double(0x0001, float16), 0x1p-24);
  EXPECT_EQ(to_double(0x7f7f, bfloat16), 0x1.fep127);
  EXPECT_EQ(to_double(0x7e, float8_e4m3), 448);
  EXPECT_EQ(to_double(0x7b, float8_e5m2), 57344);
  EXPECT_EQ(from_double(65519.99, float16), 0x7bff);
  EXPECT_EQ(from_double(65520, float16), 0x7c00);
  EXPECT_TRUE(std::isnan(to_double(from_double(465, float8_e4m3), float8_e4m3)));
}

TEST(DType, NarrowFloatsRoundEveryTieToEven) {
  for (const DType dtype : {float8_e4m3, float8_e5m2, float16, bfloat16}) {
    for (Bits bits = 0; std::isfinite(to_double(bits + 1, dtype)); ++bits) {
      const double tie = (to_double(bits, dtype) + to_double(bits + 1, dtype)) / 2;
      ASSERT_EQ(from_double(to_double(bits, dtype), dtype), bits) << name(dtype);
      ASSERT_EQ(from_double(tie, dtype), bits + (bits & 1)) << name(dtype);
    }
  }
}

TEST(DType, FloatsSaturateIntoIntegersButIntegersWrap) {
  EXPECT_EQ(from_double(1e30, int64), INT64_MAX);
  EXPECT_EQ(from_double(-200.5, int8), -128);
  EXPECT_EQ(from_double(NAN, int32), 0);
  EXPECT_EQ(convert(200, int32, int8), -56);
  EXPECT_EQ(convert(-1, int8, uint16), 65535);
}

TEST(DType, PromotionHoldsBothOperands) {
  EXPECT_EQ(promote(int8, uint8), int16);
  EXPECT_EQ(promote(int32, uint32), int64);
  EXPECT_EQ(promote(float16, bfloat16), float32);
  EXPECT_EQ(promote(int64, float16), float16);
}

}  // namespace
}  // namespace tilewright::test
