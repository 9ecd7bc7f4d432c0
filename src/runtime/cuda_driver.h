#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "tilewright/tensor.h"

// The CUDA driver, which is loaded at the first use: libcuda.so.1, or $TILEWRIGHT_CUDA_DRIVER.
// Without it these throw CompileError. A call that fails throws KernelError or std::bad_alloc.

namespace tilewright::cuda {

/// What generated code depends on. The defaults are those of an A100.
struct Gpu {
  /// 80 for sm_80.
  int architecture = 80;
  /// The most that one block may ask for.
  std::int64_t shared_bytes = 163 << 10;
  int multiprocessors = 108;
};

/// 13000 for CUDA 13.0.
int driver_version();
int device_count();

/// A device's primary context, current on this thread while this lives, and one of its streams.
/// Only `synchronize` and `elapsed_seconds` wait for the device.
class Session {
 public:
  explicit Session(const CudaQueue& queue);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  [[nodiscard]] const CudaQueue& queue() const { return queue_; }
  [[nodiscard]] const Gpu& gpu() const;
  [[nodiscard]] const std::string& device_name() const;

  /// From the driver's stream-ordered allocator. The stream must outlive the memory.
  [[nodiscard]] std::shared_ptr<void> allocate(std::int64_t bytes) const;
  void zero(void* memory, std::int64_t bytes) const;
  /// Either side may be the host's memory.
  void copy(void* to, const void* from, std::int64_t bytes) const;
  void launch(void* function, std::int64_t blocks, int threads, std::int64_t shared_bytes,
              void** arguments) const;
  void synchronize() const;
  /// Waits for all of the device's streams.
  void synchronize_device() const;
  /// The time that the device takes for what `enqueue` puts in the stream.
  [[nodiscard]] double elapsed_seconds(const std::function<void()>& enqueue) const;

  // What follows is allowed while a graph is being captured. Nothing that it makes is ever freed,
  // since a graph may go on using it.

  /// A function of a cubin, allowed that much dynamic shared memory.
  [[nodiscard]] void* load(const std::string& cubin, const std::string& symbol,
                           std::int64_t shared_bytes) const;

  struct Mapping {
    void* on_host;
    void* on_device;
  };
  /// Zeroed host memory that the device can write.
  [[nodiscard]] Mapping map_host_memory(std::int64_t bytes) const;

  struct Device;

 private:
  CudaQueue queue_;
  Device& device_;
};

}  // namespace tilewright::cuda
