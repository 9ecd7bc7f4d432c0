#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tilewright/kernel.h"

// A call on CUDA tensors queues its work and returns. A check that fails on the device is thrown,
// as a KernelError with its line, by whichever comes first once the device has got that far: a call
// on that device, `synchronize` or `raise_faults`.

namespace tilewright::cuda {

/// Waits for all of a device's streams, and throws its fault, if any.
void synchronize(int device = 0);
/// Throws a fault that some device has met by now, if any. It neither waits nor loads the driver.
void raise_faults();

/// Row-major copies, complete on return.
Tensor to_device(const TensorView& view, const CudaQueue& queue = {});
Tensor to_host(const TensorView& view);

/// The time that the device takes for what `enqueue` puts in the queue.
double elapsed_seconds(const CudaQueue& queue, const std::function<void()>& enqueue);

/// The machine code of a kernel's source for an architecture such as 90, from the kernel cache or
/// else from NVRTC. It needs no device. Throws CompileError.
std::string cubin(const std::string& source, int architecture);

/// One more place to look for NVRTC.
void add_library_folder(const std::string& folder);

/// What is there to build and run kernels with. A problem says why something is missing.
struct Machine {
  struct Device {
    std::string name;
    /// 90 for sm_90.
    int architecture = 0;
  };

  std::string driver;
  std::string driver_problem;
  std::vector<Device> devices;
  std::string compiler;
  std::string compiler_problem;
};

Machine describe_machine();

}  // namespace tilewright::cuda
