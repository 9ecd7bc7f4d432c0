#include "check/setting.h"

#include <algorithm>

#include "check/drop_snapshots.h"
#include "check/lift_loops.h"
#include "ir/text.h"
#include "tilewright/compare.h"

namespace tilewright::checker {
namespace {

const Architecture& require_ascend(const Architecture& chip) {
  if (chip.kind == Architecture::Kind::ascend) return chip;
  throw ValueError(cat("'", chip.name, "' is not an Ascend chip; the chips are 910b, a3 and 950"));
}

Program as_on_chip(Program program) {
  for (Launch& launch : program.launches) {
    drop_snapshots(launch);
    lift_parallel_loops(launch);
  }
  return program;
}

}  // namespace

Setting::Stage::Stage(const Launch& launch, const Setting& setting)
    : launch(launch),
      placement(launch),
      plan(launch, placement, setting.program.ascend, setting.chip,
           [&](const Expr& extent) { return setting.size(extent); }),
      cores(placement.takes_cube() ? setting.chip.matrix_cores : setting.chip.vector_cores) {}

Setting::Setting(const Kernel& kernel, std::span<const Argument> arguments,
                 const Architecture& chip)
    : chip(require_ascend(chip)),
      program(as_on_chip(kernel.program())),
      values(program),
      arguments_(arguments),
      signature_(program, kernel.outputs()) {
  Call call = signature_.new_call();
  signature_.bind(arguments, call);
  std::size_t slot = 0;
  for (const Expr& scalar : program.scalars()) scalars_[scalar] = call.scalars[slot++];
  for (const Launch& launch : program.launches) stages.emplace_back(launch, *this);
}

std::optional<std::int64_t> Setting::size(const Expr& extent) const {
  const auto changes = [&](const Expr& part) {
    return part.is(ExprKind::load) || (part.is(ExprKind::variable) && !scalars_.contains(part));
  };
  if (contains(extent, changes)) return std::nullopt;
  return evaluate(extent, [&](const Expr& scalar) { return scalars_.at(scalar); });
}

bool Setting::fits() const {
  return std::all_of(stages.begin(), stages.end(),
                     [](const Stage& stage) { return stage.plan.fits(); });
}

bool Setting::is_returned(int tensor) const {
  const std::size_t given = signature_.tensors().size() - program.workspaces.size();
  return static_cast<std::size_t>(tensor) < given && signature_.tensors()[tensor].argument < 0;
}

void Setting::run(std::span<Observer* const> observers) {
  Call call = signature_.new_call();
  signature_.bind(arguments_, call);
  std::deque<Tensor> own;
  for (int tensor = 0; const Signature::TensorSlot& slot : signature_.tensors()) {
    const bool has_values = values.has_values(slot.buffer);
    if (slot.argument < 0) {
      own.push_back(signature_.allocate(tensor, has_values, call));
    } else if (has_values &&
               (slot.written || call.memory[tensor].span.begin % slot.element_bytes != 0)) {
      own.push_back(tune::copy_of(*call.memory[tensor].view));
      signature_.place(tensor, own.back().view(), call);
    }
    ++tensor;
  }
  interpreter::observe(program, {call.data.span(), call.scalars.span()}, observers,
                       [&](const Buffer& buffer) { return values.has_values(buffer); });
}

}  // namespace tilewright::checker
