#include <algorithm>
#include <optional>

#include "analysis/dependence.h"
#include "analysis/effects.h"
#include "passes/passes.h"

namespace tilewright {
namespace {

/// Longer loops gain nothing more, and comparing their accesses takes quadratic time.
constexpr std::size_t kMaxFusedStatements = 160;
/// How many statements back a partner is looked for.
constexpr std::size_t kWindow = 48;
constexpr std::int64_t kShortRow = 8;

struct Item {
  explicit Item(Stmt statement) : stmt(std::move(statement)), effects(stmt) {
    const auto* loop = stmt.as<For>();
    fusable = loop != nullptr && loop->kind == LoopKind::parallel && is_element_loop(*loop);
    walk(stmt, [&](const Stmt&) { ++size; });
  }

  Stmt stmt;
  Effects effects;
  bool fusable = false;
  std::size_t size = 0;
};

bool share_memory(const Effects& a, const Effects& b) {
  const auto in_b = [&](const Buffer& buffer) {
    return b.reads.contains(buffer) || b.writes.contains(buffer);
  };
  return std::ranges::any_of(a.reads, in_b) || std::ranges::any_of(a.writes, in_b);
}

/// The length of the rows that a loop works on, if they are all short and alike; otherwise zero.
std::int64_t short_row(const For& loop) {
  std::set<std::int64_t> lengths;
  for (const Stmt& stmt : loop.body) {
    if (const auto* row = stmt.as<For>())
      lengths.insert(row->stop.as_int().value_or(kShortRow + 1));
  }
  return lengths.size() == 1 && *lengths.begin() <= kShortRow ? *lengths.begin() : 0;
}

/// `second` as a continuation of the body of `first`, if that is legal and worthwhile.
std::optional<For> as_continuation(const Item& first, const Item& second) {
  if (!first.fusable || first.size + second.size > kMaxFusedStatements) return std::nullopt;
  const For& head = *first.stmt.as<For>();
  const For& original = *second.stmt.as<For>();
  const auto needed = [&](const Reduction& r) { return second.effects.uses.contains(r.result); };
  if (!same(head.start, original.start) || !same(head.stop, original.stop) ||
      !share_memory(first.effects, second.effects) ||
      std::ranges::any_of(head.reductions, needed)) {
    return std::nullopt;
  }
  // Short rows are fast only when they collapse into one loop, which takes rows of one length.
  const std::int64_t head_row = short_row(head);
  const std::int64_t tail_row = short_row(original);
  if (head_row != tail_row && head_row > 0 && tail_row > 0) return std::nullopt;
  For tail = original;
  substitute(tail.body, {{tail.var, head.var}});
  tail.var = head.var;
  if (!can_interleave(head, tail)) return std::nullopt;
  // A loop that has to stay scalar would hold back an innermost one that need not.
  const auto holds_back = [](const For& slow, const For& fast) {
    return !contains<For>(fast.body) && !is_independent(slow) && is_independent(fast);
  };
  if (holds_back(head, tail) || holds_back(tail, head)) return std::nullopt;
  return tail;
}

/// Merges item `second` into an earlier loop, and returns the index of the result.
///
/// The items in between that `second` needs must move above that loop; the rest stay below it.
std::optional<std::size_t> fuse_upwards(std::vector<Item>& items, std::size_t second) {
  Effects rising = items[second].effects;
  Effects needed;
  std::vector<bool> rises(second, false);
  for (std::size_t first = second; first-- > 0 && second - first <= kWindow;) {
    const Item& candidate = items[first];
    std::optional<For> tail;
    if (can_overtake(needed, candidate.effects)) tail = as_continuation(candidate, items[second]);
    if (!tail) {
      if (candidate.effects.ordered) break;
      if (!can_overtake(rising, candidate.effects)) {
        rises[first] = true;
        rising.add(candidate.effects);
        needed.add(candidate.effects);
      }
      continue;
    }
    Stmt merged = std::move(items[first].stmt);
    For& loop = *merged.as<For>();
    std::ranges::move(tail->body, std::back_inserter(loop.body));
    std::ranges::move(tail->reductions, std::back_inserter(loop.reductions));

    std::vector<Item> above;
    std::vector<Item> below;
    for (std::size_t i = first + 1; i < second; ++i) {
      (rises[i] ? above : below).push_back(std::move(items[i]));
    }
    const std::size_t place = first + above.size();
    above.emplace_back(std::move(merged));
    std::ranges::move(below, std::ranges::move(above, items.begin() + first).out);
    items.erase(items.begin() + second);
    return place;
  }
  return std::nullopt;
}

}  // namespace

void fuse_loops(Block& body) {
  std::vector<Item> items;
  for (Stmt& stmt : body) {
    items.emplace_back(std::move(stmt));
    // A merged loop may in turn join one that fed its second half.
    std::optional<std::size_t> place = items.size() - 1;
    while (place && items[*place].fusable) place = fuse_upwards(items, *place);
  }
  body.clear();
  for (Item& item : items) {
    for (Block* inner : children(item.stmt)) fuse_loops(*inner);
    body.push_back(std::move(item.stmt));
  }
}

}  // namespace tilewright
