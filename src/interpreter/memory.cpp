#include "interpreter/memory.h"

#include <algorithm>
#include <optional>
#include <span>

#include "ir/scalar_ops.h"
#include "ir/text.h"
#include "ir/tile_ops.h"

namespace tilewright::interpreter {
namespace {

/// An operation holds all its values at once.
constexpr std::int64_t kMaxCells = std::int64_t{1} << 30;

bool moves(const Window& window, std::size_t axis) {
  return window.region->axes[axis].step != 0 && window.extents[axis] > 1;
}

std::int64_t index_at(const Window& window, std::size_t axis, std::int64_t position) {
  const Axis& along = window.region->axes[axis];
  return saturating_add(window.origin[along.dim], saturating_mul(position, along.step));
}

/// For each position along an axis, the bytes that it adds; nothing if it is outside the buffer.
using Offsets = std::vector<std::optional<std::int64_t>>;

template <class Visit>
void visit_cells(std::span<const Offsets> axes, std::int64_t number, char* address,
                 const Visit& visit) {
  number *= static_cast<std::int64_t>(axes[0].size());
  for (const std::optional<std::int64_t>& offset : axes[0]) {
    if (offset && axes.size() == 1) visit(number, address + *offset);
    if (offset && axes.size() > 1) visit_cells(axes.subspan(1), number, address + *offset, visit);
    ++number;
  }
}

}  // namespace

std::int64_t Window::cells() const {
  std::int64_t count = 1;
  for (const std::int64_t extent : extents) count = saturating_mul(count, extent);
  return count;
}

void Memory::check(const std::string& buffer, int dim, std::int64_t index,
                   std::int64_t extent) const {
  if (index < 0 || index >= extent) {
    throw KernelError(out_of_range_message(buffer, dim, index, extent), where_);
  }
}

void Memory::check(const Window& window) const {
  if (window.cells() == 0) return;
  const Array& array = arrays_[window.array];
  const int rank = static_cast<int>(array.dimensions.size());
  for (int dim = 0; dim < rank && !window.region->clipped; ++dim) {
    const std::int64_t extent = array.dimensions[dim].extent;
    check(array.buffer->name, dim, window.origin[dim], extent);
    for (std::size_t axis = 0; axis < window.extents.size(); ++axis) {
      if (!moves(window, axis) || window.region->axes[axis].dim != dim) continue;
      check(array.buffer->name, dim, index_at(window, axis, window.extents[axis] - 1), extent);
    }
  }
  if (window.cells() > kMaxCells) {
    throw KernelError(cat("a region of ", array.buffer->name, " has ", window.cells(),
                          " cells, above the interpreter's limit of ", kMaxCells),
                      where_);
  }
}

char* Memory::base(const Array& array) const {
  return array.buffer->space == Space::global ? array.data : arena_ + array.arena_offset;
}

char* Memory::locate(const Array& array, const Bits* indices) const {
  std::int64_t offset = 0;
  for (int dim = 0; const Array::Dimension& dimension : array.dimensions) {
    check(array.buffer->name, dim, indices[dim], dimension.extent);
    offset += dimension.offset(indices[dim++]);
  }
  return base(array) + offset * size_of(array.buffer->dtype);
}

Bits Memory::load(int array, const Bits* indices) {
  return read_element(locate(arrays_[array], indices), arrays_[array].buffer->dtype);
}

void Memory::store(int array, const Bits* indices, Bits value) {
  write_element(locate(arrays_[array], indices), arrays_[array].buffer->dtype, value);
}

template <class Visit>
void Memory::for_each_cell(const Window& window, const Visit& visit) const {
  if (window.cells() == 0) return;
  const Array& array = arrays_[window.array];
  const int size = size_of(window.dtype());

  std::vector<Offsets> axes;
  std::array<bool, kMaxRank> moved{};
  for (std::size_t axis = 0; axis < window.extents.size(); ++axis) {
    Offsets& offsets = axes.emplace_back(window.extents[axis], 0);
    if (!moves(window, axis)) continue;
    const int dim = window.region->axes[axis].dim;
    const Array::Dimension& dimension = array.dimensions[dim];
    moved[dim] = true;
    for (std::int64_t i = 0; i < window.extents[axis]; ++i) {
      const std::int64_t index = index_at(window, axis, i);
      offsets[i] =
          dimension.holds(index) ? std::optional(dimension.offset(index) * size) : std::nullopt;
    }
  }

  char* address = base(array);
  for (std::size_t dim = 0; dim < array.dimensions.size(); ++dim) {
    if (moved[dim]) continue;
    if (!array.dimensions[dim].holds(window.origin[dim])) return;
    address += array.dimensions[dim].offset(window.origin[dim]) * size;
  }
  if (axes.empty()) return visit(0, address);
  visit_cells(axes, 0, address, visit);
}

Values Memory::read(const Window& window) const {
  check(window);
  Values values(window.cells());
  for_each_cell(window, [&, dtype = window.dtype()](std::int64_t number, const char* address) {
    values[number] = read_element(address, dtype);
  });
  return values;
}

void Memory::write(const Window& window, const Values& values) {
  check(window);
  for_each_cell(window, [&, dtype = window.dtype()](std::int64_t number, char* address) {
    if (number < std::ssize(values)) write_element(address, dtype, values[number]);
  });
}

void Memory::add(const Window& window, const Values& values) {
  check(window);
  for_each_cell(window, [&, dtype = window.dtype()](std::int64_t number, char* address) {
    const Bits old = read_element(address, dtype);
    write_element(address, dtype, apply_binary(Op::add, dtype, old, values[number]));
  });
}

}  // namespace tilewright::interpreter
