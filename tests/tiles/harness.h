/// Runs an operation in its scalar and vector forms, and judges it in exact arithmetic.
///
/// Types are erased at once, so each operation under test adds very little to the build.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <functional>
#include <random>
#include <vector>

#include "cpu/vector.h"

namespace tw::test {

/// Holds every value of every element type exactly.
using Real = long double;
/// Elements, each as its bit pattern.
using Codes = std::vector<u64>;

/// An element type, defined from its bit fields alone.
struct Format {
  enum Kind { kBool, kSigned, kUnsigned, kFloat };
  const char* name;
  Kind kind;
  int bits;
  int mantissa_bits = 0;
  bool has_infinity = true;

  int bytes() const { return bits / 8; }
  u64 ones() const { return ~u64{0} >> (64 - bits); }
  u64 sign() const { return u64{1} << (bits - 1); }
  u64 unit() const { return u64{1} << mantissa_bits; }
  u64 overflow() const { return sign() - (has_infinity ? unit() : 1); }
  int least_exponent() const { return 2 - (1 << (bits - 2 - mantissa_bits)); }

  /// The exponent of the last place of a float near x.
  int last_place(Real x) const { return std::max(std::ilogb(x), least_exponent()) - mantissa_bits; }

  Real value(u64 code) const {
    if (kind == kBool) return code != 0;
    if (kind == kUnsigned) return code;
    if (kind == kSigned) return Real(code & ~sign()) - Real(code & sign());
    const u64 size = code & ~sign();
    const int field = int(size >> mantissa_bits);
    Real x = size == overflow() && has_infinity ? INFINITY : NAN;
    if (size < overflow()) {
      x = std::ldexp(Real(size % unit() + (field != 0 ? unit() : 0)),
                     least_exponent() + std::max(field - 1, 0) - mantissa_bits);
    }
    return code & sign() ? -x : x;
  }

  /// The nearest float, ties to even, or the truncated and saturated integer.
  u64 code(Real x) const {
    if (kind == kBool) return x != 0;
    if (kind == kUnsigned) return std::isnan(x) ? 0 : u64(std::clamp<Real>(x, 0, ones()));
    if (kind == kSigned) {
      return std::isnan(x) ? 0 : i64(std::clamp<Real>(x, -Real(sign()), sign() - 1)) & ones();
    }
    if (std::isnan(x)) return sign() - 1;
    Real size = overflow();
    if (std::isfinite(x)) {
      const int place = last_place(x);
      const Real steps = std::rint(std::ldexp(std::fabs(x), -place));
      size = std::min(size, Real(place + mantissa_bits - least_exponent()) * unit() + steps);
    }
    return u64(size) | (std::signbit(x) ? sign() : 0);
  }

  bool is_nan(u64 code) const { return kind == kFloat && std::isnan(value(code)); }
  bool same(u64 a, u64 b) const { return a == b || (is_nan(a) && is_nan(b)); }
};

constexpr Format format(bool) { return {"bool", Format::kBool, 8}; }
constexpr Format format(i8) { return {"i8", Format::kSigned, 8}; }
constexpr Format format(i16) { return {"i16", Format::kSigned, 16}; }
constexpr Format format(i32) { return {"i32", Format::kSigned, 32}; }
constexpr Format format(i64) { return {"i64", Format::kSigned, 64}; }
constexpr Format format(u8) { return {"u8", Format::kUnsigned, 8}; }
constexpr Format format(u16) { return {"u16", Format::kUnsigned, 16}; }
constexpr Format format(u32) { return {"u32", Format::kUnsigned, 32}; }
constexpr Format format(f8e4m3) { return {"f8e4m3", Format::kFloat, 8, 3, false}; }
constexpr Format format(f8e5m2) { return {"f8e5m2", Format::kFloat, 8, 2}; }
constexpr Format format(f16) { return {"f16", Format::kFloat, 16, 10}; }
constexpr Format format(bf16) { return {"bf16", Format::kFloat, 16, 7}; }
constexpr Format format(f32) { return {"f32", Format::kFloat, 32, 23}; }
constexpr Format format(f64) { return {"f64", Format::kFloat, 64, 52}; }

/// Calls `f` with a value of each element type.
template <class F>
void for_each_type(F f) {
  f(false), f(i8{}), f(i16{}), f(i32{}), f(i64{}), f(u8{}), f(u16{}), f(u32{});
  f(f8e4m3{}), f(f8e5m2{}), f(f16{}), f(bf16{}), f(f32{}), f(f64{});
}

/// Zeros, ends of ranges, ties, infinities, quiet and signalling NaNs, and their neighbours.
inline Codes special_codes(const Format& type) {
  if (type.kind == Format::kBool) return {0, 1};
  Codes centres{0, type.sign(), type.unit(), type.overflow(), type.overflow() + type.unit() / 2};
  for (const Real x : {0.5L, 1.L, 1.5L, 2.L, 2.5L, 3.L, 7.L, 32.L, 64.L, 128.L, 256.L, 0x1p15L,
                       0x1p16L, 0x1p23L, 0x1p24L, 0x1p31L, 0x1p32L, 0x1p52L, 0x1p63L}) {
    centres.insert(centres.end(), {type.code(x), type.code(-x)});
  }
  centres.push_back(type.sign() + type.overflow());
  Codes codes;
  for (const u64 centre : centres) {
    for (const u64 code : {centre - 1, centre, centre + 1}) codes.push_back(code & type.ones());
  }
  return codes;
}

/// Half are any bit pattern, and half are numbers of moderate size.
inline Codes random_codes(const Format& type, int count, int seed) {
  std::mt19937_64 random(seed);
  Codes codes;
  for (int i = 0; i < count; ++i) {
    const u64 bits = random();
    if (type.kind == Format::kBool) {
      codes.push_back(bits & 1);
    } else if (i % 2 == 0) {
      codes.push_back(bits & type.ones());
    } else {
      codes.push_back(type.code(std::ldexp(Real(i64(bits)), -50 - int(random() % 16))));
    }
  }
  return codes;
}

inline Codes joined(Codes first, const Codes& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// Arguments for up to three operands.
using Operands = std::array<Codes, 3>;

/// Every pair of special values in the first two operands, and then random ones.
inline Operands mixed_operands(const Format& type) {
  Operands operands;
  const Codes special = special_codes(type);
  for (const u64 a : special) {
    for (const u64 b : special) operands[0].push_back(a), operands[1].push_back(b);
  }
  operands[0] = joined(operands[0], random_codes(type, 4000, 1));
  operands[1] = joined(operands[1], random_codes(type, 4000, 2));
  operands[2] = random_codes(type, int(operands[0].size()), 3);
  return operands;
}

struct Operation {
  Format in, out;
  /// Both read three operands of kLanes elements each; one writes kLanes results, and one writes 1.
  void (*on_vectors)(const void* operands, void* results);
  void (*on_scalars)(const void* operands, void* result);
};

template <class F, class X>
TW_INLINE auto apply(X a, X b, X c) {
  if constexpr (std::is_invocable_v<F, X>) {
    return F{}(a);
  } else if constexpr (std::is_invocable_v<F, X, X>) {
    return F{}(a, b);
  } else {
    return F{}(a, b, c);
  }
}

/// Wraps a generic lambda of one to three operands of type T.
template <class T, class F>
Operation operation(F) {
  using Out = decltype(apply<F>(T{}, T{}, T{}));
  return {format(T{}), format(Out{}),
          [](const void* operands, void* results) {
            const T* p = static_cast<const T*>(operands);
            store(static_cast<Out*>(results),
                  apply<F>(load(p), load(p + kLanes), load(p + kLanes + kLanes)));
          },
          [](const void* operands, void* result) {
            const T* p = static_cast<const T*>(operands);
            *static_cast<Out*>(result) = apply<F>(p[0], p[kLanes], p[kLanes + kLanes]);
          }};
}

struct Results {
  Codes vector, scalar;
};

inline Results run(const Operation& op, const Operands& operands) {
  const size_t count = operands[0].size(), in = op.in.bytes(), out = op.out.bytes();
  Results results{Codes(count), Codes(count)};
  for (size_t first = 0; first < count; first += kLanes) {
    alignas(8) char arguments[3 * kLanes * 8] = {}, lanes[kLanes * 8];
    const size_t active = std::min<size_t>(kLanes, count - first);
    for (size_t k = 0; k < 3 && !operands[k].empty(); ++k) {
      for (size_t i = 0; i < active; ++i) {
        std::memcpy(arguments + (k * kLanes + i) * in, &operands[k][first + i], in);
      }
    }
    op.on_vectors(arguments, lanes);
    for (size_t i = 0; i < active; ++i) {
      std::memcpy(&results.vector[first + i], lanes + i * out, out);
      op.on_scalars(arguments + i * in, &results.scalar[first + i]);
    }
  }
  return results;
}

/// Expects both forms to give the code `expected(i)` for element i, or any NaN for a NaN.
inline void expect_codes(const char* name, const Operation& op, const Operands& operands,
                         const std::function<u64(size_t)>& expected) {
  const Results results = run(op, operands);
  for (size_t i = 0; i < operands[0].size(); ++i) {
    const u64 code = expected(i);
    ASSERT_TRUE(op.out.same(results.vector[i], code) && op.out.same(results.scalar[i], code))
        << name << " from " << op.in.name << " to " << op.out.name << std::hex << " of "
        << operands[0][i] << ", " << (operands[1].empty() ? 0 : operands[1][i]) << ": vector "
        << results.vector[i] << ", scalar " << results.scalar[i] << ", expected " << code;
  }
}

}  // namespace tw::test

/// The operation on type T that evaluates an expression of a, of a and b, or of a, b and c.
#define TW_UNARY(T, ...) ::tw::test::operation<T>([](auto a) { return __VA_ARGS__; })
#define TW_BINARY(T, ...) ::tw::test::operation<T>([](auto a, auto b) { return __VA_ARGS__; })
#define TW_TERNARY(T, ...) \
  ::tw::test::operation<T>([](auto a, auto b, auto c) { return __VA_ARGS__; })
