#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace tilewright {

enum class DType : std::uint8_t {
  boolean,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  float8_e4m3,
  float8_e5m2,
  float16,
  bfloat16,
  float32,
  float64,
};
inline constexpr int kDTypeCount = 14;

/// The name that kernels use, such as "bfloat16".
std::string_view name(DType dtype);
std::optional<DType> parse_dtype(std::string_view name);

int size_of(DType dtype);
bool is_float(DType dtype);
/// False for bool.
bool is_integer(DType dtype);
/// The range of an integer type or of bool.
std::int64_t lowest(DType dtype);
std::int64_t highest(DType dtype);

/// The type that arithmetic on `dtype` is done in: bool, int32, int64, float32 or float64.
DType compute_type(DType dtype);
/// The type of a mixed operation: integer to float, narrow to wide.
DType promote(DType a, DType b);

/// One value of a known dtype: an integer or bool by value, a float by its zero-extended bits.
using Bits = std::int64_t;

double to_double(Bits value, DType dtype);
/// Floats round to nearest even (the narrow ones by way of float32). Integers truncate and
/// saturate, and NaN becomes zero.
Bits from_double(double value, DType dtype);
/// As `from_double`, except that integers wrap into other integers.
Bits convert(Bits value, DType from, DType to);
/// One element in memory, at any alignment.
Bits read_element(const void* address, DType dtype);
void write_element(void* address, DType dtype, Bits value);

}  // namespace tilewright
