// Finds a kernel's faults on an Ascend chip, with no chip at hand. docs/checking.md has the rules.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tilewright/architecture.h"
#include "tilewright/kernel.h"

namespace tilewright {

struct Finding {
  enum class Kind : std::uint8_t {
    capacity,
    out_of_bounds,
    uninitialized,
    race,
    deadlock,
    flag,
    unsupported,
    performance,
  };
  enum class Severity : std::uint8_t { error, warning };

  Kind kind = Kind::capacity;
  Severity severity = Severity::error;
  Location where;
  /// The first line says what is wrong, with the values of the first occurrence. Notes follow.
  std::string message;
  /// The other line that the message names, if any.
  Location other;
  /// How often it occurred.
  std::int64_t count = 1;
};

/// "out-of-bounds"; "error".
std::string_view name(Finding::Kind kind);
std::string_view name(Finding::Severity severity);

/// The room that a tile, or the scratch of an operation, takes in one buffer of one core.
struct Allocation {
  std::string name;
  Space space = Space::ub;
  /// Aligned, and for all its copies.
  std::int64_t bytes = 0;
  /// More than one where it is multi-buffered.
  int copies = 1;
  /// Whether it rests on a guess at what Huawei's compiler will do.
  bool estimated = false;
  int launch = 0;
  Location where;
};

/// The most that one launch needs of a buffer at a time. Tiles that are never in use together
/// share their room.
struct Peak {
  Space space = Space::ub;
  std::int64_t bytes = 0;
  std::int64_t capacity = 0;
  int launch = 0;
};

struct Report {
  /// Errors first.
  std::vector<Finding> findings;
  std::vector<Allocation> memory;
  std::vector<Peak> peaks;
  /// What the check says nothing about, as phrases.
  std::vector<std::string> not_checked;

  /// Whether no finding is an error.
  [[nodiscard]] bool ok() const;
};

/// Each finding as "file:line: severity: message".
std::string to_string(const Report& report);

/// Checks one call, and changes none of its arguments. A fault is reported, not thrown. Throws
/// TypeError or ValueError for a wrong argument, or a chip that is not an Ascend.
Report check(const Kernel& kernel, std::span<const Argument> arguments, const Architecture& chip);

/// Whether `check` would find room for the tiles. It runs nothing, so it is quick.
bool fits(const Kernel& kernel, std::span<const Argument> arguments, const Architecture& chip);

/// Runs the kernel and the interpreter on copies of the arguments, and throws KernelError for the
/// first output that differs. An element may be off by `tolerance` times its own size plus the
/// typical size in its tensor; by default that follows from the program's operations and dtypes.
void verify(const Kernel& kernel, std::span<const Argument> arguments,
            std::optional<double> tolerance = {});

}  // namespace tilewright
