#include <algorithm>

#include "analysis/cost.h"
#include "analysis/effects.h"
#include "analysis/lanes.h"
#include "passes/passes.h"

namespace tilewright {
namespace {

/// A shorter run is mostly parts of cache lines, and a longer one would not stay in the L2 cache.
constexpr std::int64_t kShortestRun = 256;
constexpr std::int64_t kLongestRun = 128 << 10;
constexpr std::int64_t kPieceBytes = 4096;

/// Cuts a long loop into pieces, so that each piece leaves while it is still in the L1 cache.
void cut_into_pieces(Stmt& stmt, std::int64_t length) {
  const Location where = stmt.where;
  VectorLoop loop = std::move(*stmt.as<VectorLoop>());
  const Expr piece = variable("piece");
  For pieces{piece, to_index(0), ceildiv(loop.stop, length)};
  for (Block* body : {&loop.body, &loop.steady}) {
    substitute(*body, {{loop.var, piece * length + loop.var}});
  }
  for (Expr* stop : {&loop.stop, &loop.steady_stop}) *stop = min(length, *stop - piece * length);
  for (Stream& stream : loop.streams) stream.bytes = length * size_of(stream.tensor->dtype);
  pieces.body = {{std::move(loop), where}};
  stmt.node = std::move(pieces);
}

void plan(Block& block, const Facts& facts, const std::map<Buffer, int>& uses) {
  for (Stmt& stmt : block) {
    auto* loop = stmt.as<VectorLoop>();
    if (loop == nullptr) {
      const std::vector<Block*> inner = children(stmt);
      for (std::size_t i = 0; i < inner.size(); ++i) plan(*inner[i], facts.inside(stmt, i), uses);
      continue;
    }
    const Effects effects(loop->body);
    const std::vector<Access> accesses = element_accesses(loop->body);
    const std::int64_t longest = std::min(facts.range(loop->stop).high, kLongestRun);
    for (const Stmt& inner : loop->body) {
      const auto* store = inner.as<Store>();
      if (store == nullptr || !store->buffer.is_tensor() || uses.at(store->buffer) != 1 ||
          std::ranges::count(accesses, store->buffer, &Access::buffer) != 1)
        continue;
      const auto known = [&](const Expr& i) { return !i->reads && is_invariant(i, effects); };
      const std::int64_t bytes = std::min(longest * size_of(store->buffer->dtype), kLongestRun);
      if (bytes < kShortestRun || !is_contiguous(store->buffer, store->indices, loop->var) ||
          !std::ranges::all_of(store->indices, known)) {
        continue;
      }
      loop->streams.push_back({store->buffer, bytes});
      slowest_beside(*loop, block).drains.push_back(store->buffer);
    }
    if (loop->streams.empty() || !loop->reductions.empty()) continue;
    const bool alone = std::ranges::count_if(
                           block, [](const Stmt& other) { return !children(other).empty(); }) == 1;
    const std::int64_t length = kPieceBytes / size_of(loop->streams[0].tensor->dtype);
    if (alone && longest > 2 * length) cut_into_pieces(stmt, length);
  }
}

}  // namespace

void stream_outputs(Block& body, const Facts& facts) {
  // What other instances wait for must not linger.
  if (contains<Signal>(body)) return;
  plan(body, facts, count_uses(body));
}

}  // namespace tilewright
