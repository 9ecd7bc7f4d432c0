#pragma once

#include <map>
#include <string>

#include "ir/text.h"

namespace tilewright {

/// Lines of C++, and the identifiers in them.
class SourceWriter {
 public:
  /// Source that leaves this machine has no use for its files' names.
  explicit SourceWriter(bool locating = true) : locating_(locating) {}

  template <class... Parts>
  void line(const Parts&... parts) {
    text_ += cat(std::string(2 * depth_, ' '), parts..., '\n');
  }

  /// Writes `head {`, what `body` writes, and `}`.
  template <class Body>
  void braced(const std::string& head, const Body& body) {
    line(head, head.empty() ? "{" : " {");
    ++depth_;
    body();
    --depth_;
    line('}');
  }

  /// Lets debuggers and profilers show the user's line for what follows.
  void locate(Location where);

  /// A new identifier that resembles `hint`, which may be any text.
  std::string fresh(std::string_view hint);
  const std::string& name(const Expr& var);
  const std::string& name(const Buffer& buffer);

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  bool locating_;
  std::string text_;
  std::size_t depth_ = 0;
  int count_ = 0;
  Location where_;
  std::map<Bits, std::string> variables_;
  std::map<Buffer, std::string> buffers_;
};

/// The element type in tiles/.
const char* type_name(DType dtype);

}  // namespace tilewright
