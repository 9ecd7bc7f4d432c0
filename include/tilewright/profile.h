// A kernel's time on an Ascend chip, from a cycle model. Every figure is an estimate: good for
// ranking tilings and naming the busiest pipe, not for predicting microseconds.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "tilewright/architecture.h"
#include "tilewright/kernel.h"

namespace tilewright {

struct Profile {
  /// A pipe of the Cube cores or of the Vector cores.
  struct Pipe {
    /// Such as "Cube MTE2".
    std::string name;
    /// How long it is busy, on average over the cores that have work.
    double microseconds = 0;
    /// The line that keeps it busy for longest.
    Location where;
  };

  /// One instruction on the first core, or on one of its Vector cores.
  struct Span {
    /// Such as "Vector 1 MTE3".
    std::string lane;
    std::string label;
    double start = 0;
    double microseconds = 0;
    std::int64_t block = 0;
    Location where;
  };

  double microseconds = 0;
  /// The busiest first.
  std::vector<Pipe> pipes;
  /// How long the traffic that misses L2 would take by itself.
  double memory_microseconds = 0;
  /// What the copies move from and to tensors.
  std::int64_t loaded_bytes = 0;
  std::int64_t stored_bytes = 0;
  /// Whether the tiles fit the chip. If not, it cannot run the kernel at all.
  bool fits = true;
  std::vector<Span> spans;
};

/// Changes no argument, and reads only those that decide an index, a branch or a bound. Keeps the
/// first `most_spans` spans. Throws as `check` does, and KernelError for a fault.
Profile profile(const Kernel& kernel, std::span<const Argument> arguments, const Architecture& chip,
                std::size_t most_spans = 0);

}  // namespace tilewright
