#include "check/value_slice.h"

#include <algorithm>
#include <utility>

namespace tilewright::checker {

ValueSlice::ValueSlice(const Program& program) {
  std::vector<const Stmt*> statements;
  for (const Launch& launch : program.launches) {
    walk(launch.body, [&](const Stmt& stmt) {
      statements.push_back(&stmt);
      if (const auto* let = stmt.as<Let>()) unvisited_bindings_[let->var] = let->value;
      if (const auto* store = stmt.as<Store>()) writers_[store->buffer].push_back(&stmt);
      if (const auto* op = stmt.as<TileOp>()) writers_[op->output.buffer].push_back(&stmt);
    });
  }
  for (const Stmt* stmt : statements) {
    const auto* let = stmt->as<Let>();
    const auto* store = stmt->as<Store>();
    const auto* op = stmt->as<TileOp>();
    const Expr* data = let ? &let->value : store ? &store->value : op ? &op->value : nullptr;
    for_each_expr(*stmt,
                  [&](const Expr& expr) { &expr == data ? need_addresses(expr) : need(expr); });
    if (op != nullptr && op->kind == TileOpKind::gather) need(op->inputs[1].buffer);
  }
  prepare_another_run();
}

bool ValueSlice::has_values(const Buffer& buffer) const {
  return computed_.contains(buffer) || (buffer.is_tensor() && !is_written(buffer));
}

bool ValueSlice::depends_on_data() const {
  return std::any_of(needed_.begin(), needed_.end(),
                     [](const Buffer& buffer) { return buffer.is_tensor(); });
}

bool ValueSlice::ask(const Buffer& buffer) {
  need(buffer);
  return complete_;
}

bool ValueSlice::ask(const Expr& expr) {
  need(expr);
  return complete_;
}

bool ValueSlice::prepare_another_run() {
  computed_ = needed_;
  return !std::exchange(complete_, true);
}

void ValueSlice::need(const Buffer& buffer) {
  if (!needed_.insert(buffer).second || !is_written(buffer)) return;
  complete_ = false;
  for (const Stmt* writer : writers_.at(buffer)) {
    for_each_expr(*writer, [&](const Expr& expr) { need(expr); });
    if (const auto* op = writer->as<TileOp>()) {
      for (const Region& input : op->inputs) need(input.buffer);
    }
  }
}

void ValueSlice::need(const Expr& expr) {
  walk(expr, [&](const Expr& part) {
    if (part.is(ExprKind::load)) need(part->buffer);
    if (!part.is(ExprKind::variable)) return;
    if (const auto binding = unvisited_bindings_.extract(part)) need(binding.mapped());
  });
}

void ValueSlice::need_addresses(const Expr& expr) {
  walk(expr, [&](const Expr& part) {
    const Exprs& operands = part->operands;
    if (part.is(Op::select) && (operands[1]->reads || operands[2]->reads)) need(operands[0]);
    if (!part.is(ExprKind::load)) return;
    for (const Expr& index : operands) need(index);
  });
}

}  // namespace tilewright::checker
