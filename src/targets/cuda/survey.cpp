#include "targets/cuda/survey.h"

#include <algorithm>

#include "analysis/dependence.h"
#include "analysis/footprint.h"
#include "analysis/lanes.h"

namespace tilewright::cuda {
namespace {

/// Beyond this, a loop counts as having no bound.
constexpr std::int64_t kLargestBound = std::int64_t{1} << 30;

bool is_parallel(const Stmt& stmt) {
  return stmt.as<For>() != nullptr && stmt.as<For>()->kind == LoopKind::parallel;
}

/// `in_dealt` and `in_parallel` tell of the enclosing dealt loops.
void choose_dealt_loops(const Block& block, const Facts& facts, bool in_dealt, bool in_parallel,
                        Mapping& mapping) {
  for (const Stmt& stmt : block) {
    const auto* let = stmt.as<Let>();
    const bool alike =
        let != nullptr && !let->value->reads && !varies_with(let->value, {}, mapping.varying);
    if (in_dealt && !alike) {
      for (const Expr& var : defined_variables(stmt)) mapping.varying.insert(var);
    }
    const auto* loop = stmt.as<For>();
    bool dealt = false;
    if (loop != nullptr) {
      const auto scans_here = [&](const Stmt& inner) {
        return scans(inner) && std::ranges::any_of(loop->reductions, [&](const Reduction& own) {
                 return same(own.result, inner.as<Accumulate>()->result);
               });
      };
      if (varies_with(loop->stop, {}, mapping.varying) || contains(loop->body, scans_here))
        continue;
      // The user's serial loops keep to one thread if there are parallel ones to deal instead.
      const bool wanted = is_parallel(stmt) || (!in_parallel && !contains(stmt, is_parallel));
      dealt = wanted && is_element_loop(*loop) && is_order_free(*loop, facts);
    }
    if (dealt) {
      mapping.dealt.emplace(loop->var, Spread());
      mapping.varying.insert(loop->var);
    }
    const std::vector<const Block*> inner = children(stmt);
    for (std::size_t i = 0; i < inner.size(); ++i) {
      choose_dealt_loops(*inner[i], facts.inside(stmt, i), in_dealt || dealt,
                         in_parallel || (dealt && is_parallel(stmt)), mapping);
    }
  }
}

}  // namespace

std::vector<Access> own_accesses(const Stmt& stmt) {
  if (const auto* branch = stmt.as<If>()) return element_accesses({Stmt{If{branch->condition}}});
  return children(stmt).empty() ? element_accesses({stmt}) : std::vector<Access>();
}

bool scans(const Stmt& stmt) {
  return stmt.as<Accumulate>() != nullptr && stmt.as<Accumulate>()->running.defined();
}

Survey::Survey(const Block& body, const Facts& facts, Mapping& mapping) {
  choose_dealt_loops(body, facts, false, false, mapping);
  list(body, facts, {}, false, mapping);
}

int Survey::loop_of(const Expr& var) const {
  const auto found =
      std::ranges::find_if(loops, [&](const Loop& loop) { return same(loop.node->var, var); });
  return found == loops.end() ? -1 : static_cast<int>(found - loops.begin());
}

void Survey::list(const Block& block, const Facts& facts, const Path& path, bool in_leaf,
                  const Mapping& mapping) {
  for (const Stmt& stmt : block) {
    const int number = statements_++;
    for (Access& access : own_accesses(stmt))
      uses.push_back({std::move(access), path, number, facts});
    if (const auto* op = stmt.as<TileOp>()) gemms.push_back({op, path, number, facts});
    if (stmt.as<Scope>() != nullptr) fetched.merge(Effects(stmt).writes);

    bool leaf = in_leaf || !mapping.is_collective(stmt);
    if (leaf && !in_leaf) leaves.push_back({{stmt}, path});
    Path inner_path = path;
    const auto* loop = stmt.as<For>();
    if (loop != nullptr) {
      inner_path.push_back(static_cast<int>(loops.size()));
      const std::int64_t most = facts.range(loop->stop).high;
      Loop& listed =
          loops.emplace_back(Loop{loop,
                                  inner_path,
                                  most > kLargestBound ? 0 : std::max<std::int64_t>(most, 1),
                                  mapping.dealt.contains(loop->var),
                                  {},
                                  {},
                                  number});
      listed.defines = Effects(stmt).defines;
      for (const auto& entry : footprint(loop->body, facts.inside(stmt)).exposed) {
        listed.exposed.insert(entry.first);
      }
      if (!leaf && mapping.is_leaf(loop->body)) {
        leaves.push_back({loop->body, inner_path});
        leaf = true;
      }
    }
    const std::vector<const Block*> inner = children(stmt);
    for (std::size_t i = 0; i < inner.size(); ++i) {
      list(*inner[i], facts.inside(stmt, i), inner_path, leaf, mapping);
    }
    if (loop != nullptr) loops[inner_path.back()].end = statements_;
  }
}

}  // namespace tilewright::cuda
