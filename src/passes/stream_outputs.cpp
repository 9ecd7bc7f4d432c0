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

double cost_of(const VectorLoop& loop) {
  double total = 0;
  walk(loop.steady, [&](const Stmt& stmt) { total += own_cost(stmt); });
  return total;
}

/// The loop that has the most time to spare for sending out what `writer` wrote a row ago.
VectorLoop& slowest_beside(VectorLoop& writer, Block& block) {
  VectorLoop* slowest = &writer;
  for (Stmt& stmt : block) {
    auto* loop = stmt.as<VectorLoop>();
    if (loop != nullptr && cost_of(*loop) > cost_of(*slowest)) slowest = loop;
  }
  return *slowest;
}

/// How many stores write each tensor that nothing else touches, counting one body of each vector
/// loop.
std::map<Buffer, int> count_stores(const Block& body) {
  std::map<Buffer, int> stores;
  walk(body, [&](const Stmt& stmt) {
    if (const auto* store = stmt.as<Store>()) ++stores[store->buffer];
    if (const auto* loop = stmt.as<VectorLoop>()) {
      for (const Access& access : element_accesses(loop->steady)) stores[access.buffer] -= access.writes ? 1 : 0;
    }
  });
  for (const Buffer& read : Effects(body).reads) stores.erase(read);
  return stores;
}

void plan(Block& block, const Facts& facts, std::map<Buffer, int>& stores) {
  for (Stmt& stmt : block) {
    auto* loop = stmt.as<VectorLoop>();
    if (loop == nullptr) {
      const std::vector<Block*> inner = children(stmt);
      for (std::size_t i = 0; i < inner.size(); ++i) plan(*inner[i], facts.inside(stmt, i), stores);
      continue;
    }
    const Effects effects(loop->body);
    const std::int64_t longest = std::min(facts.range(loop->stop).high, kLongestRun);
    for (const Stmt& inner : loop->body) {
      const auto* store = inner.as<Store>();
      if (store == nullptr || !store->buffer.is_tensor() || stores[store->buffer] != 1) continue;
      const auto known = [&](const Expr& i) { return !i->reads && is_invariant(i, effects); };
      const std::optional<Expr> stride = lane_stride(store->buffer, store->indices, loop->var, {});
      const std::int64_t bytes = std::min(longest * size_of(store->buffer->dtype), kLongestRun);
      if (bytes < kShortestRun || !stride || !stride->equals(1) ||
          !std::ranges::all_of(store->indices, known)) {
        continue;
      }
      loop->streams.push_back({store->buffer, bytes});
      slowest_beside(*loop, block).drains.push_back(store->buffer);
    }
  }
}

}  // namespace

void stream_outputs(Block& body, const Facts& facts) {
  // What other instances wait for must not linger.
  if (contains<Signal>(body)) return;
  std::map<Buffer, int> stores = count_stores(body);
  plan(body, facts, stores);
}

}  // namespace tilewright
