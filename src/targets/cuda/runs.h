#pragma once

#include <vector>

#include "analysis/effects.h"

// A thread takes a few consecutive iterations of an innermost dealt loop. Their accesses to
// consecutive cells form a run, which can move as a whole between memory and a small array.

namespace tilewright::cuda {

/// The dimension along which consecutive values of `var` reach consecutive cells, at least within
/// a block of a blocked layout. Otherwise -1.
int run_dimension(const Access& access, const Expr& var);

struct Run : Access {
  /// Where the access happens. If it does in two iterations, it does in all between them.
  Expr condition;
  /// The array. Where a load does not happen, it holds zero.
  Buffer cells;
};

/// A loop's body as three steps: load runs, work on the arrays, store runs.
struct RunPlan {
  std::vector<Run> loads;
  Block body;
  std::vector<Run> stores;
};

/// `cell` is the place of an iteration in its run of `length`. The iterations must be independent.
RunPlan find_runs(const For& loop, const Expr& cell, int length,
                  const std::function<bool(const Buffer&)>& is_in_memory);

}  // namespace tilewright::cuda
