// CUDA tensors: whose stream a call uses, and whose allocator.

#include "tilewright/cuda.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "gil.h"
#include "tensors.h"

namespace tilewright::python {
namespace {

nb::object glue(const char* function) {
  // Not a guarded static: importing may release the GIL.
  static nb::handle module;
  if (!module.is_valid()) module = nb::module_::import_("tilewright.cuda").release();
  return module.attr(function);
}

nb::list shape_list(const TensorView& view) {
  nb::list shape;
  for (int dim = 0; dim < view.rank; ++dim) shape.append(view.shape[dim]);
  return shape;
}

/// Keeps a torch tensor alive for as long as its memory is in use.
struct TorchOwner {
  nb::handle tensor;

  void operator()(void* /*memory*/) const {
    const nb::gil_scoped_acquire held;
    tensor.dec_ref();
  }
};

/// Outputs are then PyTorch's own tensors, so graph capture and `record_stream` know of them.
std::shared_ptr<void> allocate_with_torch(const TensorView& wanted) {
  const nb::gil_scoped_acquire held;
  nb::object tensor =
      glue("_empty")(shape_list(wanted), std::string(name(wanted.dtype)), wanted.queue.device);
  void* memory = reinterpret_cast<void*>(nb::cast<std::uintptr_t>(tensor.attr("data_ptr")()));
  return {memory, TorchOwner{tensor.release()}};
}

}  // namespace

CudaQueue current_queue(const TensorType& type, int device) {
  CudaQueue queue{device};
  if (type.is_torch) {
    queue.stream = reinterpret_cast<void*>(nb::cast<std::uintptr_t>(glue("_stream")(device)));
    queue.allocate = allocate_with_torch;
  } else if (type.api != nullptr &&
             type.api->current_stream(dlpack::kCuda, device, &queue.stream) != 0) {
    throw nb::python_error();
  }
  return queue;
}

nb::object wrap_cuda_output(const Tensor& tensor) {
  const auto* owner = std::get_deleter<TorchOwner>(tensor.memory());
  if (owner == nullptr) {
    throw TypeError(
        "a result on a CUDA device is a torch tensor, so the first tensor given must be one; with "
        "other libraries, pass the outputs as arguments");
  }
  const nb::tuple shape(shape_list(tensor.view()));
  return owner->tensor.attr("shape").equal(shape) ? nb::borrow(owner->tensor)
                                                  : owner->tensor.attr("view")(shape);
}

void bind_cuda(nb::module_& module) {
  using cuda::Machine;
  using ReleaseGil = nb::call_guard<WithoutGil>;
  nb::class_<Machine::Device>(module, "CudaDevice")
      .def_ro("name", &Machine::Device::name)
      .def_ro("architecture", &Machine::Device::architecture);
  nb::class_<Machine>(module, "CudaMachine")
      .def_ro("driver", &Machine::driver)
      .def_ro("driver_problem", &Machine::driver_problem)
      .def_ro("devices", &Machine::devices)
      .def_ro("compiler", &Machine::compiler)
      .def_ro("compiler_problem", &Machine::compiler_problem);
  module.def("describe_cuda", cuda::describe_machine);
  module.def("cuda_synchronize", cuda::synchronize, ReleaseGil());
  module.def("raise_cuda_faults", cuda::raise_faults);
  module.def("add_cuda_library_folder", [](const nb::bytes& folder) {
    cuda::add_library_folder({folder.c_str(), folder.size()});
  });
  module.def("cubin", [](const std::string& source, int architecture) {
    std::string code;
    {
      const WithoutGil released;
      code = cuda::cubin(source, architecture);
    }
    return nb::bytes(code.data(), code.size());
  });
}

}  // namespace tilewright::python
