#pragma once

#include <set>
#include <vector>

#include "ir/traverse.h"

namespace tilewright::cuda {

/// The widest access of one thread.
inline constexpr std::int64_t kWideBytes = 16;

/// What generated code may take for granted about addresses. The rest it tests as it runs.
struct Alignment {
  /// The tensors that start at a multiple of kWideBytes.
  std::set<Buffer> tensors;
  /// For some variables, a power of two that divides them.
  ExprMap<std::int64_t> multiples;

  /// Whether an int64 is sure to be a multiple of a power of two up to kWideBytes.
  [[nodiscard]] bool divides(std::int64_t factor, const Expr& value) const;
};

/// A scalar that is a stride or the row length of a tensor, and the cells of one wide access there.
/// A count of rows is never one, so it cannot call for another build.
struct Pitch {
  int scalar;
  std::int64_t cells;
};

std::vector<Pitch> pitches_of(const Program& program);

/// For a bit of each of Program::tensors(), and then of each of `pitches_of`.
Alignment alignment_of(const Program& program, const std::vector<bool>& aligned);

}  // namespace tilewright::cuda
