#include "cpu/math.h"

#include "harness.h"

namespace tw::test {
namespace {

using Reference = Real (*)(Real, Real);

/// NaNs and signs must be right. An infinity counts as the first value beyond the finite ones.
Real error_in_ulps(const Format& type, u64 code, Real exact) {
  const Real actual = type.value(code);
  if (std::isnan(exact) || std::isnan(actual))
    return std::isnan(exact) == std::isnan(actual) ? 0 : INFINITY;
  if (std::signbit(exact) != std::signbit(actual)) return INFINITY;
  if (exact == 0 || std::isinf(exact)) return actual == exact ? 0 : INFINITY;
  const Real beyond = std::ldexp(1.L, 2 - type.least_exponent());
  const Real a = std::min(std::fabs(actual), beyond), b = std::min(std::fabs(exact), beyond);
  return std::ldexp(std::fabs(a - b), -type.last_place(std::min(b, beyond / 2)));
}

void expect_within(Real bound, const Operation& op, const Operands& x, Reference reference) {
  const Results results = run(op, x);
  for (size_t i = 0; i < x[0].size(); ++i) {
    const Real a = op.in.value(x[0][i]), b = x[1].empty() ? 0 : op.in.value(x[1][i]);
    const Real exact = reference(a, b);
    ASSERT_LE(error_in_ulps(op.out, results.vector[i], exact), bound)
        << op.in.name << " vector of " << a << ", " << b;
    if (op.in.bits == 32) {
      ASSERT_TRUE(op.out.same(results.scalar[i], results.vector[i])) << a << ", " << b;
    } else {
      ASSERT_LE(error_in_ulps(op.out, results.scalar[i], exact), bound)
          << "f64 of " << a << ", " << b;
    }
  }
}

/// A stride through all bit patterns, a finer one where the functions change, and the hard cases.
Operands sweep(const Format& type) {
  const int count = type.bits == 32 ? 30011 : 2003;
  Codes codes = joined(special_codes(type), random_codes(type, count, 1));
  for (int i = 0; i < count; ++i) {
    const Real x = 2.L * i / count - 1;
    codes.insert(codes.end(), {type.ones() / count * i, type.code(x * 5), type.code(x * 160)});
  }
  for (int i = 1; i < 200000; i += 1 + i / 200) codes.push_back(type.code(i * std::acos(0.L)));
  return {codes};
}

#define EXPECT_BOUNDS(function, f32_bound, f64_bound, exact)                                 \
  const Reference reference = [](Real x, Real) { return exact; };                            \
  expect_within(f32_bound, TW_UNARY(f32, tw::function(a)), sweep(format(f32{})), reference); \
  expect_within(f64_bound, TW_UNARY(f64, tw::function(a)), sweep(format(f64{})), reference)

TEST(Math, ExpMeetsItsBound) { EXPECT_BOUNDS(exp, 2, 4, std::exp(x)); }
TEST(Math, Exp2MeetsItsBound) { EXPECT_BOUNDS(exp2, 2, 4, std::exp2(x)); }
TEST(Math, LogMeetsItsBound) { EXPECT_BOUNDS(log, 1.5, 4, std::log(x)); }
TEST(Math, Log2MeetsItsBound) { EXPECT_BOUNDS(log2, 2, 4, std::log2(x)); }
TEST(Math, RsqrtMeetsItsBound) { EXPECT_BOUNDS(rsqrt, 1.5, 1.5, 1 / std::sqrt(x)); }
TEST(Math, SigmoidMeetsItsBound) { EXPECT_BOUNDS(sigmoid, 4, 6, 1 / (1 + std::exp(-x))); }
TEST(Math, TanhMeetsItsBound) { EXPECT_BOUNDS(tanh, 3, 4, std::tanh(x)); }
TEST(Math, ErfMeetsItsBound) { EXPECT_BOUNDS(erf, 3, 4, std::erf(x)); }
TEST(Math, SinMeetsItsBound) { EXPECT_BOUNDS(sin, 2, 4, std::sin(x)); }
TEST(Math, CosMeetsItsBound) { EXPECT_BOUNDS(cos, 2, 4, std::cos(x)); }

TEST(Math, PowMeetsItsBoundAndTheSpecialCasesOfC) {
  // The special cases come from the f64 function, since glibc's powl(-inf, -2^63) is wrong.
  const Reference reference = [](Real x, Real y) -> Real {
    return std::isfinite(x) ? std::pow(x, y) : std::pow(f64(x), f64(y));
  };
  const Format type = format(f32{});
  Operands x = mixed_operands(type);
  // Exponents that carry each base to anywhere in the range, where the logarithm's error counts
  // most.
  std::mt19937 random(1);
  for (const u64 code : random_codes(type, 30000, 4)) {
    const Real base = code % 2 == 0 ? std::fabs(type.value(code)) : 0.5L + random() * 0x1p-31L;
    x[0].push_back(type.code(base));
    x[1].push_back(type.code((random() * 0x1p-32L * 280 - 151) / std::log2(base)));
  }
  x[2].clear();
  expect_within(0.51, TW_BINARY(f32, tw::pow(a, b)), x, reference);

  // C leaves the powers of signalling NaNs open.
  const Format wide = format(f64{});
  x = mixed_operands(wide);
  for (Codes& codes : x) {
    for (u64& code : codes) code = wide.code(wide.value(code));
  }
  expect_within(4, TW_BINARY(f64, tw::pow(a, b)), x, reference);
}

TEST(Math, SimpleValuesAreExact) {
  EXPECT_EQ(tw::exp(0.f), 1);
  EXPECT_EQ(tw::cos(0.f), 1);
  EXPECT_EQ(tw::sigmoid(0.f), 0.5);
  for (int n = -149; n < 128; ++n) {
    EXPECT_EQ(tw::exp2(f32(n)), std::ldexp(1.f, n));
    EXPECT_EQ(tw::log2(std::ldexp(1.f, n)), n);
  }
  for (int n = -255; n < 256; ++n) EXPECT_EQ(tw::pow(f32(n), 3.f), n * n * n);
}

TEST(Math, SaturatingFunctionsReachTheirEnds) {
  for (const f32 x : {18.f, 105.f, 1e5f, 1e30f, kHighest<f32>}) {
    EXPECT_EQ(tw::tanh(x), 1);
    EXPECT_EQ(tw::tanh(-x), -1);
    EXPECT_EQ(tw::erf(x), 1);
    EXPECT_EQ(tw::erf(-x), -1);
    EXPECT_EQ(tw::sigmoid(x), 1);
    EXPECT_EQ(tw::sigmoid(-x - 87), 0);
    EXPECT_EQ(tw::exp(-x - 87), 0);
    EXPECT_EQ(tw::exp(x + 71), kHighest<f32>);
  }
}

}  // namespace
}  // namespace tw::test
