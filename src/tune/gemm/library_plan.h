#pragma once

#include <vector>

#include "library/gemm/selection.h"
#include "tilewright/gemm_tools.h"

namespace tilewright::tune {

/// The kernels of one operation in a generated library, and when each runs.
struct PlannedFamily : KernelFamily {
  std::vector<gemm::Selection> winners;
  /// For each class of sizes, in the order of tiles/standalone/tilewright_gemm.h.
  std::vector<gemm::Schedule> by_class;
};

struct LibraryPlan {
  std::vector<PlannedFamily> families;
  int winners_left_out = 0;
};

/// What `generate_library` writes.
LibraryPlan plan_library(const KernelFilter& filter, bool all);

}  // namespace tilewright::tune
