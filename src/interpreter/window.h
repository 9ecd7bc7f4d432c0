#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "tilewright/program.h"

namespace tilewright::interpreter {

using Extents = std::vector<std::int64_t>;

/// A buffer with its sizes known.
struct Array {
  struct Dimension {
    std::int64_t extent = 0;
    std::int64_t stride = 0;
    std::int64_t block = 1;
    std::int64_t inner_stride = 0;

    [[nodiscard]] bool holds(std::int64_t index) const { return index >= 0 && index < extent; }
    [[nodiscard]] std::int64_t offset(std::int64_t index) const {
      return block == 1 ? index * stride : index / block * stride + index % block * inner_stride;
    }
  };

  const BufferNode* buffer = nullptr;
  std::vector<Dimension> dimensions;
  /// A tensor's memory, or where a tile lies in the arena.
  char* data = nullptr;
  std::int64_t arena_offset = 0;
  /// If false, its memory is never touched: it reads as zero, and what writes it is skipped.
  bool has_values = true;

  [[nodiscard]] std::int64_t cells() const;
  /// The same shape with no gaps, so that an offset is the number of a cell.
  [[nodiscard]] Array numbered() const;
};

/// A region with its origin and extents known, or with no region one element. No extent is
/// negative.
struct Window {
  const Region* region = nullptr;
  int array = 0;
  /// The array that owns the cells: another one, if `array` is an alias.
  int owner = 0;
  Extents origin;
  Extents extents;

  [[nodiscard]] DType dtype() const { return region->buffer->dtype; }
  [[nodiscard]] std::int64_t cells() const;
  [[nodiscard]] bool moves(std::size_t axis) const {
    return region->axes[axis].step != 0 && extents[axis] > 1;
  }
};

/// The positions of a window that lie inside its array: from `first` up to `last` along each axis.
struct Inside {
  Inside(const Window& window, const Array& array);

  std::array<std::int64_t, kMaxRank + 1> first{};
  std::array<std::int64_t, kMaxRank + 1> last{};
  std::int64_t cells = 1;
};

/// `count` cells that follow each other in a window, from its cell `number` in row-major order.
/// They lie `step` elements apart in the array.
struct Run {
  std::int64_t number = 0;
  std::int64_t offset = 0;
  std::int64_t count = 0;
  std::int64_t step = 1;
};

/// Visits the cells of a window that lie inside the array, in order.
template <class Visit>
void for_each_run(const Window& window, const Array& array, const Visit& visit) {
  const Inside inside(window, array);
  if (inside.cells == 0) return;
  const auto rank = static_cast<int>(window.extents.size());
  // A run goes along the last axis that has several positions, unless that is blocked.
  int along = rank - 1;
  while (along >= 0 && window.extents[along] == 1) --along;
  std::int64_t count = 1;
  std::int64_t step = 1;
  if (along >= 0) {
    const Axis& axis = window.region->axes[along];
    if (axis.step == 0 || array.dimensions[axis.dim].block == 1) {
      count = inside.last[along] - inside.first[along];
      step = axis.step == 0 ? 0 : axis.step * array.dimensions[axis.dim].stride;
      --along;
    }
  }

  auto position = inside.first;
  Run pending;
  for (bool more = true; more;) {
    std::array<std::int64_t, kMaxRank> index;
    std::copy(window.origin.begin(), window.origin.end(), index.begin());
    Run run{0, 0, count, step};
    for (int axis = 0; axis < rank; ++axis) {
      const Axis& moving = window.region->axes[axis];
      if (moving.step != 0) index[moving.dim] += position[axis] * moving.step;
      run.number = run.number * window.extents[axis] + position[axis];
    }
    for (std::size_t dim = 0; dim < window.origin.size(); ++dim) {
      run.offset += array.dimensions[dim].offset(index[dim]);
    }
    if (pending.count > 0 && run.number == pending.number + pending.count &&
        run.offset == pending.offset + pending.count * step) {
      pending.count += count;
    } else {
      if (pending.count > 0) visit(pending);
      pending = run;
    }
    int axis = along;
    for (; axis >= 0 && ++position[axis] == inside.last[axis]; --axis) {
      position[axis] = inside.first[axis];
    }
    more = axis >= 0;
  }
  visit(pending);
}

}  // namespace tilewright::interpreter
