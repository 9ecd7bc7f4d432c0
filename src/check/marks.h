#pragma once

#include "check/findings.h"

namespace tilewright::checker {

/// Zero for a cell or a value that is well defined. Any other number says why it is not.
using Mark = Bits;
using Marks = Values;

/// The ends of a formula, each as one entry for every cell that the formula is worked out for.
class Leaves {
 public:
  /// Of a variable, a load or an element.
  virtual Marks marks(const Expr& leaf) = 0;
  /// Of any part of the formula; nothing if this run does not know them.
  virtual std::optional<Values> values(const Expr& part) = 0;

 protected:
  ~Leaves() = default;
};

/// A result is marked if an operand is, unless another operand settles it alone: the condition of
/// a select, an integer zero in a product or a conjunction, or true in a disjunction. A float zero
/// settles nothing, because what it multiplies may be NaN.
Marks propagate(const Expr& formula, std::int64_t cells, Leaves& leaves);

/// The first that is not zero, or zero.
Mark any_mark(const Marks& marks);

}  // namespace tilewright::checker
