#include "tune/bench.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "ir/text.h"
#include "runtime/signature.h"
#include "runtime/views.h"
#include "tilewright/error.h"

namespace tilewright::tune {
namespace {

/// What to put in a cell to see whether it is written. Negative zero changes no result, yet does
/// not survive even sums that cancel, which a larger value would.
Bits marker_of(DType dtype) { return from_double(is_float(dtype) ? -0.0 : 1, dtype); }

std::vector<int> written_arguments(const Kernel& kernel) {
  const Signature signature(kernel.program(), kernel.outputs());
  std::vector<int> written;
  for (const Signature::TensorSlot& slot : signature.tensors()) {
    if (slot.argument >= 0 && slot.written) written.push_back(slot.argument);
  }
  return written;
}

std::string names_of(const Kernel& kernel, const std::vector<int>& parameters) {
  return join(parameters, [&](int index) { return kernel.program().parameters[index].name(); });
}

/// The parameters that `count` results of a reference stand for.
std::vector<int> described_parameters(const Kernel& kernel, std::size_t count) {
  if (count == kernel.outputs().size()) return kernel.outputs();
  std::vector<int> all = kernel.outputs();
  for (const int argument : written_arguments(kernel)) all.push_back(kernel.inputs()[argument]);
  std::sort(all.begin(), all.end());
  if (count == all.size()) return all;
  throw TuningError(cat("the reference returns ", count, " tensors, but the kernel returns (",
                        names_of(kernel, kernel.outputs()), ") and writes (", names_of(kernel, all),
                        "); return one for each of either list, or None for one to ignore"));
}

}  // namespace

Bench::Bench(Workload workload) : workload_(std::move(workload)) {
  for (const Argument& argument : workload_.arguments) {
    const auto* view = std::get_if<TensorView>(&argument);
    if (view != nullptr && view->device != Device::cpu) {
      throw ValueError(
          "autotune checks and times kernels on the CPU, so its tensors must be there");
    }
  }
}

Tensor Bench::copy_argument(int argument) const {
  return copy_of(std::get<TensorView>(workload_.arguments[argument]));
}

void Bench::restore() {
  for (const int argument : std::exchange(dirty_, {})) {
    copy_elements(originals_.at(argument), std::get<TensorView>(workload_.arguments[argument]));
  }
}

void Bench::protect(const std::vector<int>& arguments) {
  restore();
  for (const int argument : arguments) {
    // The kernel refuses arguments that are missing or of the wrong kind.
    if (argument >= std::ssize(workload_.arguments)) continue;
    const auto* view = std::get_if<TensorView>(&workload_.arguments[argument]);
    if (view == nullptr || view->rank < 0 || !view->writable || view->device != Device::cpu)
      continue;
    if (!originals_.contains(argument)) originals_.emplace(argument, copy_of(*view));
    dirty_.push_back(argument);
  }
}

void Bench::protect_all() {
  std::vector<int> all(workload_.arguments.size());
  std::iota(all.begin(), all.end(), 0);
  protect(all);
}

Results Bench::run(const Kernel& kernel) {
  const std::vector<int> written = written_arguments(kernel);
  protect(written);
  const std::vector<Tensor> outputs = kernel.run(workload_.arguments);
  Results results;
  for (std::size_t i = 0; i < outputs.size(); ++i) results[kernel.outputs()[i]] = outputs[i];
  for (const int argument : written) {
    results[kernel.inputs()[argument]] = copy_argument(argument);
  }
  return results;
}

Results Bench::run_reference(const Kernel& kernel) {
  protect_all();
  const Workload::Results returned = workload_.reference();
  if (workload_.check) return {};
  const std::vector<int> parameters = described_parameters(kernel, returned.size());
  Results results;
  for (std::size_t i = 0; i < returned.size(); ++i) {
    if (returned[i]) results[parameters[i]] = copy_of(*returned[i]);
  }
  for (const int argument : returned.empty() ? written_arguments(kernel) : std::vector<int>{}) {
    if (!originals_.contains(argument)) continue;
    results[kernel.inputs()[argument]] = copy_argument(argument);
  }
  return results;
}

Trial Bench::trial(const Kernel& kernel) {
  return {[this, kernel] { kernel.run(workload_.arguments); },
          [this, written = written_arguments(kernel)] { protect(written); }};
}

Trial Bench::reference_trial() {
  return {[this] { workload_.reference(); }, [this] { protect_all(); }};
}

std::vector<std::int64_t> Bench::unwritten(const Kernel& kernel, Results results, int parameter,
                                           std::vector<std::int64_t> places) {
  const DType dtype = results.at(parameter).view().dtype;
  const Bits marker = marker_of(dtype);
  const auto cell = [&](std::int64_t place) {
    return results.at(parameter).data<char>() + place * size_of(dtype);
  };
  const auto is_marked = [&](auto place) { return read_element(cell(place), dtype) == marker; };
  std::erase_if(places, is_marked);  // a negative zero that the kernel made itself
  if (places.empty()) return places;

  // With the outputs as arguments too, the places can be marked before the call.
  restore();
  std::vector<Argument> arguments(kernel.program().parameters.size());
  for (std::size_t i = 0; i < kernel.inputs().size(); ++i) {
    arguments[kernel.inputs()[i]] = workload_.arguments[i];
  }
  for (const int output : kernel.outputs()) {
    const TensorView made = results.at(output);
    results[output] = Tensor(shape_of(made), made.dtype, true);
  }
  for (const int argument : written_arguments(kernel)) {
    results[kernel.inputs()[argument]] = copy_argument(argument);
  }
  for (const auto& [index, tensor] : results) arguments[index] = tensor.view();
  for (const std::int64_t place : places) write_element(cell(place), dtype, marker);
  try {
    Kernel(kernel.program(), {.target = kernel.target()}).run(arguments);
  } catch (const KernelError&) {
    return {};  // it used a marker as an index, so it does not pass those cells by
  }
  std::erase_if(places, [&](auto place) { return !is_marked(place); });
  return places;
}

}  // namespace tilewright::tune
