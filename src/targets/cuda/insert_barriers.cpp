#include <algorithm>

#include "analysis/linear.h"
#include "ir/tile_ops.h"
#include "targets/cuda/passes.h"
#include "targets/cuda/survey.h"

namespace tilewright::cuda {
namespace {

/// Along `dim`, cell `offset + i` is touched by the thread to which `spread` deals index i.
struct Claim {
  int dim;
  Expr offset;
  Spread spread;

  friend bool operator==(const Claim& a, const Claim& b) {
    return a.dim == b.dim && same(a.offset, b.offset) && a.spread == b.spread;
  }
};

struct Touch {
  Buffer buffer;
  bool writes;
  /// If known, which one thread touches each cell. No claims at all mean the first thread.
  std::optional<std::vector<Claim>> owner;

  friend bool operator==(const Touch&, const Touch&) = default;
};

using Touches = std::vector<Touch>;

void add(Touches& touches, const Touches& more) {
  for (const Touch& touch : more) {
    if (std::ranges::find(touches, touch) == touches.end()) touches.push_back(touch);
  }
}

bool conflict(const Touches& earlier, const Touches& later) {
  return std::ranges::any_of(earlier, [&](const Touch& a) {
    return std::ranges::any_of(later, [&](const Touch& b) {
      return a.buffer == b.buffer && (a.writes || b.writes) && !(a.owner && a.owner == b.owner);
    });
  });
}

bool is_barrier(const Stmt& stmt) {
  return stmt.as<Signal>() != nullptr && stmt.as<Signal>()->kind == SignalKind::pipe_barrier;
}

class Orderer {
 public:
  Orderer(const Block& body, const Mapping& mapping) : mapping_(mapping), body_(body) {}

  /// Orders a block within itself, given what has been touched just before it. Returns what may
  /// have been touched since the last barrier.
  Touches order(Block& block, Touches pending) {
    for (std::size_t i = 0; i < block.size(); ++i) {
      if (conflict(pending, touches(block[i]))) insert_barrier(block, i);
      Stmt& stmt = block[i];
      if (is_barrier(stmt)) pending.clear();
      if (!has_collective_children(stmt)) {
        add(pending, touches(stmt));
        continue;
      }
      const Touches own = touches(own_accesses(stmt), true);
      add(pending, own);
      const bool dealt = enter(stmt);
      for (Block* inner : children(stmt)) {
        const Touches left = order(*inner, own);
        if (stmt.as<For>() != nullptr && !dealt) order_next_iteration(*inner, left);
        add(pending, left);
      }
      if (dealt) dealt_.pop_back();
    }
    return pending;
  }

 private:
  static void insert_barrier(Block& block, std::size_t place) {
    block.insert(block.begin() + place,
                 thread_signal(SignalKind::pipe_barrier, block[place].where));
  }

  void order_next_iteration(Block& body, const Touches& left) {
    for (std::size_t i = 0; i < body.size() && !is_barrier(body[i]); ++i) {
      if (conflict(left, touches(body[i]))) return insert_barrier(body, i);
    }
  }

  /// A pipeline has placed the barriers that its copies need.
  [[nodiscard]] bool has_collective_children(const Stmt& stmt) const {
    const auto is_leaf = [&](const Block* inner) { return mapping_.is_leaf(*inner); };
    return stmt.as<Scope>() == nullptr && !std::ranges::all_of(children(stmt), is_leaf);
  }

  bool enter(const Stmt& stmt) {
    const auto* loop = stmt.as<For>();
    const bool dealt = loop != nullptr && mapping_.dealt.contains(loop->var);
    if (dealt) dealt_.push_back(loop->var);
    return dealt;
  }

  Touches touches(const Stmt& stmt) {
    Touches all;
    if (stmt.as<Scope>() != nullptr) return all;
    if (const auto* op = stmt.as<TileOp>()) {
      for_each_read(*op, [&](const Region& region) { all.push_back({region.buffer, false}); });
      all.push_back({op->output.buffer, true});
      std::erase_if(all,
                    [&](const Touch& touch) { return mapping_.registers.contains(touch.buffer); });
      return all;
    }
    const bool dealt = enter(stmt);
    if (has_collective_children(stmt)) {
      all = touches(own_accesses(stmt), true);
      for (const Block* inner : children(stmt)) {
        for (const Stmt& child : *inner) add(all, touches(child));
      }
    } else {
      const Block leaf = dealt ? stmt.as<For>()->body : Block{stmt};
      all = touches(element_accesses(leaf),
                    stmt.as<Let>() || stmt.as<Check>() || mapping_.runs_in_replicas(leaf));
    }
    if (dealt) dealt_.pop_back();
    return all;
  }

  [[nodiscard]] Touches touches(const std::vector<Access>& accesses, bool in_replicas) const {
    Touches all;
    for (const Access& access : accesses) {
      if (mapping_.registers.contains(access.buffer) || !body_.writes.contains(access.buffer))
        continue;
      add(all, {{access.buffer, access.writes, owner(access, in_replicas && !access.writes)}});
    }
    return all;
  }

  [[nodiscard]] std::optional<std::vector<Claim>> owner(const Access& access,
                                                        bool in_replicas) const {
    std::vector<Claim> claims;
    int bits = 0;
    for (const Expr& var : dealt_) {
      const Spread& spread = mapping_.dealt.at(var);
      if (spread.bits() == 0) continue;
      bits |= spread.bits();
      const auto offset = [&](const Expr& index) { return Linear::of(index - var).expr(); };
      const auto along = std::ranges::find_if(access.indices, [&](const Expr& index) {
        return !index->reads && is_invariant(offset(index), body_);
      });
      if (along == access.indices.end()) return std::nullopt;
      claims.push_back({static_cast<int>(along - access.indices.begin()), offset(*along), spread});
    }
    if (in_replicas && bits != mapping_.threads - 1) return std::nullopt;
    return claims;
  }

  const Mapping& mapping_;
  Effects body_;
  /// The variables of the dealt loops around the present statement.
  Exprs dealt_;
};

}  // namespace

void insert_barriers(Block& body, const Mapping& mapping) {
  Orderer(body, mapping).order(body, {});
}

}  // namespace tilewright::cuda
