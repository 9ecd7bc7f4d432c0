#include <algorithm>

#include "analysis/cost.h"
#include "analysis/dependence.h"
#include "analysis/effects.h"
#include "analysis/lanes.h"
#include "passes/passes.h"

namespace tilewright {
namespace {

/// Enough bytes in flight to hide the latency of memory, and few enough to stay in the L1 cache
/// when all rows share its sets.
constexpr std::int64_t kBytesAhead = 2048;
constexpr std::int64_t kMaxRowsAhead = 16;

bool any_uses(const Exprs& indices, const Expr& var) {
  return std::ranges::any_of(indices, [&](const Expr& index) { return uses(index, var); });
}

/// The element that is read `ahead` rows after this one. Past the last row, that is in the tile
/// of the next value of the innermost of `outer` that the indices depend on.
Exprs rows_later(Exprs indices, const For& rows, std::int64_t ahead, const Exprs& outer,
                 Block& lets) {
  const auto bound = [&](const Expr& value) {
    lets.push_back({Let{variable_for("ahead", value), value}});
    return lets.back().as<Let>()->var;
  };
  const auto next = std::find_if(outer.rbegin(), outer.rend(),
                                 [&](const Expr& var) { return any_uses(indices, var); });
  const Expr row = rows.var + ahead;
  ExprMap<Expr> later{{rows.var, row}};
  if (next != outer.rend()) {
    later[rows.var] = bound(select(row < rows.stop, row, row - rows.stop + rows.start));
    later[*next] = bound(select(row < rows.stop, *next, *next + 1));
  }
  for (Expr& index : indices) index = substitute(index, later);
  return indices;
}

void prefetch_in(For& rows, const Exprs& outer, const std::set<Buffer>& by_gemms,
                 const Facts& facts) {
  const auto has_body = [](const Stmt& stmt) { return !children(stmt).empty(); };
  const bool one_pass = std::ranges::count_if(rows.body, has_body) == 1;
  Effects inside(rows.body);
  std::vector<Access> fetched;
  Block lets;
  for (Stmt& stmt : rows.body) {
    auto* loop = stmt.as<VectorLoop>();
    if (loop == nullptr) continue;
    inside.defines.erase(loop->var);
    const auto known = [&](const Expr& i) { return !i->reads && is_invariant(i, inside); };
    const std::int64_t columns = std::clamp<std::int64_t>(facts.range(loop->stop).high, 1, 1 << 20);
    for (const Access& access : element_accesses(loop->steady)) {
      const auto& [tensor, indices, writes] = access;
      if (writes || !tensor.is_tensor() || !any_uses(indices, rows.var) ||
          !std::ranges::all_of(indices, known) || !is_contiguous(tensor, indices, loop->var)) {
        continue;
      }
      // The hardware follows one long read by itself, and a stencil's reads are all one stream.
      const std::int64_t bytes = columns * size_of(tensor->dtype);
      const bool long_rows = bytes > 2 * kBytesAhead;
      const bool repeats = std::ranges::any_of(fetched, [&](const Access& earlier) {
        return earlier.buffer == access.buffer && !never_meet(earlier, access);
      });
      if ((long_rows && one_pass) || repeats || by_gemms.contains(tensor)) continue;
      fetched.push_back(access);

      const std::int64_t ahead = std::clamp<std::int64_t>(kBytesAhead / bytes, 1, kMaxRowsAhead);
      VectorLoop& host = slowest_beside(*loop, rows.body);
      Exprs target = rows_later(indices, rows, ahead, outer, lets);
      for (Expr& index : target) index = substitute(index, {{loop->var, host.var}});
      host.steady.push_back({Prefetch{tensor, std::move(target), long_rows}});
    }
  }
  rows.body.insert(rows.body.begin(), lets.begin(), lets.end());
}

/// `by_gemms` has the tensors that the gemms beside these loops prefetch.
void plan(Block& block, const Exprs& outer, std::set<Buffer> by_gemms, const Facts& facts) {
  for (const Stmt& stmt : block) {
    const auto* op = stmt.as<TileOp>();
    if (op == nullptr) continue;
    for (const Region& region : op->upcoming) by_gemms.insert(region.buffer);
  }
  for (Stmt& stmt : block) {
    if (stmt.as<VectorLoop>() != nullptr) continue;
    Exprs enclosing = outer;
    if (auto* rows = stmt.as<For>()) {
      prefetch_in(*rows, outer, by_gemms, facts.inside(stmt));
      enclosing.push_back(rows->var);
    }
    for (Block* inner : children(stmt)) plan(*inner, enclosing, by_gemms, facts.inside(stmt));
  }
}

}  // namespace

void prefetch_rows(Block& body, const Facts& facts, const Expr& block) {
  plan(body, {block}, {}, facts);
}

}  // namespace tilewright
