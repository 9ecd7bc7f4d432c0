#include <algorithm>
#include <optional>
#include <utility>

#include "analysis/dependence.h"
#include "analysis/effects.h"
#include "analysis/footprint.h"
#include "passes/passes.h"

namespace tilewright {
namespace {

/// The shape of a block after retiling. Both keep the number of blocks near what it was.
constexpr std::int64_t kRowsPerBlock = 8;
constexpr std::int64_t kTilesPerBlock = 32;
/// A larger bound is probably loose, and would leave most blocks empty.
constexpr std::int64_t kTallestTile = 4096;

/// The block as one loop over independent rows, if it is that.
For* as_row_loop(Block& block) {
  For* rows = block.size() == 1 ? block[0].as<For>() : nullptr;
  const bool fits = rows != nullptr && rows->kind == LoopKind::parallel && rows->start.equals(0) &&
                    rows->reductions.empty() && is_element_loop(*rows) && contains<For>(rows->body);
  return fits ? rows : nullptr;
}

/// Whether more tensor accesses move along their rows with `var` than move across them.
bool moves_along_rows(const For& rows, const Expr& var) {
  int votes = 0;
  for (const Access& access : element_accesses(rows.body)) {
    const Exprs& indices = access.indices;
    // Its rows do not lie along memory, and a whole row would have to divide each index.
    if (access.buffer.is_blocked()) return false;
    if (!access.buffer.is_tensor() || indices.size() < 2) continue;
    if (std::any_of(indices.begin(), indices.end() - 1, [&](auto& i) { return uses(i, var); })) {
      --votes;
    } else if (uses(indices.back(), var) && !uses(indices.back(), rows.var)) {
      ++votes;
    }
  }
  return votes > 0;
}

/// The end of the strip that iteration `k` of `width` columns covers, as of the last strip.
/// Undefined if the strips are all full; nothing if they are not such strips.
std::optional<Expr> end_of_strips(const Expr& stop, const Expr& k, std::int64_t width) {
  if (stop.equals(width)) return Expr();
  if (!stop.is(Op::min) || !stop->operands[0].equals(width)) return std::nullopt;
  const Expr end = Facts().simplify(stop->operands[1] + k * width);
  return uses(end, k) ? std::nullopt : std::optional(end);
}

/// Appends a loop over strips of a row, as one long loop if it uses only their running column.
void join_strips(Stmt stmt, const Facts& facts, Block& out) {
  const For& strips = *stmt.as<For>();
  const For* columns = strips.body.back().as<For>();
  Block before(strips.body.begin(), strips.body.end() - 1);
  const Effects effects(stmt);
  const auto hoistable = [&](const Stmt& inner) {
    const auto* let = inner.as<Let>();
    return let != nullptr && !uses(let->value, strips.var) &&
           facts.proves(strips.start < strips.stop) && !contains(let->value, [&](const Expr& node) {
             return node.is(ExprKind::load) && effects.writes.contains(node->buffer);
           });
  };
  if (columns != nullptr && columns->start.equals(0) && columns->reductions.empty() &&
      std::ranges::all_of(before, hoistable)) {
    const std::int64_t width = Facts().range(columns->stop).high;
    const std::optional<Expr> end =
        width > 0 ? end_of_strips(columns->stop, strips.var, width) : std::nullopt;
    For row{variable("column"), strips.start * width, strips.stop * width, LoopKind::parallel,
            columns->body};
    substitute(row.body, {{columns->var, row.var - strips.var * width}});
    for (Stmt& inner : row.body) rewrite(inner, [](const Expr& e) { return Facts().simplify(e); });
    if (end && !Effects(row.body).uses.contains(strips.var)) {
      if (end->defined()) row.stop = min(row.stop, *end);
      std::ranges::move(before, std::back_inserter(out));
      return out.push_back({std::move(row), stmt.where});
    }
  }
  out.push_back(std::move(stmt));
}

}  // namespace

bool interchange_rows(Block& body, const Facts& facts) {
  bool changed = false;
  rewrite_statements(body, facts, [&](Stmt stmt, const Facts& known, Block& out) {
    auto* tiles = stmt.as<For>();
    const For* rows =
        tiles == nullptr || !tiles->reductions.empty() ? nullptr : as_row_loop(tiles->body);
    if (rows == nullptr || uses(rows->stop, tiles->var) || !moves_along_rows(*rows, tiles->var)) {
      return out.push_back(std::move(stmt));
    }
    Stmt inner{For{tiles->var, tiles->start, tiles->stop, LoopKind::serial, rows->body},
               stmt.where};
    For swapped{rows->var, rows->start, rows->stop, rows->kind, {inner}};
    if (!is_independent(swapped)) return out.push_back(std::move(stmt));
    swapped.body.clear();
    join_strips(std::move(inner), known, swapped.body);
    out.push_back({std::move(swapped), stmt.where});
    changed = true;
  });
  return changed;
}

void retile_launch(const Program& program, Launch& launch) {
  For* const rows = as_row_loop(launch.body);
  if (rows == nullptr || !is_independent(*rows)) return;
  const Facts facts = Facts(program, launch).inside(launch.body[0]);
  const std::int64_t height = Facts().range(rows->stop).high;
  const auto carries_tile = [](const auto& read) { return !read.first.is_tensor(); };
  if (height > kTallestTile ||
      std::ranges::any_of(footprint(rows->body, facts).exposed, carries_tile)) {
    return;
  }
  for (std::size_t dim = 0; dim < launch.grid.size(); ++dim) {
    const Expr tile = launch.blocks[dim];
    const Expr tiles = launch.grid[dim];
    if (uses(rows->stop, tile) || !moves_along_rows(*rows, tile)) continue;

    const Expr chunk = variable("chunk");
    const Expr band = variable("band");
    launch.blocks.erase(launch.blocks.begin() + dim);
    launch.grid.erase(launch.grid.begin() + dim);
    launch.blocks.insert(launch.blocks.begin(), {chunk, band});
    launch.grid.insert(launch.grid.begin(),
                       {ceildiv(tiles, kTilesPerBlock), ceildiv(height, kRowsPerBlock)});

    const Expr first = chunk * kTilesPerBlock;
    Stmt inner{For{tile, first, min(first + kTilesPerBlock, tiles), LoopKind::serial,
                   std::exchange(rows->body, {})},
               launch.where};
    rows->start = band * kRowsPerBlock;
    rows->stop = min(rows->start + kRowsPerBlock, rows->stop);
    return join_strips(std::move(inner), Facts(program, launch), rows->body);
  }
}

}  // namespace tilewright
