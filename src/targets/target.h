#pragma once

#include <memory>
#include <span>
#include <string>

#include "tilewright/program.h"

namespace tilewright {

struct CudaQueue;

/// The checked arguments of one call, in the order of Program::tensors() and Program::scalars().
/// No written tensor overlaps another tensor, unless Executable::runs_in_place allows it.
struct Frame {
  std::span<void* const> tensors;
  std::span<const Bits> scalars;
  /// Null if the tensors are in the host's memory.
  const CudaQueue* queue = nullptr;
};

class Executable {
 public:
  virtual ~Executable() = default;

  /// Does now what the first call on aligned tensors would have left to do.
  virtual void prepare() const {}

  /// Throws KernelError for a fault.
  virtual void run(const Frame& frame) const = 0;

  /// Whether tensor `read` may be the very memory of tensor `written`, provided that no cell is
  /// written twice: each cell of `read` is read only just before the same cell is written.
  [[nodiscard]] virtual bool runs_in_place(int /*read*/, int /*written*/) const { return false; }
};

/// One way to run programs.
struct Backend {
  std::string (*source)(const Program& program);
  std::unique_ptr<Executable> (*build)(const Program& program);
};

extern const Backend kCpuBackend;
extern const Backend kCudaBackend;
extern const Backend kInterpreterBackend;

}  // namespace tilewright
