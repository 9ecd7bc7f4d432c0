#pragma once

#include <cstdint>
#include <memory>

#include "tilewright/program.h"

namespace tilewright {

struct Linear;

/// Both ends are included. The extreme values of int64 stand for "unbounded".
struct Interval {
  std::int64_t low = INT64_MIN;
  std::int64_t high = INT64_MAX;
};

/// What is known about the integer variables at one point of a program. Cheap to copy.
///
/// Proofs take int64 arithmetic not to overflow, except where ExprNode::wraps() says that it may.
class Facts {
 public:
  /// Knows nothing.
  Facts() = default;
  /// What holds throughout a launch.
  Facts(const Program& program, const Launch& launch);

  /// With `var` in [start, stop).
  [[nodiscard]] Facts with_range(const Expr& var, const Expr& start, const Expr& stop) const;
  /// With a condition known to be true.
  [[nodiscard]] Facts assuming(const Expr& condition) const;
  /// What holds in child number `child` of a statement, and after a statement.
  [[nodiscard]] Facts inside(const Stmt& stmt, std::size_t child = 0) const;
  [[nodiscard]] Facts after(const Stmt& stmt) const;

  /// False means "not known".
  [[nodiscard]] bool proves(const Expr& condition) const;
  [[nodiscard]] bool equal(const Expr& a, const Expr& b) const;
  [[nodiscard]] Interval range(const Expr& value) const;
  /// Puts index arithmetic in a canonical form, and drops the branches that cannot be taken.
  [[nodiscard]] Expr simplify(const Expr& expr) const;

 private:
  struct Fact;
  class Prover;

  /// With a form known not to be negative.
  [[nodiscard]] Facts with(const Linear& form) const;
  [[nodiscard]] Interval range(const Linear& form) const;
  [[nodiscard]] Interval range_by_structure(const Expr& atom) const;

  std::shared_ptr<const Fact> newest_;
};

}  // namespace tilewright
