#include <algorithm>

#include "analysis/cost.h"
#include "analysis/dependence.h"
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

/// The tensors that only vector loops touch, with stores that never meet, and how many each has.
/// Streams delay their stores, each by its own time.
std::map<Buffer, std::size_t> unordered_outputs(const Block& body) {
  std::map<Buffer, int> other_uses = count_uses(body);
  std::map<Buffer, std::vector<Access>> accesses;
  walk(body, [&](const Stmt& stmt) {
    const auto* loop = stmt.as<VectorLoop>();
    if (loop == nullptr) return;
    for (const Buffer& buffer : buffers_of(loop->body)) --other_uses[buffer];
    for (const Access& access : element_accesses(loop->body)) {
      if (access.buffer.is_tensor()) accesses[access.buffer].push_back(access);
    }
  });
  std::map<Buffer, std::size_t> outputs;
  for (const auto& [tensor, all] : accesses) {
    bool apart = other_uses[tensor] == 0;
    for (auto a = all.begin(); apart && a != all.end(); ++a) {
      apart = a->writes && std::all_of(all.begin(), a, [&](auto& b) { return never_meet(*a, b); });
    }
    if (apart) outputs[tensor] = all.size();
  }
  return outputs;
}

/// How many stores a loop has to the tensor, if each writes a run of it. Otherwise zero.
std::int64_t count_runs(const VectorLoop& loop, const Buffer& tensor) {
  const Effects effects(loop.body);
  const auto known = [&](const Expr& i) { return !i->reads && is_invariant(i, effects); };
  const std::int64_t runs = std::ranges::count_if(loop.body, [&](const Stmt& stmt) {
    const auto* store = stmt.as<Store>();
    return store != nullptr && store->buffer == tensor &&
           is_contiguous(tensor, store->indices, loop.var) &&
           std::ranges::all_of(store->indices, known);
  });
  return runs == std::ranges::count(element_accesses(loop.body), tensor, &Access::buffer) ? runs
                                                                                          : 0;
}

void plan(Block& block, const Facts& facts, const std::map<Buffer, std::size_t>& outputs) {
  for (Stmt& stmt : block) {
    auto* loop = stmt.as<VectorLoop>();
    if (loop == nullptr) {
      const std::vector<Block*> inner = children(stmt);
      for (std::size_t i = 0; i < inner.size(); ++i)
        plan(*inner[i], facts.inside(stmt, i), outputs);
      continue;
    }
    const std::int64_t longest = std::min(facts.range(loop->stop).high, kLongestRun);
    for (const auto& [tensor, stores] : outputs) {
      const std::int64_t bytes = std::min(longest * size_of(tensor->dtype), kLongestRun);
      const std::int64_t runs = bytes < kShortestRun ? 0 : count_runs(*loop, tensor);
      if (runs == 0) continue;
      loop->streams.insert(loop->streams.end(), runs, {tensor, bytes});
      (stores == 1 ? slowest_beside(*loop, block) : *loop).drains.push_back(tensor);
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
  plan(body, facts, unordered_outputs(body));
}

}  // namespace tilewright
