#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "tilewright/buffer.h"

namespace tilewright {

/// A union of boxes with known bounds.
class CellSet {
 public:
  /// From `low` up to but not including `high`.
  struct Cells {
    std::array<std::int64_t, kMaxRank> low{};
    std::array<std::int64_t, kMaxRank> high{};
  };

  explicit CellSet(int rank) : rank_(rank) {}

  /// The box must not be empty.
  void add(Cells box);
  /// The number of cells, unless finding it would take more than `budget` steps.
  [[nodiscard]] std::optional<std::int64_t> size(std::int64_t budget) const;

 private:
  bool absorb(Cells& box, const Cells& other) const;

  int rank_;
  std::vector<Cells> boxes_;
};

}  // namespace tilewright
