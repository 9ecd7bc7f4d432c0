#include "tilewright/kernel.h"

#include <utility>

#include "ir/text.h"
#include "runtime/dispatcher.h"

namespace tilewright {
namespace {

const Backend& backend_of(Target target) {
  if (target == Target::cuda) return kCudaBackend;
  return target == Target::interpreter ? kInterpreterBackend : kCpuBackend;
}

bool takes_cuda(Target target) { return target == Target::automatic || target == Target::cuda; }

}  // namespace

Target parse_target(std::string_view name) {
  if (name == "auto" || name == "npuir") return Target::automatic;
  if (name == "cpu") return Target::cpu;
  if (name == "cuda") return Target::cuda;
  if (name == "interpreter") return Target::interpreter;
  throw ValueError(
      cat("unknown target '", name, "'; the targets are auto, npuir, cpu, cuda and interpreter"));
}

struct Kernel::State : Dispatcher {
  using Dispatcher::Dispatcher;
};

Kernel::Kernel(Program program, const CompileOptions& options)
    : state_(std::make_shared<State>(std::move(program), options.out_idx,
                                     backend_of(options.target), Proofs::kWorthwhileBytes,
                                     takes_cuda(options.target) ? &kCudaBackend : nullptr)),
      target_(options.target) {}

std::vector<Tensor> Kernel::run(std::span<const Argument> arguments) const {
  return state_->run(arguments);
}

void Kernel::prepare() const { state_->prepare(); }

std::string Kernel::source(Target target) const {
  return backend_of(target).source(specialize_strides(program(), state_->signature().dense()));
}

const Program& Kernel::program() const { return state_->program(); }
const std::vector<int>& Kernel::inputs() const { return state_->signature().inputs(); }
const std::vector<int>& Kernel::outputs() const { return state_->signature().outputs(); }

const std::vector<int>& Kernel::written_arguments() const {
  return state_->signature().written_arguments();
}

}  // namespace tilewright
