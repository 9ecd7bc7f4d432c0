#include <algorithm>

#include "analysis/effects.h"
#include "analysis/lanes.h"
#include "passes/passes.h"

namespace tilewright {
namespace {

/// Enough bytes in flight to hide the latency of memory, and few enough to stay in the cache
/// when all rows share its sets.
constexpr std::int64_t kBytesAhead = 2048;
constexpr std::int64_t kMaxRowsAhead = 16;

bool is_contiguous(const Buffer& buffer, const Exprs& indices, const VectorLoop& loop) {
  const std::optional<Expr> stride =
      lane_stride(buffer, indices, loop.var, varying_variables(loop.steady, loop.var));
  return buffer.is_tensor() && stride && stride->equals(1);
}

bool is_loop(const Stmt& stmt) { return stmt.as<For>() || stmt.as<VectorLoop>(); }

bool any_uses(const Exprs& indices, const Expr& var) {
  return std::ranges::any_of(indices, [&](const Expr& index) { return uses(index, var); });
}

/// The element that is read `ahead` rows after this one. Past the last row, that is in the tile
/// of the next value of the innermost of `outer` that the indices depend on.
Exprs rows_later(const Exprs& indices, const For& rows, std::int64_t ahead, const Exprs& outer) {
  const auto next = std::find_if(outer.rbegin(), outer.rend(),
                                 [&](const Expr& var) { return any_uses(indices, var); });
  const Expr row = rows.var + ahead;
  ExprMap<Expr> later{{rows.var, row}};
  if (next != outer.rend()) {
    const Expr within = row < rows.stop;
    later = {{rows.var, select(within, row, row - rows.stop + rows.start)},
             {*next, select(within, *next, *next + 1)}};
  }
  Exprs result;
  for (const Expr& index : indices) result.push_back(substitute(index, later));
  return result;
}

/// Shares the prefetching of a row among the loops that work on one, so that memory stays busy
/// while they compute.
void prefetch_row(For& rows, const Access& access, const VectorLoop& reader, const Exprs& outer,
                  const Facts& facts, std::vector<std::pair<VectorLoop*, Stmt>>& planned) {
  std::vector<VectorLoop*> sharers;
  for (Stmt& stmt : rows.body) {
    auto* loop = stmt.as<VectorLoop>();
    if (loop != nullptr && same(loop->stop, reader.stop)) sharers.push_back(loop);
  }
  const std::int64_t columns = std::clamp<std::int64_t>(facts.range(reader.stop).high, 1, kBytesAhead);
  const std::int64_t bytes = columns * size_of(access.buffer->dtype);
  // The hardware follows one long, steady read by itself.
  if (bytes >= kBytesAhead && std::ranges::count_if(rows.body, is_loop) == 1) return;
  const std::int64_t ahead = std::clamp<std::int64_t>(kBytesAhead / bytes, 1, kMaxRowsAhead);
  const Exprs target = rows_later(access.indices, rows, ahead, outer);
  for (std::int64_t share = 0; share < std::ssize(sharers); ++share) {
    const Expr column = floordiv(sharers[share]->var + reader.stop * share, std::ssize(sharers));
    Exprs indices;
    for (const Expr& index : target) indices.push_back(substitute(index, {{reader.var, column}}));
    planned.emplace_back(sharers[share], Stmt{Prefetch{access.buffer, indices, bytes > 2 * kBytesAhead}});
  }
}

void prefetch_in(For& rows, const Exprs& outer, const Facts& facts) {
  Effects inside(rows.body);
  std::vector<Access> seen;
  std::vector<std::pair<VectorLoop*, Stmt>> planned;
  for (const Stmt& stmt : rows.body) {
    const auto* loop = stmt.as<VectorLoop>();
    if (loop == nullptr) continue;
    inside.defines.erase(loop->var);
    const auto computable = [&](const Expr& index) {
      return !index->reads && is_invariant(index, inside);
    };
    for (const Access& access : element_accesses(loop->steady)) {
      // A stencil reads one tensor several times, but it is all the same stream.
      if (access.writes || std::ranges::count(seen, access.buffer, &Access::buffer) > 0 ||
          !is_contiguous(access.buffer, access.indices, *loop) ||
          !any_uses(access.indices, rows.var) || !std::ranges::all_of(access.indices, computable) ||
          !computable(loop->stop)) {
        continue;
      }
      seen.push_back(access);
      prefetch_row(rows, access, *loop, outer, facts, planned);
    }
  }
  for (auto& [loop, prefetch] : planned) loop->steady.push_back(std::move(prefetch));
}

void plan(Block& block, const Exprs& outer, const Facts& facts) {
  for (Stmt& stmt : block) {
    if (stmt.as<VectorLoop>() != nullptr) continue;
    Exprs enclosing = outer;
    if (auto* rows = stmt.as<For>()) {
      prefetch_in(*rows, outer, facts.inside(stmt));
      enclosing.push_back(rows->var);
    }
    for (Block* inner : children(stmt)) plan(*inner, enclosing, facts.inside(stmt));
  }
}

}  // namespace

void prefetch_rows(Block& body, const Facts& facts, const Expr& block) {
  plan(body, {block}, facts);
}

}  // namespace tilewright
