#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "tilewright/program.h"
#include "tilewright/tensor.h"

namespace tilewright {

/// `automatic` lets the tensors choose.
enum class Target : std::uint8_t { automatic, cpu, interpreter, cuda };

/// Takes "auto", "npuir", "cpu", "cuda" and "interpreter". Throws ValueError for any other name.
Target parse_target(std::string_view name);

struct CompileOptions {
  /// Parameters that a call allocates and returns instead of taking. Negative ones count from the
  /// end. They hold zero wherever the kernel does not write.
  std::vector<int> out_idx = {};
  Target target = Target::automatic;
};

using Argument = std::variant<TensorView, std::int64_t, double>;

/// A callable program. Copies share the compiled code, and calls from several threads are safe.
///
/// Native code is built at the first call, and again only for a new pattern of strides. A
/// read-only argument that overlaps a written one behaves as if it were copied first.
class Kernel {
 public:
  /// Throws ValueError for a bad `out_idx`.
  Kernel(Program program, const CompileOptions& options);

  /// Returns the `out_idx` tensors, in that order. Throws TypeError or ValueError for a wrong
  /// argument, KernelError for a fault, and CompileError if native code cannot be built.
  /// On CUDA tensors it only queues the work, so a fault is thrown later: see tilewright/cuda.h.
  std::vector<Tensor> run(std::span<const Argument> arguments) const;

  template <class... Arguments>
  std::vector<Tensor> operator()(const Arguments&... arguments) const {
    const std::array<Argument, sizeof...(Arguments)> all{to_argument(arguments)...};
    return run(all);
  }

  /// Builds the native code for contiguous tensors now.
  void prepare() const;
  /// The code for contiguous tensors; for the interpreter, the text form of the program.
  [[nodiscard]] std::string source(Target target = Target::cpu) const;

  [[nodiscard]] Target target() const { return target_; }
  [[nodiscard]] const Program& program() const;
  /// Indices into the program's parameters: of those that a call takes, and of those it returns.
  [[nodiscard]] const std::vector<int>& inputs() const;
  [[nodiscard]] const std::vector<int>& outputs() const;
  /// The places among a call's arguments of the tensors that it may write.
  [[nodiscard]] const std::vector<int>& written_arguments() const;

 private:
  static Argument to_argument(const TensorView& view) { return view; }
  static Argument to_argument(std::integral auto value) { return static_cast<std::int64_t>(value); }
  static Argument to_argument(double value) { return value; }

  struct State;
  std::shared_ptr<State> state_;
  Target target_;
};

inline Kernel compile(Program program, const CompileOptions& options = {}) {
  return {std::move(program), options};
}

}  // namespace tilewright
