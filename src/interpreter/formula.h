#pragma once

#include <map>
#include <vector>

#include "interpreter/memory.h"

namespace tilewright::interpreter {

/// The `value` of a tile operation, evaluated a run of cells at a time.
class Formula {
 public:
  Formula(const Expr& value, Slots& slots) { add(value, slots); }

  /// Its value at every cell of `positions`, given each input's elements there.
  [[nodiscard]] Values operator()(const std::vector<Values>& inputs, const Window& positions,
                                  const Bits* variables) const;

 private:
  struct Step {
    Expr expr;
    /// For a constant or a variable.
    ScalarCode scalar;
    /// Earlier steps.
    std::vector<int> operands;
  };

  int add(const Expr& expr, Slots& slots);

  /// The last is the result.
  std::vector<Step> steps_;
  std::map<const ExprNode*, int> step_of_;
};

}  // namespace tilewright::interpreter
