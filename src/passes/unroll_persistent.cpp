#include <algorithm>
#include <optional>

#include "analysis/effects.h"
#include "analysis/footprint.h"
#include "analysis/linear.h"
#include "passes/passes.h"

namespace tilewright {
namespace {

bool is_uniform(const Expr& expr, const Launch& launch) {
  return !uses(expr, launch.blocks[0]) && !uses(expr, launch.sub_block);
}

/// How many tiles the blocks share out, if block b takes those numbered b + i * blocks.
Expr tile_count(const For& loop, const Launch& launch) {
  const Expr& blocks = launch.grid[0];
  if (is_uniform(loop.stop, launch)) return loop.stop * blocks;
  // i < (n - b + blocks - 1) // blocks says that b + i * blocks < n.
  if (!loop.stop.is(Op::floordiv) || !same(loop.stop->operands[1], blocks)) return {};
  const Expr count = Facts().simplify(loop.stop->operands[0] + launch.blocks[0] - blocks + 1);
  return is_uniform(count, launch) ? count : Expr();
}

/// The launch with a block for each tile number, if the body uses nothing else.
std::optional<Launch> one_block_each(const Launch& launch, const For& loop, bool interleaved) {
  const Expr& block = launch.blocks[0];
  const Expr count = tile_count(loop, launch);
  if (!count.defined() || (!interleaved && !is_uniform(loop.stop, launch))) return std::nullopt;
  const Expr tile = variable("tile");
  Launch result{{tile}, {count}, launch.sub_block, loop.body, launch.where};
  substitute(result.body, interleaved ? ExprMap<Expr>{{block, tile - loop.var * launch.grid[0]}}
                                      : ExprMap<Expr>{{loop.var, tile - block * loop.stop}});
  simplify(result.body, Facts());
  const ExprSet used = Effects(result.body).uses;
  if (used.contains(block) || used.contains(loop.var)) return std::nullopt;

  // A last round that is partly idle says so with a branch.
  const If* guard = result.body.size() == 1 ? result.body[0].as<If>() : nullptr;
  const auto slack = guard != nullptr ? Linear::slack(guard->condition) : std::nullopt;
  if (slack && guard->else_body.empty() && !guard->condition->reads &&
      slack->factor_of(tile) == -1) {
    const Expr limit = slack->without(tile).expr() + 1;
    if (uses(limit, tile)) return result;
    result.grid[0] = Facts().simplify(min(count, limit));
    result.body = Block(guard->then_body);
  }
  return result;
}

/// Whether the blocks keep no tile from the one before, and write separate parts of tensors that
/// none of them reads.
bool blocks_are_independent(const Program& program, const Launch& launch) {
  const Facts facts(program, launch);
  const Effects effects(launch.body);
  const auto is_tile = [](const auto& read) { return !read.first.is_tensor(); };
  if (effects.ordered || std::ranges::any_of(footprint(launch.body, facts).exposed, is_tile)) {
    return false;
  }
  const auto writes_own_part = [&](const Region& output) {
    const Box box = Box::around(output);
    return std::ranges::all_of(launch.blocks, [&](const Expr& block) {
      for (std::size_t dim = 0; dim < box.low.size(); ++dim) {
        const Linear low = Linear::of(box.low[dim]);
        const std::int64_t stride = low.factor_of(block);
        if (low.terms.size() == 1 && stride > 0 &&
            facts.proves(box.high[dim] - box.low[dim] <= stride)) {
          return true;
        }
      }
      return false;
    });
  };
  const std::map<Buffer, int> uses = count_uses(launch.body);
  return std::ranges::all_of(effects.writes, [&](const Buffer& written) {
    return !written.is_tensor() ||
           (uses.at(written) == 1 && !effects.reads.contains(written) &&
            std::ranges::any_of(launch.body, [&](const Stmt& stmt) {
              const auto* op = stmt.as<TileOp>();
              return op != nullptr && op->output.buffer == written && writes_own_part(op->output);
            }));
  });
}

}  // namespace

void unroll_persistent(const Program& program, Launch& launch) {
  const For* loop = launch.body.size() == 1 ? launch.body[0].as<For>() : nullptr;
  if (loop == nullptr || !loop->start.equals(0) || launch.grid.size() != 1 ||
      launch.grid[0].as_int().value_or(0) < 1) {
    return;
  }
  for (const bool interleaved : {true, false}) {
    std::optional<Launch> unrolled = one_block_each(launch, *loop, interleaved);
    if (!unrolled) continue;
    split_grid(program, *unrolled);
    simplify(unrolled->body, Facts(program, *unrolled));
    if (!blocks_are_independent(program, *unrolled)) continue;
    launch = std::move(*unrolled);
    return;
  }
}

}  // namespace tilewright
