#include "check/marks.h"

#include <algorithm>

namespace tilewright::checker {
namespace {

Marks propagate_select(const Exprs& operands, std::int64_t cells, Leaves& leaves) {
  Marks result = propagate(operands[0], cells, leaves);
  std::optional<Values> condition;
  // An arm that loads may be out of range where it is not chosen.
  if (operands[1]->reads || operands[2]->reads) condition = leaves.values(operands[0]);
  for (const bool side : {true, false}) {
    const auto chooses = [&](Bits value) { return (value != 0) == side; };
    if (condition && std::none_of(condition->begin(), condition->end(), chooses)) continue;
    const Marks arm = propagate(operands[side ? 1 : 2], cells, leaves);
    if (any_mark(arm) == 0) continue;
    if (!condition) condition = leaves.values(operands[0]);
    for (std::int64_t i = 0; condition && i < cells; ++i) {
      if (chooses((*condition)[i])) result[i] = std::max(result[i], arm[i]);
    }
  }
  return result;
}

/// The value of either operand that makes the other irrelevant.
std::optional<Bits> settling_value(const Expr& call) {
  if (is_float(call.dtype())) return std::nullopt;
  if (call.is(Op::bit_and) || call.is(Op::mul)) return 0;
  if (call.is(Op::bit_or) && call.dtype() == DType::boolean) return 1;
  return std::nullopt;
}

}  // namespace

Mark any_mark(const Marks& marks) {
  const auto found = std::find_if(marks.begin(), marks.end(), [](Mark mark) { return mark != 0; });
  return found == marks.end() ? 0 : *found;
}

Marks propagate(const Expr& formula, std::int64_t cells, Leaves& leaves) {
  if (formula.is(ExprKind::constant) || formula.is(ExprKind::position)) return Marks(cells);
  if (!formula.is(ExprKind::call)) return leaves.marks(formula);
  const Exprs& operands = formula->operands;
  if (formula.is(Op::select)) return propagate_select(operands, cells, leaves);

  Marks first = propagate(operands[0], cells, leaves);
  if (operands.size() == 1) return first;
  Marks second = propagate(operands[1], cells, leaves);
  if (const std::optional<Bits> settling = settling_value(formula)) {
    for (const int side : {0, 1}) {
      const Marks& own = side == 0 ? first : second;
      Marks& other = side == 0 ? second : first;
      std::optional<Values> values;
      for (std::int64_t i = 0; i < cells; ++i) {
        if (own[i] != 0 || other[i] == 0) continue;
        if (!values && !(values = leaves.values(operands[side]))) break;
        if ((*values)[i] == *settling) other[i] = 0;
      }
    }
  }
  for (std::int64_t i = 0; i < cells; ++i) first[i] = std::max(first[i], second[i]);
  return first;
}

}  // namespace tilewright::checker
