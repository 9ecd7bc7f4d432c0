#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

namespace tilewright {

/// A line of the user's program. The file name lives as long as the process.
struct Location {
  const char* file = "";
  int line = 0;

  /// As a default argument, the caller's line.
  static Location here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    return {file, line};
  }
  /// For a file name that is not a literal.
  static Location intern(std::string_view file, int line);

  [[nodiscard]] bool known() const { return line > 0; }
  /// "file:line"
  [[nodiscard]] std::string str() const;
};

/// An error at a line of the user's program. `what()` is "file:line: message".
class LocatedError : public std::runtime_error {
 public:
  explicit LocatedError(std::string message, Location where = {});

  [[nodiscard]] const std::string& message() const { return message_; }
  [[nodiscard]] Location where() const { return where_; }

 private:
  std::string message_;
  Location where_;
};

/// A mistake in a kernel, or a kernel that cannot be built on this machine.
class CompileError : public LocatedError {
 public:
  using LocatedError::LocatedError;
};

/// A fault while a kernel runs.
class KernelError : public LocatedError {
 public:
  using LocatedError::LocatedError;
};

/// An argument of the wrong kind or dtype, or a wrong number of them.
class TypeError : public std::invalid_argument {
 public:
  using std::invalid_argument::invalid_argument;
};

/// An argument of the right type with a wrong shape, device or value.
class ValueError : public std::invalid_argument {
 public:
  using std::invalid_argument::invalid_argument;
};

/// A bug in Tilewright itself.
class InternalError : public std::logic_error {
 public:
  explicit InternalError(const std::string& message)
      : std::logic_error("internal error in Tilewright, please report it: " + message) {}
};

}  // namespace tilewright
