#include "analysis/effects.h"
#include "analysis/footprint.h"
#include "passes/passes.h"

namespace tilewright {
namespace {

/// An operation that starts afresh in a loop's first iteration reads only what it wrote itself.
void ignore_own_sums(For& loop, const Facts& facts) {
  for (Stmt& stmt : loop.body) {
    auto* op = stmt.as<TileOp>();
    if (op == nullptr || op->accumulate.as_int()) continue;
    Effects rest(loop.body);
    rest.writes.erase(op->output.buffer);
    rest.defines.insert(loop.var);
    const Expr at_first = substitute(op->accumulate, {{loop.var, loop.start}});
    if (is_invariant(op->output, rest) && facts.simplify(at_first).equals(0))
      op->accumulate = false;
  }
}

}  // namespace

void zero_tiles(Block& body, const Facts& facts) {
  Block reads = body;
  for_each_block(reads, [&](Block& block) {
    for (Stmt& stmt : block) {
      if (auto* loop = stmt.as<For>()) ignore_own_sums(*loop, facts);
    }
  });
  Block fills;
  for (const auto& [buffer, boxes] : footprint(reads, facts).exposed) {
    if (buffer.is_tensor()) continue;
    const TileOp fill{TileOpKind::map, {}, Region::whole(buffer), constant(buffer->dtype, 0)};
    fills.push_back({fill, buffer->where});
  }
  body.insert(body.begin(), fills.begin(), fills.end());
}

}  // namespace tilewright
