#pragma once

#include <vector>

#include "bindings.h"
#include "dlpack.h"
#include "tilewright/kernel.h"

namespace tilewright::python {

/// How the objects of one Python type give up their memory.
struct TensorType {
  enum class Protocol : std::uint8_t { none, exchange_api, numpy, capsule };

  Protocol protocol = Protocol::none;
  bool is_torch = false;
  const dlpack::ExchangeApi* api = nullptr;
};

TensorType tensor_type(PyTypeObject* type);

/// The memory of a tensor argument, valid while the object and `owners` live. Throws TypeError or
/// ValueError, with the parameter's name, for one that a kernel could not read correctly.
TensorView view_of(nb::handle object, const TensorType& type, const std::string& name,
                   std::vector<nb::object>& owners);

/// The tensor of a tilewright.ops.Packed, or else the object itself.
nb::object packed_data(nb::handle object);

/// Lets autograd notice that a tensor which it saved for a backward pass has been overwritten.
void mark_written(nb::handle tensor);

/// Where a library's work on a CUDA device goes now. A plain DLPack producer has put it in order
/// with the legacy default stream.
CudaQueue current_queue(const TensorType& type, int device);
/// The torch tensor that the queue's allocator made. Throws TypeError if it was not PyTorch's.
nb::object wrap_cuda_output(const Tensor& tensor);

/// The arguments of one call, valid while this and the objects live.
struct Arguments {
  std::vector<Argument> arguments;
  std::vector<nb::object> owners;
  TensorType output_type;
};

Arguments read_arguments(const Kernel& kernel, const nb::tuple& objects);

/// Shares the memory with a new torch tensor if `like` is a torch type, or else a NumPy array.
nb::object wrap_output(Tensor tensor, const TensorType& like);

}  // namespace tilewright::python
