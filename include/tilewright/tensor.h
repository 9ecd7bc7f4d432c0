#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "tilewright/buffer.h"

namespace tilewright {

enum class Device : std::uint8_t { cpu, cuda, other };

struct TensorView;

/// Where the work on a CUDA tensor goes.
struct CudaQueue {
  int device = 0;
  /// A CUstream of the device's primary context. Null is the legacy default stream.
  void* stream = nullptr;
  /// Makes the memory of a row-major tensor, ready for use in the order of the stream. If null,
  /// the driver's stream-ordered allocator does.
  std::shared_ptr<void> (*allocate)(const TensorView& wanted) = nullptr;
};

/// Someone else's memory, seen as a tensor. Strides count elements and may be zero or negative.
struct TensorView {
  void* data = nullptr;
  DType dtype = DType::float32;
  Device device = Device::cpu;
  bool writable = true;
  int rank = 0;
  std::array<std::int64_t, kMaxRank> shape{};
  std::array<std::int64_t, kMaxRank> strides{};
  /// For Device::cuda. A call uses that of its first tensor.
  CudaQueue queue = {};

  /// A row-major view. Throws ValueError above kMaxRank.
  static TensorView dense(void* data, DType dtype, std::span<const std::int64_t> shape);

  [[nodiscard]] std::int64_t elements() const;
};

/// A row-major tensor, on the CPU unless it is made beside another. Copies share the memory.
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
  /// On the device of `beside`, and with its queue.
  Tensor(std::span<const std::int64_t> shape, DType dtype, bool zeroed, const TensorView& beside);
  Tensor() = default;

  /// The same memory. Throws ValueError unless `shape` has as many elements.
  [[nodiscard]] Tensor reshaped(std::span<const std::int64_t> shape) const;

  [[nodiscard]] const TensorView& view() const { return view_; }
  operator const TensorView&() const { return view_; }
  template <class T>
  [[nodiscard]] T* data() const {
    return static_cast<T*>(view_.data);
  }
  [[nodiscard]] const std::shared_ptr<void>& memory() const { return memory_; }

 private:
  TensorView view_;
  std::shared_ptr<void> memory_;
};

}  // namespace tilewright
