#pragma once

#include <cstdint>
#include <vector>

#include "ir/scalar_code.h"
#include "tilewright/program.h"

namespace tilewright::interpreter {

using Extents = std::vector<std::int64_t>;
/// The cells of a region, in row-major order.
using Values = std::vector<Bits>;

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
};

/// A region with its origin and extents known. No extent is negative.
struct Window {
  const Region* region = nullptr;
  int array = 0;
  Extents origin;
  Extents extents;

  [[nodiscard]] DType dtype() const { return region->buffer->dtype; }
  [[nodiscard]] std::int64_t cells() const;
};

/// The buffers as one instance sees them. Every access goes through here, and one that is out of
/// range throws KernelError at the current statement.
class Memory final : public ScalarCode::Loader {
 public:
  Memory(const std::vector<Array>& arrays, char* arena) : arrays_(arrays), arena_(arena) {}

  void enter(Location statement) { where_ = statement; }

  Bits load(int array, const Bits* indices) override;
  void store(int array, const Bits* indices, Bits value);

  [[nodiscard]] Values read(const Window& window) const;
  /// Writes as many cells as there are values.
  void write(const Window& window, const Values& values);
  void add(const Window& window, const Values& values);

  /// Faults unless `index` is in [0, extent).
  void check(const std::string& buffer, int dim, std::int64_t index, std::int64_t extent) const;
  /// Faults if the window leaves its buffer without being clipped, or is absurdly large.
  void check(const Window& window) const;

 private:
  [[nodiscard]] char* base(const Array& array) const;
  [[nodiscard]] char* locate(const Array& array, const Bits* indices) const;
  /// Calls `visit(number, address)` for each cell that lies inside the buffer.
  template <class Visit>
  void for_each_cell(const Window& window, const Visit& visit) const;

  const std::vector<Array>& arrays_;
  char* arena_;
  Location where_;
};

}  // namespace tilewright::interpreter
