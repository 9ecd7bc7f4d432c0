#include "targets/cuda/runs.h"

#include <algorithm>

#include "analysis/linear.h"

namespace tilewright::cuda {
namespace {

class RunFinder {
 public:
  RunFinder(const For& loop, Expr cell, int length,
            const std::function<bool(const Buffer&)>& is_in_memory)
      : var_(loop.var),
        cell_(std::move(cell)),
        length_(length),
        is_in_memory_(is_in_memory),
        effects_(loop.body) {
    // Stores may wait until the end only if all of their buffer do, and nothing reads it meanwhile.
    std::set<Buffer> stored;
    for (const Access& access : element_accesses(loop.body)) {
      if (!access.writes && stored.contains(access.buffer)) prompt_.insert(access.buffer);
      if (access.writes) stored.insert(access.buffer);
    }
    find_prompt_stores(loop.body, true);
    plan_.body = loop.body;
    rewrite(plan_.body, true);
  }

  RunPlan take() { return std::move(plan_); }

 private:
  [[nodiscard]] bool is_known_early(const Expr& expr) const {
    return !expr->reads && is_invariant(expr, effects_);
  }

  /// `outer && inner`, if that can be the condition of a run; otherwise undefined.
  [[nodiscard]] Expr narrowed(const Expr& outer, const Expr& inner) const {
    const auto is_interval = [&](const Expr& term) {
      if (!uses(term, var_)) return true;
      const std::optional<Linear> slack = Linear::slack(term);
      return slack && term->operands[0].dtype() == DType::int64 && !term->operands[0]->wraps() &&
             !term->operands[1]->wraps() && constant_stride_in(slack->expr(), var_);
    };
    const bool fits = outer.defined() && is_known_early(inner) &&
                      std::ranges::all_of(conjuncts(inner), is_interval);
    return fits ? outer && inner : Expr();
  }

  [[nodiscard]] Expr inside(const Stmt& stmt, std::size_t child, const Expr& condition) const {
    const auto* branch = stmt.as<If>();
    if (branch == nullptr) return {};
    return narrowed(condition, child == 0 ? branch->condition : !branch->condition);
  }

  [[nodiscard]] bool is_run(const Access& access, const Expr& condition) const {
    return condition.defined() && is_in_memory_(access.buffer) &&
           std::ranges::all_of(access.indices, [&](const Expr& i) { return is_known_early(i); }) &&
           run_dimension(access, var_) >= 0;
  }

  void find_prompt_stores(const Block& block, const Expr& condition) {
    for (const Stmt& stmt : block) {
      const auto* store = stmt.as<Store>();
      if (store != nullptr && !is_run({store->buffer, store->indices}, condition)) {
        prompt_.insert(store->buffer);
      }
      const std::vector<const Block*> inner = children(stmt);
      for (std::size_t i = 0; i < inner.size(); ++i) {
        find_prompt_stores(*inner[i], inside(stmt, i, condition));
      }
    }
  }

  Buffer add(std::vector<Run>& runs, const Access& access, const Expr& condition) const {
    for (const Run& run : runs) {
      if (!access.writes && run.buffer == access.buffer && same(run.indices, access.indices) &&
          same(run.condition, condition)) {
        return run.cells;
      }
    }
    const Buffer cells({access.buffer->name + "_run", access.buffer->dtype, {length_}});
    return runs.emplace_back(Run{access, condition, cells}).cells;
  }

  Expr rewrite(const Expr& expr, const Expr& condition) {
    if (!expr->reads || !condition.defined()) return expr;
    const Exprs& operands = expr->operands;
    if (expr.is(ExprKind::load) && !stored_.contains(expr->buffer) &&
        is_run({expr->buffer, operands}, condition)) {
      return load(add(plan_.loads, {expr->buffer, operands}, condition), {cell_});
    }
    if (expr.is(Op::select)) {
      Expr chosen = rewrite(operands[1], narrowed(condition, operands[0]));
      const bool else_zero = operands[2].is(ExprKind::constant) && operands[2]->value == 0;
      if (else_zero && chosen.is(ExprKind::load) && operands[1].is(ExprKind::load) &&
          !(chosen->buffer == operands[1]->buffer)) {
        return chosen;
      }
      return select(rewrite(operands[0], condition), chosen,
                    rewrite(operands[2], narrowed(condition, !operands[0])));
    }
    Exprs rewritten;
    for (const Expr& operand : operands) rewritten.push_back(rewrite(operand, condition));
    return with_operands(expr, std::move(rewritten));
  }

  void rewrite(Block& block, const Expr& condition) {
    for (Stmt& stmt : block) {
      const std::vector<Block*> inner = children(stmt);
      for (std::size_t i = 0; i < inner.size(); ++i) rewrite(*inner[i], inside(stmt, i, condition));
      if (!inner.empty()) continue;
      for_each_expr(stmt, [&](Expr& expr) { expr = rewrite(expr, condition); });
      auto* store = stmt.as<Store>();
      if (store == nullptr) continue;
      stored_.insert(store->buffer);
      if (prompt_.contains(store->buffer)) continue;
      store->buffer = add(plan_.stores, {store->buffer, store->indices, true}, condition);
      store->indices = {cell_};
    }
  }

  Expr var_;
  Expr cell_;
  int length_;
  const std::function<bool(const Buffer&)>& is_in_memory_;
  Effects effects_;
  /// The buffers whose stores stay where they are, and those stored to so far.
  std::set<Buffer> prompt_;
  std::set<Buffer> stored_;
  RunPlan plan_;
};

}  // namespace

int run_dimension(const Access& access, const Expr& var) {
  const auto moves = [&](const Expr& index) { return uses(index, var); };
  const auto along = std::ranges::find_if(access.indices, moves);
  if (std::ranges::count_if(access.indices, moves) != 1 || (*along)->reads ||
      constant_stride_in(*along, var) != 1) {
    return -1;
  }
  const int dim = static_cast<int>(along - access.indices.begin());
  const Stride& step = access.buffer->layout[dim];
  return (step.block == 1 ? step.stride.equals(1) : step.inner_stride == 1) ? dim : -1;
}

RunPlan find_runs(const For& loop, const Expr& cell, int length,
                  const std::function<bool(const Buffer&)>& is_in_memory) {
  // An access may not overtake its check.
  if (length == 1 || contains<Check>(loop.body)) return {{}, loop.body};
  return RunFinder(loop, cell, length, is_in_memory).take();
}

}  // namespace tilewright::cuda
