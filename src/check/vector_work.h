#pragma once

#include <optional>

#include "tilewright/program.h"

namespace tilewright::checker {

/// What the vector unit has to do for a tile operation. Estimates, all of them.
struct VectorWork {
  explicit VectorWork(const TileOp& op);

  /// Passes over the cells, each as long as an addition.
  int passes = 0;
  /// Whole tiles that it needs for values in between.
  int temporaries = 0;
  /// The bytes of a cell as it is worked on.
  int width = 1;
  /// A dtype that the unit has no arithmetic for, and that is widened first.
  std::optional<DType> widened;
  /// Whether it does arithmetic on int64 cells, which becomes a scalar loop.
  bool is_scalar = false;
};

}  // namespace tilewright::checker
