// The public interface to CUDA devices.

#include "ir/text.h"
#include "runtime/views.h"
#include "targets/cuda/faults.h"
#include "targets/cuda/module.h"
#include "tilewright/cuda.h"

namespace tilewright::cuda {
namespace {

std::int64_t bytes_of(const TensorView& view) { return view.elements() * size_of(view.dtype); }

}  // namespace

Machine describe_machine() {
  Machine machine;
  try {
    const int version = driver_version();
    machine.driver = cat("CUDA ", version / 1000, '.', version % 1000 / 10);
    for (int device = 0; device < device_count(); ++device) {
      const Session session({device});
      machine.devices.push_back({session.device_name(), session.gpu().architecture});
    }
  } catch (const LocatedError& error) {
    machine.driver_problem = error.message();
  }
  try {
    machine.compiler = describe_compiler();
  } catch (const CompileError& error) {
    machine.compiler_problem = error.message();
  }
  return machine;
}

void synchronize(int device) {
  Session({device}).synchronize_device();
  raise_fault(device);
}

void raise_faults() { raise_fault(-1); }

Tensor to_device(const TensorView& view, const CudaQueue& queue) {
  if (view.device != Device::cpu) throw ValueError("to_device takes a tensor on the CPU");
  const Tensor dense(shape_of(view), view.dtype, false);
  copy_elements(view, dense);
  Tensor result(shape_of(view), view.dtype, false, {.device = Device::cuda, .queue = queue});
  const Session session(queue);
  session.copy(result.data<char>(), dense.data<char>(), bytes_of(view));
  session.synchronize();
  return result;
}

Tensor to_host(const TensorView& view) {
  if (view.device != Device::cuda) throw ValueError("to_host takes a tensor on a CUDA device");
  const auto [begin, end] = span_of(view);
  const Tensor spanned = Tensor::empty({end - begin}, DType::uint8);
  const Session session(view.queue);
  session.copy(spanned.data<char>(), reinterpret_cast<void*>(begin), end - begin);
  session.synchronize();
  TensorView copy = view;
  copy.data = spanned.data<char>() + (reinterpret_cast<std::intptr_t>(view.data) - begin);
  Tensor result(shape_of(view), view.dtype, false);
  copy_elements(copy, result);
  return result;
}

double elapsed_seconds(const CudaQueue& queue, const std::function<void()>& enqueue) {
  return Session(queue).elapsed_seconds(enqueue);
}

}  // namespace tilewright::cuda
