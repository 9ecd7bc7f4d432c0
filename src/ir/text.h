#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <sstream>
#include <string>

#include "tilewright/program.h"

namespace tilewright {

/// Streams its arguments into one string.
template <class... Parts>
std::string cat(const Parts&... parts) {
  std::ostringstream out;
  out.imbue(std::locale::classic());
  (out << ... << parts);
  return out.str();
}

template <class Range, class Format>
std::string join(const Range& items, const Format& format, const char* separator = ", ") {
  std::string text;
  const char* before = "";
  for (const auto& item : items) {
    text += before;
    text += format(item);
    before = separator;
  }
  return text;
}

/// How an operation is written between its operands; a higher rank binds more tightly.
struct Infix {
  const char* symbol = nullptr;
  int rank = 0;
};

/// No symbol for an operation that is written as a function.
Infix infix(Op op);

/// The shortest digits that read back as the same value.
std::string format_value(Bits value, DType dtype);
/// A C string literal, whatever the text holds.
std::string quoted(std::string_view text);

/// Gives each variable and buffer a name of its own, in order of first use.
class Names {
 public:
  std::string of(const Expr& var) { return unique(var->value * 2, var->name); }
  std::string of(const Buffer& buffer) {
    return unique(static_cast<std::int64_t>(buffer.id()) * 2 + 1, buffer->name);
  }

 private:
  std::string unique(std::int64_t key, const std::string& wanted);

  std::map<std::int64_t, std::string> given_;
  std::map<std::string, int> uses_;
};

}  // namespace tilewright
