#include <thread>

#include "harness.h"

namespace tw::test {
namespace {

using Wide = __int128;

/// The reference works without overflow, and its result is then wrapped.
void expect_integers(const char* name, const Operation& op, Wide (*reference)(Wide, Wide)) {
  const Operands x = mixed_operands(op.in);
  expect_codes(name, op, x, [&](size_t i) {
    return u64(reference(i64(op.in.value(x[0][i])), i64(op.in.value(x[1][i])))) & op.out.ones();
  });
}

template <class T>
void expect_floats(const char* name, const Operation& op, T (*reference)(T, T, T)) {
  const Operands x = mixed_operands(op.in);
  expect_codes(name, op, x, [&](size_t i) {
    const auto operand = [&](int k) { return bitcast<T>(Bits<T>(x[k][i])); };
    return op.out.code(reference(operand(0), operand(1), operand(2)));
  });
}

#define EXPECT_INTEGERS(op, ...) \
  expect_integers(#op, op, [](Wide a, [[maybe_unused]] Wide b) -> Wide { return __VA_ARGS__; })
#define EXPECT_FLOATS(op, ...) \
  expect_floats<T>(            \
      #op, op, [](T a, [[maybe_unused]] T b, [[maybe_unused]] T c) -> T { return __VA_ARGS__; })

Wide floor_quotient(Wide a, Wide b) { return b == 0 ? 0 : a / b - (a % b * b < 0 ? 1 : 0); }

Wide wrapping_power(Wide base, Wide exponent) {
  if (exponent < 0) return base * base == 1 ? (exponent % 2 == 0 ? 1 : base) : 0;
  if (exponent == 0) return 1;
  const u64 root = u64(wrapping_power(base, exponent / 2));
  return root * root * (exponent % 2 == 0 ? 1 : u64(base));
}

template <class T>
class Integers : public testing::Test {};
using IntegerTypes = testing::Types<i32, i64>;
TYPED_TEST_SUITE(Integers, IntegerTypes, );

TYPED_TEST(Integers, ArithmeticWraps) {
  using T = TypeParam;
  EXPECT_INTEGERS(TW_BINARY(T, a + b), a + b);
  EXPECT_INTEGERS(TW_BINARY(T, a - b), a - b);
  EXPECT_INTEGERS(TW_BINARY(T, a * b), a * b);
  EXPECT_INTEGERS(TW_UNARY(T, -a), -a);
  EXPECT_INTEGERS(TW_UNARY(T, tw::abs(a)), a < 0 ? -a : a);
  EXPECT_INTEGERS(TW_BINARY(T, tw::pow(a, b)), wrapping_power(a, b));
}

TYPED_TEST(Integers, OrderIsSigned) {
  using T = TypeParam;
  EXPECT_INTEGERS(TW_BINARY(T, a == b), a == b);
  EXPECT_INTEGERS(TW_BINARY(T, a != b), a != b);
  EXPECT_INTEGERS(TW_BINARY(T, a < b), a < b);
  EXPECT_INTEGERS(TW_BINARY(T, a <= b), a <= b);
  EXPECT_INTEGERS(TW_BINARY(T, a > b), a > b);
  EXPECT_INTEGERS(TW_BINARY(T, a >= b), a >= b);
  EXPECT_INTEGERS(TW_BINARY(T, min(a, b)), std::min(a, b));
  EXPECT_INTEGERS(TW_BINARY(T, max(a, b)), std::max(a, b));
}

TYPED_TEST(Integers, DivisionNeverTraps) {
  using T = TypeParam;
  EXPECT_INTEGERS(TW_BINARY(T, tw::div(a, b)), b == 0 ? 0 : a / b);
  EXPECT_INTEGERS(TW_BINARY(T, floordiv(a, b)), floor_quotient(a, b));
  EXPECT_INTEGERS(TW_BINARY(T, floormod(a, b)), b == 0 ? 0 : (a % b + b) % b);
  EXPECT_INTEGERS(TW_UNARY(T, floordiv(a, detail::constant<decltype(a)>(-7))),
                  floor_quotient(a, -7));
  EXPECT_INTEGERS(TW_UNARY(T, floormod(a, detail::constant<decltype(a)>(8))), a & 7);
}

TYPED_TEST(Integers, BitOperationsTakeAnyShiftCount) {
  using T = TypeParam;
  constexpr int kWidth = 8 * sizeof(T);
  EXPECT_INTEGERS(TW_BINARY(T, bit_and(a, b)), a & b);
  EXPECT_INTEGERS(TW_BINARY(T, bit_or(a, b)), a | b);
  EXPECT_INTEGERS(TW_BINARY(T, bit_xor(a, b)), a ^ b);
  EXPECT_INTEGERS(TW_UNARY(T, bit_not(a)), ~a);
  EXPECT_INTEGERS(TW_BINARY(T, shl(a, b)), b < 0 || b >= kWidth ? 0 : a << b);
  EXPECT_INTEGERS(TW_BINARY(T, shr(a, b)), a >> (b < 0 || b >= kWidth ? 100 : b));
}

TYPED_TEST(Integers, IotaCountsTheLanes) {
  for (int i = 0; i < kLanes; ++i) EXPECT_EQ(lane(iota<TypeParam>(), i), i);
}

template <class T>
class Floats : public testing::Test {};
using FloatTypes = testing::Types<f32, f64>;
TYPED_TEST_SUITE(Floats, FloatTypes, );

TYPED_TEST(Floats, ArithmeticIsIeee) {
  using T = TypeParam;
  EXPECT_FLOATS(TW_BINARY(T, a + b), a + b);
  EXPECT_FLOATS(TW_BINARY(T, a - b), a - b);
  EXPECT_FLOATS(TW_BINARY(T, a * b), a * b);
  EXPECT_FLOATS(TW_BINARY(T, tw::div(a, b)), a / b);
  EXPECT_FLOATS(TW_UNARY(T, -a), -a);
  EXPECT_FLOATS(TW_UNARY(T, tw::abs(a)), std::fabs(a));
  EXPECT_FLOATS(TW_UNARY(T, tw::sqrt(a)), std::sqrt(a));
  EXPECT_FLOATS(TW_TERNARY(T, tw::fma(a, b, c)), kHasFma ? std::fma(a, b, c) : a * b + c);
}

TYPED_TEST(Floats, NanIsUnorderedAndPropagates) {
  using T = TypeParam;
  EXPECT_FLOATS(TW_BINARY(T, a == b), a == b);
  EXPECT_FLOATS(TW_BINARY(T, a != b), a != b);
  EXPECT_FLOATS(TW_BINARY(T, a < b), a < b);
  EXPECT_FLOATS(TW_BINARY(T, a <= b), a <= b);
  EXPECT_FLOATS(TW_BINARY(T, a > b), a > b);
  EXPECT_FLOATS(TW_BINARY(T, a >= b), a >= b);
  EXPECT_FLOATS(TW_BINARY(T, min(a, b)), std::isunordered(a, b) ? NAN : std::min(a, b));
  EXPECT_FLOATS(TW_BINARY(T, max(a, b)), std::isunordered(a, b) ? NAN : std::max(a, b));
}

TYPED_TEST(Floats, RoundingKeepsTheSignOfZero) {
  using T = TypeParam;
  EXPECT_FLOATS(TW_UNARY(T, tw::floor(a)), std::floor(Real(a)));
  EXPECT_FLOATS(TW_UNARY(T, tw::ceil(a)), std::ceil(Real(a)));
  EXPECT_FLOATS(TW_UNARY(T, tw::trunc(a)), std::trunc(Real(a)));
  EXPECT_FLOATS(TW_UNARY(T, tw::rint(a)), std::rint(Real(a)));
  EXPECT_FLOATS(TW_UNARY(T, tw::round(a)), std::round(Real(a)));
}

TYPED_TEST(Floats, FloorDivisionFollowsPython) {
  const Real inf = INFINITY, nan = NAN;
  const Real cases[][4] = {
      // a, b, a // b, a % b
      {7, 2, 3, 1},     {-7, 2, -4, 1},     {7, -2, -4, -1},
      {-7, -2, 3, -1},  {6, -3, -2, -0.L},  {-0.L, 3, -0.L, 0},
      {-1, -3, 0, -1},  {5.5, 0.25, 22, 0}, {-1, inf, -1, inf},
      {1, inf, 0, 1},   {inf, 2, nan, nan}, {1, 0, inf, nan},
      {0, 0, nan, nan}, {nan, 1, nan, nan}, {1, TypeParam(0.1), 9, 1 - 9 * Real(TypeParam(0.1))}};
  const Format type = format(TypeParam{});
  Operands x;
  for (const auto& row : cases)
    x[0].push_back(type.code(row[0])), x[1].push_back(type.code(row[1]));
  expect_codes("floordiv", TW_BINARY(TypeParam, floordiv(a, b)), x,
               [&](size_t i) { return type.code(cases[i][2]); });
  expect_codes("floormod", TW_BINARY(TypeParam, floormod(a, b)), x,
               [&](size_t i) { return type.code(cases[i][3]); });
}

TEST(Masks, BitOperationsAreLogical) {
  EXPECT_INTEGERS(TW_BINARY(bool, bit_and(a, b)), a & b);
  EXPECT_INTEGERS(TW_BINARY(bool, bit_or(a, b)), a | b);
  EXPECT_INTEGERS(TW_BINARY(bool, bit_xor(a, b)), a ^ b);
  EXPECT_INTEGERS(TW_UNARY(bool, bit_not(a)), 1 - a);
  EXPECT_INTEGERS(TW_BINARY(bool, a == b), a == b);
  EXPECT_INTEGERS(TW_BINARY(bool, a != b), a != b);
}

TEST(Masks, LanesBelowTakesAnyCount) {
  std::vector<i64> counts{kLowest<i64>, kHighest<i64>, i64{1} << 32, 3 - (i64{1} << 32), 256};
  for (int n = -2; n < kLanes + 3; ++n) counts.push_back(n);
  for (const i64 n : counts) {
    const Vec<bool> mask = lanes_below(n);
    for (int i = 0; i < kLanes; ++i) EXPECT_EQ(lane(mask, i), i < n) << n;
    EXPECT_EQ(any(mask), n > 0);
    EXPECT_EQ(all(mask), n >= kLanes);
    EXPECT_EQ(first_lane(bit_not(mask)), std::clamp<i64>(n, 0, kLanes));
  }
}

TEST(Lock, AdmitsOneThreadAtATime) {
  i32 word = 0;
  volatile int count = 0;
  std::vector<std::thread> threads(4);
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      for (int i = 0; i < 20000; ++i) {
        lock(&word);
        count = count + 1;
        unlock(&word);
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(count, 80000);
  EXPECT_EQ(word, 0);
}

}  // namespace
}  // namespace tw::test
