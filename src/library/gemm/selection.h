// Which kernel a product runs on: its stored winner, or else the cost model's choice.
#pragma once

#include <optional>
#include <vector>

#include "tilewright/gemm.h"
#include "tilewright/ops.h"
#include "tilewright/winners.h"

namespace tilewright::gemm {

/// The CPU, with the threads that a call would have now.
Architecture this_cpu();

inline int device_of(const TensorView& view) {
  return view.device == Device::cuda ? view.queue.device : kCpu;
}
Architecture architecture_of(int device);
/// What stored winners call it.
std::string machine_of(int device);

/// The format in which this CPU reads matrices of a blocked order.
ops::Format format_of(const Matrix& matrix);
/// Throws ValueError unless `format` is that one.
void check_format(std::string_view subject, const ops::Format& format, DType dtype);

/// The problem that stands for this one. Groups of free shapes never recur exactly, so they count
/// one by one, with their sizes rounded up to powers of two.
Problem representative(Problem problem);

/// On this machine. Problems that differ only in their vectors share a winner.
tune::WinnerKey winner_key(const Problem& problem, int device = kCpu);
/// What the store calls a schedule of a problem.
std::string winner_name(const Problem& problem, const Schedule& schedule);

struct Selection {
  Problem problem;
  Schedule schedule;
  /// Whether it is a stored winner.
  bool tuned = false;
};

/// The stored winners that hold on this machine, and that this release has kernels for.
std::vector<Selection> stored_winners();

/// Looks at the store's file anew.
Selection select(const Problem& problem, int device = kCpu);

struct SelectedKernel {
  Entry entry;
  const Kernel* kernel = nullptr;
};

/// `select`, remembered for the latest few thousand problems. `packed` is the format of an operand
/// in the order of that name, which is checked.
SelectedKernel select_kernel(const Problem& problem, const ops::Format& packed = {},
                             int device = kCpu);

/// What `select_kernel` remembers of a device, the earliest first.
std::vector<Selection> remembered_selections(int device = kCpu);
/// Makes it look at the store again.
void forget_selections();

}  // namespace tilewright::gemm
