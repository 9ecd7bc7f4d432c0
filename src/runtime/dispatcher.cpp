#include "runtime/dispatcher.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "ir/text.h"
#include "runtime/cuda_driver.h"
#include "runtime/memory.h"

namespace tilewright {
namespace {

Program verified(Program program) {
  verify(program);
  return program;
}

bool is_misaligned(const Signature::TensorSlot& slot, const Call::Memory& memory) {
  return (memory.span.begin & (slot.element_bytes - 1)) != 0;
}

void copy_bytes(const TensorView& to, Span from) {
  const auto* source = reinterpret_cast<const void*>(from.begin);
  if (to.device == Device::cuda) {
    cuda::Session(to.queue).copy(to.data, source, from.end - from.begin);
  } else {
    std::memcpy(to.data, source, from.end - from.begin);
  }
}

}  // namespace

Dispatcher::Dispatcher(Program program, const std::vector<int>& out_idx, const Backend& backend,
                       std::int64_t prove_from_bytes, const Backend* for_cuda)
    : program_(verified(std::move(program))),
      signature_(program_, out_idx),
      proofs_(program_, prove_from_bytes),
      variants_(program_, backend) {
  if (for_cuda != nullptr) cuda_variants_.emplace(program_, *for_cuda);
  for (int tensor = 0; const Signature::TensorSlot& slot : signature_.tensors()) {
    if (slot.argument >= 0) given_.push_back(tensor);
    if (slot.argument >= 0 && slot.written) written_.push_back(tensor);
    ++tensor;
  }
}

std::vector<Tensor> Dispatcher::run(std::span<const Argument> arguments) {
  Call call = signature_.new_call();
  signature_.bind(arguments, call, cuda_variants_.has_value());

  std::vector<Tensor> made;
  made.reserve(signature_.allocated().size());
  for (const int tensor : signature_.allocated()) {
    made.push_back(signature_.allocate(tensor, !coverage(tensor, call).complete, call));
  }
  if (may_need_copies(call)) {
    run_with_copies(call);
  } else {
    execute(call);
  }
  made.resize(signature_.outputs().size());
  return made;
}

const Executable& Dispatcher::executable(const Call& call) {
  return (call.on_device != nullptr ? *cuda_variants_ : variants_).get(call.contiguity.span());
}

void Dispatcher::execute(const Call& call) {
  executable(call).run({call.data.span(), call.scalars.span(),
                        call.on_device != nullptr ? &call.on_device->queue : nullptr});
}

Coverage Dispatcher::coverage(int tensor, const Call& call) {
  const std::int64_t bytes = signature_.bytes(tensor, call);
  // A layout of its own may have padding, which no statement writes.
  if (!signature_.tensors()[tensor].shaped || bytes >= kBeyondAnyMemory) return {};
  return proofs_.of(tensor, bytes, call.scalars.span());
}

bool Dispatcher::may_need_copies(const Call& call) const {
  bool suspect = false;
  for (const int tensor : given_) {
    suspect |= is_misaligned(signature_.tensors()[tensor], call.memory[tensor]);
  }
  for (const int written : written_) {
    const auto& [view, span] = call.memory[written];
    suspect |= call.contiguity[written] != Contiguity::dense && overlaps_itself(*view);
    for (const int other : given_) {
      suspect |= other != written && span.meets(call.memory[other].span);
    }
  }
  return suspect;
}

void Dispatcher::refuse_overlapping_writes(const Call& call) const {
  const auto name_of = [&](int tensor) { return signature_.tensors()[tensor].buffer->name; };
  for (const int written : written_) {
    const TensorView& view = *call.memory[written].view;
    if (overlaps_itself(view)) {
      throw ValueError(cat(signature_.about(name_of(written)),
                           " is written, but its elements overlap: it has shape ",
                           format_shape(shape_of(view)), " and strides ",
                           format_shape({view.strides.data(), shape_of(view).size()})));
    }
    for (const int other : written_) {
      if (other > written && overlaps(view, *call.memory[other].view)) {
        throw ValueError(cat(signature_.about(name_of(written)), " overlaps argument '",
                             name_of(other), "', and the kernel writes both"));
      }
    }
  }
}

void Dispatcher::stage(int tensor, Call& call, std::list<Stage>& stages) const {
  const auto [original, span] = call.memory[tensor];
  const std::int64_t spanned = (span.end - span.begin) / size_of(original->dtype);
  Stage& stage = stages.emplace_back(Stage{tensor, original});
  if (call.on_device != nullptr || spanned <= original->elements()) {
    // Keeping the strides keeps the variant, and a broadcast stays small.
    const TensorView& beside = call.on_device != nullptr ? *call.on_device : *original;
    stage.memory = Tensor({&spanned, 1}, original->dtype, false, beside);
    copy_bytes(stage.memory, span);
    stage.view = *original;
    stage.view.data =
        stage.memory.data<char>() + (reinterpret_cast<std::intptr_t>(original->data) - span.begin);
  } else {
    stage.memory = Tensor(shape_of(*original), original->dtype, false);
    stage.view = stage.memory;
    copy_elements(*original, stage.view);
  }
  signature_.place(tensor, stage.view, call);
}

void Dispatcher::run_with_copies(Call& call) {
  refuse_overlapping_writes(call);
  const std::vector<Signature::TensorSlot>& slots = signature_.tensors();
  std::list<Stage> stages;
  for (const int tensor : given_) {
    if (!is_misaligned(slots[tensor], call.memory[tensor])) continue;
    if (call.on_device != nullptr) {
      throw ValueError(signature_.about(slots[tensor].buffer->name) +
                       " is not aligned to its elements, as it must be on a CUDA device");
    }
    stage(tensor, call, stages);
  }

  std::vector<std::pair<int, int>> in_place;
  for (const int read : given_) {
    for (const int written : written_) {
      const TensorView& source = *call.memory[read].view;
      const TensorView& target = *call.memory[written].view;
      if (slots[read].written || !overlaps(source, target)) continue;
      if (slots[read].shaped && identical(source, target) && coverage(written, call).written_once) {
        in_place.emplace_back(read, written);
      } else {
        stage(read, call, stages);
      }
    }
  }
  // A copy may change the variant, whose answers may differ: so either all stay in place, or none.
  const auto allowed = [&](const std::pair<int, int>& pair) {
    return executable(call).runs_in_place(pair.first, pair.second);
  };
  if (!std::all_of(in_place.begin(), in_place.end(), allowed)) {
    for (const auto& [read, written] : in_place) stage(read, call, stages);
  }

  execute(call);
  for (const Stage& stage : stages) {
    if (slots[stage.tensor].written) copy_elements(stage.view, *stage.original);
  }
}

}  // namespace tilewright
