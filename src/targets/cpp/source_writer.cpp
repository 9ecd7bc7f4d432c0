#include "targets/cpp/source_writer.h"

#include <array>
#include <cstring>

namespace tilewright {

void SourceWriter::locate(Location where) {
  if (!locating_ || !where.known()) return;
  const bool same_file = std::strcmp(where.file, where_.file) == 0;
  if (same_file && where.line == where_.line) return;
  text_ += cat("#line ", where.line, same_file ? "" : " " + quoted(where.file), '\n');
  where_ = where;
}

std::string SourceWriter::fresh(std::string_view hint) {
  std::string name;
  for (const char c : hint.substr(0, 32)) {
    const bool letter = ('a' <= c && c <= 'z') || ('A' <= c && c <= 'Z');
    if (letter || (!name.empty() && (c == '_' || ('0' <= c && c <= '9')))) name += c;
  }
  // No keyword, macro or library name ends like this.
  return cat(name.empty() ? "v" : name, '_', count_++);
}

const std::string& SourceWriter::name(const Expr& var) {
  std::string& name = variables_[var->value];
  if (name.empty()) name = fresh(var->name);
  return name;
}

const std::string& SourceWriter::name(const Buffer& buffer) {
  std::string& name = buffers_[buffer];
  if (name.empty()) name = fresh(buffer->name);
  return name;
}

const char* type_name(DType dtype) {
  constexpr std::array<const char*, kDTypeCount> kNames{"bool", "i8",   "i16", "i32",    "i64",
                                                        "u8",   "u16",  "u32", "f8e4m3", "f8e5m2",
                                                        "f16",  "bf16", "f32", "f64"};
  return kNames[static_cast<int>(dtype)];
}

}  // namespace tilewright
