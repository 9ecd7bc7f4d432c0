#include "interpreter/formula.h"

#include <algorithm>
#include <array>

#include "ir/scalar_ops.h"

namespace tilewright::interpreter {
namespace {

constexpr std::int64_t kRun = 512;

void fill_positions(const Extents& extents, std::size_t axis, std::int64_t first,
                    std::int64_t count, Bits* out) {
  std::int64_t inner = 1;
  for (std::size_t later = axis + 1; later < extents.size(); ++later) inner *= extents[later];
  for (std::int64_t i = 0; i < count; ++i) out[i] = (first + i) / inner % extents[axis];
}

}  // namespace

int Formula::add(const Expr& expr, Slots& slots) {
  if (const auto known = step_of_.find(expr.get()); known != step_of_.end()) return known->second;
  if (expr.is(ExprKind::load)) throw InternalError("a formula holds the load " + to_string(expr));
  Step step{expr};
  if (expr.is(ExprKind::constant) || expr.is(ExprKind::variable)) step.scalar = {expr, slots};
  for (const Expr& operand : expr->operands) step.operands.push_back(add(operand, slots));
  steps_.push_back(std::move(step));
  return step_of_[expr.get()] = static_cast<int>(steps_.size()) - 1;
}

Values Formula::operator()(const std::vector<Values>& inputs, const Window& positions,
                           const Bits* variables) const {
  const std::int64_t cells = positions.cells();
  const std::int64_t run = std::min(cells, kRun);
  Values result(cells);
  Values rows(steps_.size() * run);
  for (std::int64_t first = 0; first < cells; first += run) {
    const std::int64_t count = std::min(run, cells - first);
    for (std::size_t i = 0; i < steps_.size(); ++i) {
      const Step& step = steps_[i];
      Bits* out = i + 1 == steps_.size() ? &result[first] : &rows[i * run];
      if (step.expr.is(ExprKind::element)) {
        const Values& input = inputs[step.expr->value];
        if (std::ssize(input) != cells) throw InternalError("a formula's inputs differ in size");
        std::copy_n(&input[first], count, out);
      } else if (step.expr.is(ExprKind::position)) {
        fill_positions(positions.extents, step.expr->value, first, count, out);
      } else if (step.expr.is(ExprKind::call)) {
        std::array<const Bits*, 3> operands{};
        for (int k = 0; const int operand : step.operands) operands[k++] = &rows[operand * run];
        apply_call(*step.expr.get(), {operands.data(), step.operands.size()}, out, count);
      } else {
        std::fill_n(out, count, step.scalar(variables));
      }
    }
  }
  return result;
}

}  // namespace tilewright::interpreter
