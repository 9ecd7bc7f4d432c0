// Small changes to the form of loops, which let later steps see what they need.

#include <algorithm>

#include "analysis/effects.h"
#include "analysis/lanes.h"
#include "ir/scalar_ops.h"
#include "passes/passes.h"
#include "targets/cuda/passes.h"

namespace tilewright::cuda {
namespace {

constexpr std::int64_t kShortLoop = 8;
constexpr std::size_t kMaxUnrolledStatements = 256;

bool clears_only_at_first(const TileOp& op, const For& loop, const Facts& facts) {
  return op.kind == TileOpKind::gemm &&
         facts.proves(!substitute(op.accumulate, {{loop.var, loop.start}})) &&
         facts.with_range(loop.var, loop.start + 1, loop.stop).proves(op.accumulate);
}

/// Whether consecutive iterations touch consecutive cells of a tensor.
bool follows_rows(const For& loop) {
  return std::ranges::any_of(element_accesses(loop.body), [&](const Access& access) {
    return access.buffer.is_tensor() && is_contiguous(access.buffer, access.indices, loop.var);
  });
}

/// Appends the iterations of a loop, with a chain of variables for each reduction.
void unroll(const For& loop, Location where, Block& out) {
  ExprMap<Expr> totals;
  for (std::int64_t i = 0; i < loop.stop->value; ++i) {
    Block body = loop.body;
    substitute(body, {{loop.var, to_index(i)}});
    rename_variables(body);
    for (Stmt& stmt : body) {
      const auto* step = stmt.as<Accumulate>();
      for (const auto& [result, combine] : loop.reductions) {
        if (step == nullptr || !same(step->result, result)) continue;
        const Expr before =
            i > 0 ? totals.at(result) : constant(result.dtype(), identity(combine, result.dtype()));
        const Expr total = i + 1 == loop.stop->value ? result : variable_for("total", result);
        totals[result] = total;
        stmt = {Let{total, call(combine, {before, step->value})}, where};
        break;
      }
      out.push_back(std::move(stmt));
    }
  }
}

bool can_unroll(const For& loop) {
  const std::int64_t trips = loop.stop.as_int().value_or(0);
  const auto accumulates = [](const Stmt& stmt) {
    return stmt.as<Accumulate>() != nullptr && !stmt.as<Accumulate>()->running.defined();
  };
  const auto is_nested = [](const Stmt& stmt) {
    return contains<For>(stmt) || (stmt.as<Accumulate>() == nullptr && contains<Accumulate>(stmt));
  };
  return loop.start.equals(0) && 0 < trips && trips <= kShortLoop &&
         trips * loop.body.size() <= kMaxUnrolledStatements &&
         std::ranges::none_of(loop.body, is_nested) &&
         std::ranges::count_if(loop.body, accumulates) == std::ssize(loop.reductions);
}

bool unroll_within(Block& block) {
  bool changed = false;
  for_each_block(block, [&](Block& inner) {
    Block out;
    for (Stmt& stmt : inner) {
      const auto* loop = stmt.as<For>();
      if (loop == nullptr || !can_unroll(*loop)) {
        out.push_back(std::move(stmt));
        continue;
      }
      unroll(*loop, stmt.where, out);
      changed = true;
    }
    inner = std::move(out);
  });
  return changed;
}

}  // namespace

void normalize_loops(Block& body) {
  for_each_block(body, [](Block& block) {
    for (Stmt& stmt : block) {
      auto* loop = stmt.as<For>();
      if (loop == nullptr) continue;
      const Expr var = variable(loop->var->name);
      substitute(loop->body, {{loop->var, var + loop->start}});
      const Expr trips = loop->stop - loop->start;
      const bool may_overflow = !loop->start.equals(0) && trips->wraps();
      loop->stop = may_overflow ? select(loop->start < loop->stop, trips, 0) : trips;
      loop->start = to_index(0);
      loop->var = var;
    }
  });
}

void hoist_clears(Block& body, const Facts& facts) {
  rewrite_statements(body, facts, [](Stmt stmt, const Facts& known, Block& out) {
    if (auto* loop = stmt.as<For>()) {
      Effects defined;
      defined.defines = Effects(stmt).defines;
      Effects before;
      for (Stmt& inner : loop->body) {
        auto* op = inner.as<TileOp>();
        const bool untouched = op != nullptr && !op->output.buffer.is_tensor() &&
                               !before.reads.contains(op->output.buffer) &&
                               !before.writes.contains(op->output.buffer);
        if (untouched && clears_only_at_first(*op, *loop, known) &&
            is_invariant(op->output, defined) && known.proves(is_inside(op->output))) {
          const TileOp clear{
              TileOpKind::map, {}, op->output, constant(op->output.buffer->dtype, 0)};
          out.push_back({If{loop->start < loop->stop, {{clear, inner.where}}}, inner.where});
          op->accumulate = true;
        }
        before.add(Effects(inner));
      }
    }
    out.push_back(std::move(stmt));
  });
}

bool unroll_across_rows(Block& body, const Facts& facts) {
  bool changed = false;
  rewrite_statements(body, facts, [&](Stmt stmt, const Facts& known, Block& out) {
    auto* loop = stmt.as<For>();
    if (loop != nullptr && loop->kind == LoopKind::parallel && !contains<TileOp>(stmt) &&
        !known.proves(loop->stop <= kShortLoop) && follows_rows(*loop)) {
      changed |= unroll_within(loop->body);
    }
    out.push_back(std::move(stmt));
  });
  return changed;
}

}  // namespace tilewright::cuda
