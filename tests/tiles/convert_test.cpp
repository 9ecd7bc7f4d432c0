#include "harness.h"

namespace tw::test {
namespace {

bool is_integer(const Format& type) {
  return type.kind == Format::kSigned || type.kind == Format::kUnsigned;
}

void expect_cast(const Operation& op, const Codes& codes) {
  const Format single = format(f32{});
  expect_codes("cast", op, {codes}, [&](size_t i) {
    const Real x = op.in.value(codes[i]);
    if (is_integer(op.in) && is_integer(op.out)) return u64(i64(x)) & op.out.ones();
    const bool through_f32 = op.out.kind == Format::kFloat && op.out.bits < 32;
    return op.out.code(through_f32 ? single.value(single.code(x)) : x);
  });
}

Codes every_code(const Format& type) {
  Codes codes(type.kind == Format::kBool ? 2 : type.ones() + 1);
  for (size_t i = 0; i < codes.size(); ++i) codes[i] = i;
  return codes;
}

Codes sample(const Format& type) {
  return type.bits == 8 ? every_code(type)
                        : joined(special_codes(type), random_codes(type, 1000, 1));
}

void expect_cast(const Operation& op) { expect_cast(op, sample(op.in)); }

/// Tries every value of the narrow type, every tie between two, and the neighbours of both.
void expect_rounding(const Operation& op) {
  Codes codes;
  for (u64 code = 1; code <= op.out.overflow(); ++code) {
    const Real below = op.out.value(code - 1), step = std::ldexp(1.L, op.out.last_place(below));
    for (const Real x : {below + step / 2, below + step}) {
      const u64 centre = op.in.code(code % 3 == 0 ? -x : x);
      codes.insert(codes.end(), {centre - 1, centre, centre + 1});
    }
  }
  expect_cast(op, codes);
}

void expect_same_bits(const Operation& op) {
  const Codes codes = sample(op.in);
  Codes expected = codes;
  if (op.out.kind == Format::kBool) {
    for (u64& code : expected) code = code != 0;
  }
  const Results results = run(op, {codes});
  EXPECT_TRUE(results.vector == expected && results.scalar == expected)
      << op.in.name << " to " << op.out.name;
}

TEST(Cast, EveryPairOfTypesMatchesExactArithmetic) {
  for_each_type([]<class From>(From) {
    for_each_type([]<class To>(To) { expect_cast(TW_UNARY(From, cast<To>(a))); });
  });
}

TEST(Cast, EveryHalfWidthFloatWidensExactly) {
  expect_cast(TW_UNARY(f16, cast<f32>(a)), every_code(format(f16{})));
  expect_cast(TW_UNARY(bf16, cast<f32>(a)), every_code(format(bf16{})));
}

TEST(Cast, NarrowingRoundsEveryTieToEven) {
  expect_rounding(TW_UNARY(f32, cast<f16>(a)));
  expect_rounding(TW_UNARY(f32, cast<bf16>(a)));
  expect_rounding(TW_UNARY(f32, cast<f8e4m3>(a)));
  expect_rounding(TW_UNARY(f32, cast<f8e5m2>(a)));
}

TEST(Cast, LargeIntegerRoundsOnceToF32) {
  const u64 above_tie = (u64{1} << 60) + (u64{1} << 36) + 1;
  expect_cast(TW_UNARY(i64, cast<f32>(a)), {above_tie, -above_tie});
}

TEST(Cast, NarrowValueHeldInARegisterIsWrapped) {
  const Codes codes = sample(format(i32{}));
  const auto expect = [&](const Operation& op, u64 (*wrap)(u64)) {
    expect_codes("round trip", op, {codes}, [&](size_t i) { return u32(wrap(codes[i])); });
  };
  expect(TW_UNARY(i32, cast<i32>(cast<i8>(a))), [](u64 x) { return u64(i8(x)); });
  expect(TW_UNARY(i32, cast<i32>(cast<u16>(cast<i8>(a)))), [](u64 x) { return u64(u16(i8(x))); });
  expect(TW_UNARY(i32, cast<i32>(bitcast<i16>(cast<u16>(a)))), [](u64 x) { return u64(i16(x)); });
  expect(TW_UNARY(i32, cast<i32>(bitcast<u8>(cast<i8>(a)))), [](u64 x) { return u64(u8(x)); });
}

TEST(Bitcast, KeepsEveryBitIncludingSignallingNans) {
  for_each_type([]<class From>(From) {
    for_each_type([]<class To>(To) {
      if constexpr (sizeof(To) == sizeof(From)) expect_same_bits(TW_UNARY(From, bitcast<To>(a)));
    });
  });
}

}  // namespace
}  // namespace tw::test
