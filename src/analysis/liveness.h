#pragma once

#include "analysis/footprint.h"

namespace tilewright {

/// The cells that may still be read, for a walk from the end of a block to its start.
class Liveness {
 public:
  /// Steps back over a statement.
  void step_over(const Stmt& stmt, const Facts& facts) { prepend(stmt, rest_, facts); }
  /// Given what is live after a statement, what is live at the end of each block inside it.
  [[nodiscard]] Liveness inside(const Stmt& stmt, const Facts& facts) const;
  void add(const Buffer& buffer, const Box& box, const Facts& facts);

  /// The live cells of a buffer lie in these boxes.
  [[nodiscard]] const std::vector<Box>& of(const Buffer& buffer) const;
  /// Tensors are always live.
  [[nodiscard]] bool overlaps(const Buffer& buffer, const Box& box, const Facts& facts) const;

 private:
  Footprint rest_;
};

}  // namespace tilewright
