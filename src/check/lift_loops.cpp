#include "check/lift_loops.h"

#include <algorithm>
#include <optional>

#include "analysis/effects.h"
#include "analysis/facts.h"
#include "analysis/linear.h"
#include "ir/tile_ops.h"
#include "ir/traverse.h"

namespace tilewright::checker {
namespace {

/// Writing bindings out at each use can make a formula explode.
constexpr std::int64_t kMaxFormulaSize = 4096;

/// The stores of a branch, each keeping the old value where its arm is not taken.
void append_predicated(If& branch, Block& block) {
  Block& others = branch.else_body;
  const bool one_each = branch.then_body.size() == 1 && others.size() == 1;
  for (Stmt& stmt : branch.then_body) {
    Store& store = *stmt.as<Store>();
    Expr otherwise = load(store.buffer, store.indices);
    if (const auto* other = one_each ? others[0].as<Store>() : nullptr;
        other != nullptr && same(load(other->buffer, other->indices), otherwise)) {
      otherwise = other->value;
      others.clear();
    }
    store.value = select(branch.condition, store.value, otherwise);
    block.push_back(std::move(stmt));
  }
  for (Stmt& stmt : others) {
    Store& store = *stmt.as<Store>();
    store.value = select(branch.condition, load(store.buffer, store.indices), store.value);
    block.push_back(std::move(stmt));
  }
}

class Nest {
 public:
  Nest(const For& outer, const std::set<Buffer>& written) : written_(written) {
    for (const For* loop = &outer; loop != nullptr && loop->kind == LoopKind::parallel;) {
      loops_.push_back(loop);
      starts_[loop->var] = loop->start;
      positions_[loop->var] = loop->start + position(static_cast<int>(loops_.size()) - 1);
      loop = loop->body.size() == 1 ? loop->body[0].as<For>() : nullptr;
    }
  }

  /// What to run in place of the nest, `original`.
  std::optional<Block> lifted(const Stmt& original) {
    if (loops_.empty() || loops_.size() > kMaxRank || !is_rectangular()) return std::nullopt;
    Block body = loops_.back()->body;
    inside_ = Effects(body);
    predicate_stores(body);
    if (!inline_bindings(body, {}) || !is_elementwise(body) || !make_operations(body) ||
        is_bound_inside(guard_)) {
      return std::nullopt;
    }
    const Expr guard = Facts().simplify(guard_);
    if (guard.equals(1)) return body;
    return Block{{If{guard, std::move(body), {original}}, original.where}};
  }

 private:
  [[nodiscard]] bool varies(const Expr& expr) const {
    return contains(expr, [&](const Expr& part) {
      return starts_.contains(part) ||
             (part.is(ExprKind::load) && inside_.writes.contains(part->buffer));
    });
  }

  [[nodiscard]] bool is_bound_inside(const Expr& expr) const {
    return contains(expr, [&](const Expr& part) { return inside_.defines.contains(part); });
  }

  [[nodiscard]] bool is_rectangular() const {
    return std::none_of(loops_.begin(), loops_.end(),
                        [&](const For* loop) { return varies(loop->start) || varies(loop->stop); });
  }

  /// Turns a branch on the position alone, whose arms only store, into stores of selects.
  void predicate_stores(Block& body) {
    const auto only_stores = [](const Block& block) {
      return std::all_of(block.begin(), block.end(), [](const Stmt& stmt) {
        return stmt.as<Store>() != nullptr && stmt.aliasing == Aliasing::none;
      });
    };
    for_each_block(body, [&](Block& block) {
      Block flat;
      for (Stmt& stmt : block) {
        auto* branch = stmt.as<If>();
        if (branch == nullptr || branch->condition->reads || !varies(branch->condition) ||
            is_bound_inside(branch->condition) || !only_stores(branch->then_body) ||
            !only_stores(branch->else_body)) {
          flat.push_back(std::move(stmt));
          continue;
        }
        append_predicated(*branch, flat);
        predicated_ = true;
      }
      block = std::move(flat);
    });
  }

  /// Leaves stores, and the bindings, loops and branches that are the same in every iteration.
  /// False if there is more, or if a load would be dropped or pass a store. `held` has the buffers
  /// that the bindings of outer blocks read.
  bool inline_bindings(Block& block, const std::set<Buffer>& held) {
    std::set<Buffer> all_held = held;
    Block kept;
    for (Stmt& stmt : block) {
      bool small = true;
      bool uniform = true;
      for_each_expr(stmt, [&](Expr& expr) {
        expr = substitute(expr, bindings_);
        small &= expr->size <= kMaxFormulaSize;
        uniform &= small && !varies(expr);
      });
      if (!small || stmt.aliasing != Aliasing::none) return false;
      const auto* let = stmt.as<Let>();
      const auto* loop = stmt.as<For>();
      if (let != nullptr && !uniform) {
        if (!inside_.uses.contains(let->var)) return false;
        bindings_[let->var] = let->value;
        all_held.merge(Effects(stmt).reads);
        walk_loads(let->value, false, [&](const Expr& load, bool guarded) {
          if (!guarded) always_read_.insert(load);
        });
        continue;
      }
      if (const auto* store = stmt.as<Store>()) {
        if ((&stmt == &block.back() ? held : all_held).contains(store->buffer)) return false;
      } else if (uniform && (let || stmt.as<If>() || (loop && loop->kind == LoopKind::serial))) {
        for (const For* outer : loops_) guard_ = guard_ && outer->start < outer->stop;
        for (Block* child : children(stmt)) {
          if (!inline_bindings(*child, all_held)) return false;
        }
      } else {
        return false;
      }
      kept.push_back(std::move(stmt));
    }
    block = std::move(kept);
    return true;
  }

  /// Whether each iteration keeps to cells of its own in every buffer that the nest writes.
  [[nodiscard]] bool is_elementwise(const Block& body) const {
    const std::vector<Access> accesses = element_accesses(body);
    for (const Access& write : accesses) {
      for (std::size_t dim = 0; write.writes && dim < write.indices.size(); ++dim) {
        const Expr& index = write.indices[dim];
        const auto strays = [&](const Access& other) {
          return other.buffer == write.buffer && !same(other.indices[dim], index);
        };
        if (!varies(index)) continue;
        if (is_bound_inside(index) || std::any_of(accesses.begin(), accesses.end(), strays))
          return false;
      }
    }
    return true;
  }

  bool make_operations(Block& body) {
    bool possible = true;
    for_each_block(body, [&](Block& block) {
      for (Stmt& stmt : block) {
        if (!possible || stmt.as<Store>() == nullptr) continue;
        std::optional<TileOp> op = operation(*stmt.as<Store>());
        possible = op.has_value();
        if (op) stmt.node = std::move(*op);
      }
    });
    return possible;
  }

  /// `guarded` says that only some iterations make the load.
  template <class Visit>
  static void walk_loads(const Expr& expr, bool guarded, const Visit& visit) {
    if (expr.is(ExprKind::load)) return visit(expr, guarded);
    for (std::size_t i = 0; expr->reads && i < expr->operands.size(); ++i) {
      walk_loads(expr->operands[i], guarded || (expr.is(Op::select) && i > 0), visit);
    }
  }

  [[nodiscard]] std::optional<Region> region(const Buffer& buffer, const Exprs& indices) const {
    Region result{buffer};
    for (const For* loop : loops_) result.axes.push_back({loop->stop - loop->start, 0, 0});
    for (int dim = 0; dim < buffer.rank(); ++dim) {
      if (indices[dim]->reads) return std::nullopt;
      bool taken = false;
      for (std::size_t axis = 0; axis < loops_.size(); ++axis) {
        const auto step = constant_stride_in(indices[dim], loops_[axis]->var);
        if (step == 0 || result.axes[axis].extent.equals(1)) continue;
        if (!step || taken || result.axes[axis].step != 0) return std::nullopt;
        result.axes[axis] = {result.axes[axis].extent, dim, *step};
        taken = true;
      }
      result.origin.push_back(substitute(indices[dim], starts_));
    }
    return result;
  }

  /// Whether an operation may touch cells of the region that the loops leave alone. They must be
  /// in range, and in a tensor that is written they could look like a race.
  bool may_overreach(const Region& region) {
    guard_ = guard_ && is_inside(region);
    return !region.buffer.is_tensor() || !written_.contains(region.buffer);
  }

  std::optional<TileOp> operation(const Store& store) {
    const std::optional<Region> output = region(store.buffer, store.indices);
    const auto repeats = [](const Axis& axis) { return axis.step == 0 && !axis.extent.equals(1); };
    if (!output || std::any_of(output->axes.begin(), output->axes.end(), repeats)) {
      return std::nullopt;
    }
    if (predicated_ && !may_overreach(*output)) return std::nullopt;
    TileOp op{.output = *output};
    ExprMap<Expr> replacements = positions_;
    bool possible = true;
    walk_loads(store.value, false, [&](const Expr& load, bool guarded) {
      const std::optional<Region> input = region(load->buffer, load->operands);
      guarded = predicated_ || (guarded && !always_read_.contains(load));
      possible = possible && input && (!guarded || may_overreach(*input));
      if (!possible) return;
      const Expr name = element(static_cast<int>(op.inputs.size()), load.dtype());
      if (replacements.try_emplace(load, name).second) op.inputs.push_back(*input);
    });
    if (!possible) return std::nullopt;
    op.value = substitute(store.value, replacements);
    if (op.value.is(ExprKind::element)) op.kind = TileOpKind::copy;
    return op;
  }

  const std::set<Buffer>& written_;
  std::vector<const For*> loops_;
  ExprMap<Expr> starts_;
  ExprMap<Expr> positions_;
  Effects inside_;
  ExprMap<Expr> bindings_;
  ExprSet always_read_;
  bool predicated_ = false;
  /// Where it fails, the loops run as they are.
  Expr guard_ = true;
};

void lift(Block& block, const std::set<Buffer>& written) {
  Block result;
  for (Stmt& stmt : block) {
    const auto* loop = stmt.as<For>();
    if (auto lifted = loop != nullptr ? Nest(*loop, written).lifted(stmt) : std::nullopt) {
      std::move(lifted->begin(), lifted->end(), std::back_inserter(result));
      continue;
    }
    // A Cube core has no vector unit.
    const auto* scope = stmt.as<Scope>();
    if (scope == nullptr || scope->kind != ScopeKind::cube) {
      for (Block* child : children(stmt)) lift(*child, written);
    }
    result.push_back(std::move(stmt));
  }
  block = std::move(result);
}

}  // namespace

void lift_parallel_loops(Launch& launch) { lift(launch.body, Effects(launch.body).writes); }

}  // namespace tilewright::checker
