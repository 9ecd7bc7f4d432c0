#include "tilewright/dtype.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace tilewright {
namespace {

struct DTypeInfo {
  std::string_view name;
  int bytes;
  DType compute;
  std::int64_t lowest = 0;
  std::int64_t highest = 0;
  int mantissa_bits = 0;  // floats only
};

template <class T>
constexpr DTypeInfo integer(std::string_view name, DType compute) {
  return {name, sizeof(T), compute, std::numeric_limits<T>::min(), std::numeric_limits<T>::max()};
}

constexpr DTypeInfo real(std::string_view name, int bytes, int mantissa_bits) {
  return {name, bytes, bytes == 8 ? DType::float64 : DType::float32, 0, 0, mantissa_bits};
}

constexpr std::array<DTypeInfo, kDTypeCount> kDTypes{{
    integer<bool>("bool", DType::boolean),
    integer<std::int8_t>("int8", DType::int32),
    integer<std::int16_t>("int16", DType::int32),
    integer<std::int32_t>("int32", DType::int32),
    integer<std::int64_t>("int64", DType::int64),
    integer<std::uint8_t>("uint8", DType::int32),
    integer<std::uint16_t>("uint16", DType::int32),
    integer<std::uint32_t>("uint32", DType::int64),
    real("float8_e4m3", 1, 3),
    real("float8_e5m2", 1, 2),
    real("float16", 2, 10),
    real("bfloat16", 2, 7),
    real("float32", 4, 23),
    real("float64", 8, 52),
}};

const DTypeInfo& info(DType dtype) { return kDTypes[static_cast<int>(dtype)]; }

/// A float of 8 or 16 bits. e4m3 has no infinity: only its very last code is NaN.
struct NarrowFloat {
  explicit NarrowFloat(DType dtype)
      : mantissa_bits(info(dtype).mantissa_bits),
        sign(Bits{1} << (size_of(dtype) * 8 - 1)),
        bias(static_cast<int>(sign >> (mantissa_bits + 1)) - 1),
        has_infinity(dtype != DType::float8_e4m3),
        overflow(has_infinity ? sign - (Bits{1} << mantissa_bits) : sign - 1) {}

  [[nodiscard]] double decode(Bits bits) const {
    const Bits magnitude = bits & (sign - 1);
    const int field = static_cast<int>(magnitude >> mantissa_bits);
    const int exponent = std::max(field, 1);
    const Bits digits = magnitude - (static_cast<Bits>(exponent - 1) << mantissa_bits);
    double value = static_cast<double>(digits) * power_of_two(exponent - bias - mantissa_bits);
    if (magnitude >= overflow) value = has_infinity && magnitude == overflow ? INFINITY : NAN;
    return (bits & sign) != 0 ? -value : value;
  }

  [[nodiscard]] Bits encode(float value) const {
    const Bits sign_bit = std::signbit(value) ? sign : 0;
    if (std::isnan(value)) return sign_bit | overflow | (Bits{1} << (mantissa_bits - 1));
    if (std::isinf(value)) return sign_bit | overflow;
    const int field = static_cast<int>(std::bit_cast<std::uint32_t>(value) >> 23 & 0xff);
    const int exponent = std::max(field - 127, 1 - bias);
    // Digits that round up to the next power of two carry into the exponent.
    const Bits digits = std::llrint(std::abs(value) * power_of_two(mantissa_bits - exponent));
    const Bits magnitude = (static_cast<Bits>(exponent + bias - 1) << mantissa_bits) + digits;
    return sign_bit | std::min(magnitude, overflow);
  }

  static double power_of_two(int exponent) {
    return std::bit_cast<double>(static_cast<Bits>(exponent + 1023) << 52);
  }

  int mantissa_bits;
  Bits sign;
  int bias;
  bool has_infinity;
  Bits overflow;
};

Bits wrap(Bits value, DType dtype) {
  if (dtype == DType::boolean) return value != 0 ? 1 : 0;
  const int spare = 64 - size_of(dtype) * 8;
  const std::uint64_t top = static_cast<std::uint64_t>(value) << spare;
  return lowest(dtype) < 0 ? static_cast<Bits>(top) >> spare : static_cast<Bits>(top >> spare);
}

bool holds(DType wide, DType narrow) {
  return lowest(wide) <= lowest(narrow) && highest(narrow) <= highest(wide);
}

/// A copy of a known size is one move, where one of a run-time size is a call.
void copy_bytes(void* to, const void* from, DType dtype) {
  const int size = size_of(dtype);
  if (size == 1) std::memcpy(to, from, 1);
  if (size == 2) std::memcpy(to, from, 2);
  if (size == 4) std::memcpy(to, from, 4);
  if (size == 8) std::memcpy(to, from, 8);
}

}  // namespace

std::string_view name(DType dtype) { return info(dtype).name; }

std::optional<DType> parse_dtype(std::string_view name) {
  if (name == "float8_e4m3fn") return DType::float8_e4m3;
  for (int i = 0; i < kDTypeCount; ++i) {
    if (kDTypes[i].name == name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

int size_of(DType dtype) { return info(dtype).bytes; }
bool is_float(DType dtype) { return info(dtype).mantissa_bits > 0; }
bool is_integer(DType dtype) { return !is_float(dtype) && dtype != DType::boolean; }
std::int64_t lowest(DType dtype) { return info(dtype).lowest; }
std::int64_t highest(DType dtype) { return info(dtype).highest; }
DType compute_type(DType dtype) { return info(dtype).compute; }

DType promote(DType a, DType b) {
  if (a == b) return a;
  if (is_float(a) != is_float(b)) return is_float(a) ? a : b;
  if (is_float(a)) {
    if (size_of(a) == size_of(b)) return DType::float32;
    return size_of(a) > size_of(b) ? a : b;
  }
  for (const DType wide : {a, b, DType::int16, DType::int32}) {
    if (holds(wide, a) && holds(wide, b)) return wide;
  }
  return DType::int64;
}

double to_double(Bits value, DType dtype) {
  if (dtype == DType::float32) return std::bit_cast<float>(static_cast<std::uint32_t>(value));
  if (dtype == DType::float64) return std::bit_cast<double>(value);
  return is_float(dtype) ? NarrowFloat(dtype).decode(value) : static_cast<double>(value);
}

Bits from_double(double value, DType dtype) {
  if (dtype == DType::float32) return std::bit_cast<std::uint32_t>(static_cast<float>(value));
  if (dtype == DType::float64) return std::bit_cast<Bits>(value);
  if (is_float(dtype)) return NarrowFloat(dtype).encode(static_cast<float>(value));
  if (dtype == DType::boolean) return value != 0 ? 1 : 0;
  if (std::isnan(value)) return 0;
  if (value <= static_cast<double>(lowest(dtype))) return lowest(dtype);
  if (value >= static_cast<double>(highest(dtype))) return highest(dtype);
  return static_cast<Bits>(value);
}

Bits convert(Bits value, DType from, DType to) {
  if (from == to) return value;
  if (is_float(from)) return from_double(to_double(value, from), to);
  if (!is_float(to)) return wrap(value, to);
  // By way of double, a large int64 would round twice.
  if (to != DType::float64) return from_double(static_cast<float>(value), to);
  return from_double(static_cast<double>(value), to);
}

static_assert(std::endian::native == std::endian::little);

Bits read_element(const void* address, DType dtype) {
  Bits value = 0;
  copy_bytes(&value, address, dtype);
  return is_float(dtype) ? value : wrap(value, dtype);
}

void write_element(void* address, DType dtype, Bits value) { copy_bytes(address, &value, dtype); }

}  // namespace tilewright
