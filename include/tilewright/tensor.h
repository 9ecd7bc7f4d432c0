#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "tilewright/buffer.h"

namespace tilewright {

enum class Device : std::uint8_t { cpu, cuda, other };

/// Someone else's memory, seen as a tensor. Strides count elements and may be zero or negative.
struct TensorView {
  void* data = nullptr;
  DType dtype = DType::float32;
  Device device = Device::cpu;
  bool writable = true;
  int rank = 0;
  std::array<std::int64_t, kMaxRank> shape{};
  std::array<std::int64_t, kMaxRank> strides{};

  /// A row-major view. Throws ValueError above kMaxRank.
  static TensorView dense(void* data, DType dtype, std::span<const std::int64_t> shape);

  [[nodiscard]] std::int64_t elements() const;
};

/// A row-major tensor on the CPU. Copies share the memory.
class Tensor {
 public:
  /// These throw ValueError for a negative or absurd shape, and std::bad_alloc.
  static Tensor empty(const std::vector<std::int64_t>& shape, DType dtype) {
    return {shape, dtype, false};
  }
  static Tensor zeros(const std::vector<std::int64_t>& shape, DType dtype) {
    return {shape, dtype, true};
  }
  Tensor(std::span<const std::int64_t> shape, DType dtype, bool zeroed);
  Tensor() = default;

  /// The same memory. Throws ValueError unless `shape` has as many elements.
  [[nodiscard]] Tensor reshaped(std::span<const std::int64_t> shape) const;

  [[nodiscard]] const TensorView& view() const { return view_; }
  operator const TensorView&() const { return view_; }
  template <class T>
  [[nodiscard]] T* data() const {
    return static_cast<T*>(view_.data);
  }

 private:
  TensorView view_;
  std::shared_ptr<void> memory_;
};

}  // namespace tilewright
