#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "ir/scalar_code.h"
#include "passes/specialize_strides.h"
#include "runtime/inline_array.h"
#include "runtime/views.h"
#include "tilewright/kernel.h"

namespace tilewright {

/// The arguments of one call, in the order of Program::tensors() and Program::scalars().
struct Call {
  struct Memory {
    /// Null for a tensor that the call allocates.
    const TensorView* view;
    Span span;
  };

  Call(std::size_t tensors, std::size_t scalars)
      : data(tensors), memory(tensors), contiguity(tensors), scalars(scalars) {}

  InlineArray<void*, 32> data;
  InlineArray<Memory, 32> memory;
  InlineArray<Contiguity, 32> contiguity;
  InlineArray<Bits, 128> scalars;
  /// The first argument that is on a CUDA device, where all others then are. Null on the host.
  const TensorView* on_device = nullptr;
};

/// What a program asks of its arguments.
class Signature {
 public:
  struct TensorSlot {
    Buffer buffer;
    DType dtype = DType::float32;
    std::int64_t element_bytes = 0;
    /// Its place among the arguments, or -1 if the call allocates it.
    int argument = -1;
    bool written = false;
    /// Whether it has the shape that it declares. Otherwise it is a flat run in its own layout.
    bool shaped = true;
    std::vector<ScalarCode> shape;
    ScalarCode storage_size;
    /// The scalars that take its strides. Empty if it has a layout of its own.
    std::vector<int> strides;
    /// Pairs of a dimension and the symbol that is bound from it.
    std::vector<std::pair<int, int>> binds;
  };

  /// Throws ValueError for a bad `out_idx`, or for a symbol that no argument gives a value.
  Signature(const Program& program, const std::vector<int>& out_idx);

  [[nodiscard]] const std::vector<int>& inputs() const { return inputs_; }
  [[nodiscard]] const std::vector<int>& outputs() const { return outputs_; }
  [[nodiscard]] const std::vector<int>& written_arguments() const { return written_arguments_; }
  [[nodiscard]] const std::vector<TensorSlot>& tensors() const { return tensors_; }
  /// The index into `tensors` of each output, and then of each workspace.
  [[nodiscard]] const std::vector<int>& allocated() const { return allocated_; }
  /// That of a call with row-major tensors.
  [[nodiscard]] std::vector<Contiguity> dense() const;

  [[nodiscard]] Call new_call() const { return {tensors_.size(), scalars_.size()}; }
  /// Checks the arguments and puts them in the call. Throws TypeError or ValueError.
  void bind(std::span<const Argument> arguments, Call& call, bool takes_cuda = false) const;
  /// Makes a view of the right shape stand for a tensor.
  void place(int tensor, const TensorView& view, Call& call) const;
  /// Once the arguments are bound: the size of a tensor, and a new one to stand for it.
  [[nodiscard]] std::int64_t bytes(int tensor, const Call& call) const;
  Tensor allocate(int tensor, bool zeroed, Call& call) const;

  /// The start of a message about a tensor.
  [[nodiscard]] std::string about(const std::string& parameter) const;

 private:
  struct ScalarSlot {
    int argument = 0;
    int scalar = 0;
    DType dtype = DType::int64;
  };

  void choose_outputs(const std::vector<int>& out_idx);
  void add_tensor(const Buffer& buffer, int argument, Slots& slots);
  void bind_symbols(Slots& slots);

  [[nodiscard]] Bits scalar_value(const ScalarSlot& slot, const Argument& argument) const;
  [[nodiscard]] const TensorView& checked_view(const TensorSlot& slot,
                                               const Argument& argument) const;
  void check_devices(Call& call, bool takes_cuda) const;
  [[noreturn]] void refuse_count(std::size_t given) const;
  [[noreturn]] void refuse_view(const TensorSlot& slot, const TensorView* view) const;
  [[noreturn]] void refuse_shape(const TensorSlot& slot, const TensorView& view,
                                 const Call* call) const;

  const Program& program_;
  Exprs scalars_;
  std::vector<int> inputs_;
  std::vector<int> outputs_;
  std::vector<int> written_arguments_;
  std::vector<int> allocated_;
  std::vector<TensorSlot> tensors_;
  std::vector<ScalarSlot> scalar_slots_;
};

}  // namespace tilewright
