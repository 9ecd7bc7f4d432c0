#include "interpreter/memory.h"

#include <algorithm>

#include "ir/scalar_ops.h"
#include "ir/text.h"
#include "ir/tile_ops.h"

namespace tilewright::interpreter {
namespace {

/// An operation holds all its values at once.
constexpr std::int64_t kMaxCells = std::int64_t{1} << 30;

/// Calls `visit` with a value of the integer type that `read_element` widens from.
template <class Visit>
void with_storage_type(DType dtype, const Visit& visit) {
  const bool is_signed = lowest(dtype) < 0;
  switch (size_of(dtype)) {
    case 1:
      return is_signed ? visit(std::int8_t{}) : visit(std::uint8_t{});
    case 2:
      return is_signed ? visit(std::int16_t{}) : visit(std::uint16_t{});
    case 4:
      return is_signed ? visit(std::int32_t{}) : visit(std::uint32_t{});
    default:
      return visit(std::int64_t{});
  }
}

}  // namespace

void Memory::check(const std::string& buffer, int dim, std::int64_t index,
                   std::int64_t extent) const {
  if (index < 0 || index >= extent) {
    throw OutOfRange(out_of_range_message(buffer, dim, index, extent), statement_->where);
  }
}

void Memory::check(const Window& window) const {
  if (window.cells() == 0) return;
  const Array& array = arrays_[window.array];
  const int rank = static_cast<int>(array.dimensions.size());
  for (int dim = 0; dim < rank && (window.region == nullptr || !window.region->clipped); ++dim) {
    const std::int64_t extent = array.dimensions[dim].extent;
    check(array.buffer->name, dim, window.origin[dim], extent);
    for (std::size_t axis = 0; axis < window.extents.size(); ++axis) {
      const Axis& along = window.region->axes[axis];
      if (!window.moves(axis) || along.dim != dim) continue;
      const std::int64_t reach = saturating_mul(window.extents[axis] - 1, along.step);
      check(array.buffer->name, dim, saturating_add(window.origin[dim], reach), extent);
    }
  }
  if (window.cells() > kMaxCells) {
    throw KernelError(cat("a region of ", array.buffer->name, " has ", window.cells(),
                          " cells, above the interpreter's limit of ", kMaxCells),
                      statement_->where);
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
  return array.has_values ? base(array) + offset * size_of(array.buffer->dtype) : nullptr;
}

Bits Memory::load(int array, const Bits* indices) {
  const char* address = locate(arrays_[array], indices);
  return address != nullptr ? read_element(address, arrays_[array].buffer->dtype) : 0;
}

void Memory::store(int array, const Bits* indices, Bits value) {
  char* address = locate(arrays_[array], indices);
  if (address != nullptr) write_element(address, arrays_[array].buffer->dtype, value);
}

Values Memory::read(const Window& window) const {
  check(window);
  Values values(window.cells());
  const Array& array = arrays_[window.array];
  if (!array.has_values) return values;
  with_storage_type(array.buffer->dtype, [&]<class T>(T) {
    for_each_run(window, array, [&](const Run run) {
      const T* from = reinterpret_cast<const T*>(base(array)) + run.offset;
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): int8 is a number.
      for (std::int64_t i = 0; i < run.count; ++i) values[run.number + i] = from[i * run.step];
    });
  });
  if (array.buffer->dtype == DType::boolean) {
    for (Bits& value : values) value = value != 0 ? 1 : 0;
  }
  return values;
}

void Memory::write(const Window& window, const Values& values) {
  check(window);
  const Array& array = arrays_[window.array];
  if (!array.has_values) return;
  with_storage_type(array.buffer->dtype, [&]<class T>(T) {
    for_each_run(window, array, [&](const Run run) {
      T* to = reinterpret_cast<T*>(base(array)) + run.offset;
      const std::int64_t count = std::min(run.count, std::ssize(values) - run.number);
      for (std::int64_t i = 0; i < count; ++i) {
        to[i * run.step] = static_cast<T>(values[run.number + i]);
      }
    });
  });
}

void Memory::add(const Window& window, const Values& values) {
  check(window);
  const Array& array = arrays_[window.array];
  if (!array.has_values) return;
  const DType dtype = array.buffer->dtype;
  for_each_run(window, array, [&](const Run& run) {
    for (std::int64_t i = 0; i < run.count; ++i) {
      char* address = base(array) + (run.offset + i * run.step) * size_of(dtype);
      const Bits old = read_element(address, dtype);
      write_element(address, dtype, apply_binary(Op::add, dtype, old, values[run.number + i]));
    }
  });
}

}  // namespace tilewright::interpreter
