#include "runtime/print.h"

#include <algorithm>
#include <cstdio>
#include <iomanip>
#include <string>

#include "ir/text.h"

namespace tilewright {
namespace {

std::string format_hex(Bits value, DType dtype) {
  const int bits = 8 * size_of(dtype);
  const auto pattern = static_cast<std::uint64_t>(value) << (64 - bits) >> (64 - bits);
  return cat("0x", std::hex, std::setfill('0'), std::setw(bits / 4), pattern);
}

/// Nested brackets, with one row a line.
std::string format_values(const Print& print, std::span<const std::int64_t> extents,
                          std::span<const Bits> values, std::size_t depth) {
  if (values.empty()) return "[]";
  const DType dtype = print.region.buffer->dtype;
  if (depth == extents.size()) {
    return print.hex ? format_hex(values[0], dtype) : format_value(values[0], dtype);
  }
  const std::string separator =
      depth + 1 == extents.size() ? ", " : ",\n" + std::string(depth + 1, ' ');
  const std::size_t step = values.size() / extents[depth];
  std::string text = "[";
  for (std::size_t first = 0; first < values.size(); first += step) {
    if (first > 0) text += separator;
    text += format_values(print, extents, values.subspan(first, step), depth + 1);
  }
  return text + "]";
}

}  // namespace

void print_values(const Print& print, std::span<const std::int64_t> extents,
                  std::span<const Bits> values) {
  const BufferNode& buffer = *print.region.buffer;
  std::string text = print.message + (print.message.empty() ? "" : " ") + buffer.name;
  if (extents.empty()) {
    text += " = ";
  } else {
    const auto format = [](std::int64_t extent) { return cat(std::max<std::int64_t>(extent, 0)); };
    text += cat(" (", join(extents, format), ") ", name(buffer.dtype), " =\n");
  }
  text += format_values(print, extents, values, 0) + "\n";
  std::fwrite(text.data(), 1, text.size(), stdout);
  std::fflush(stdout);
}

}  // namespace tilewright
