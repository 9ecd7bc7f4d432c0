#include "analysis/coverage.h"

#include <algorithm>
#include <utility>

#include "analysis/cell_set.h"
#include "analysis/footprint.h"
#include "ir/tile_ops.h"
#include "ir/traverse.h"

namespace tilewright {

struct DryRun::State {
  std::vector<Bits> variables;
  std::vector<std::int64_t> shape;
  std::int64_t budget = 0;
  CellSet written;
  /// At least the number of times that a cell has been written.
  std::int64_t writes = 0;
  /// In a mixed launch, whether this is a Vector instance.
  bool vector = false;

  Bits operator()(const ScalarCode& code) const { return code(variables.data()); }
};

namespace {

using State = DryRun::State;
using Step = DryRun::Step;

bool reads(const Block& block, const Buffer& tensor) {
  return contains(block, [&](const Stmt& stmt) {
    bool found = stmt.as<Print>() != nullptr && stmt.as<Print>()->region.buffer == tensor;
    if (const auto* op = stmt.as<TileOp>()) {
      for_each_read(*op, [&](const Region& region) { found |= region.buffer == tensor; });
    }
    for_each_expr(stmt, [&](const Expr& expr) {
      found |= expr->reads && contains(expr, [&](const Expr& e) { return e->buffer == tensor; });
    });
    return found;
  });
}

Step sequence(std::vector<Step> steps) {
  return [steps = std::move(steps)](State& state) {
    state.budget -= std::ssize(steps) + 1;
    for (const Step& step : steps) step(state);
  };
}

void unknown_writes(State& state) { state.writes = INT64_MAX; }

/// Reduces a launch to what decides where it writes one tensor.
class Planner {
 public:
  Planner(const Program& program, const Launch& launch, Buffer tensor, Slots& slots)
      : launch_(launch), facts_(program, launch), tensor_(std::move(tensor)), slots_(slots) {}

  Step plan() {
    Step step = instances(block(launch_.body));
    for (std::size_t axis = 0; axis < launch_.grid.size(); ++axis) {
      step = repeat(launch_.blocks[axis], to_index(0), launch_.grid[axis], std::move(step));
    }
    return step;
  }

  [[nodiscard]] bool writes(const Stmt& stmt) const {
    const auto* op = stmt.as<TileOp>();
    const auto* store = stmt.as<Store>();
    return (op != nullptr && op->output.buffer == tensor_) ||
           (store != nullptr && store->buffer == tensor_);
  }
  template <class Code>
  [[nodiscard]] bool holds_write(const Code& code) const {
    return contains(code, [&](const Stmt& stmt) { return writes(stmt); });
  }

 private:
  [[nodiscard]] bool known(const Expr& expr) const {
    return !expr->reads && !contains(expr, [&](const Expr& node) {
      return node.is(ExprKind::variable) && from_data_.contains(node);
    });
  }
  [[nodiscard]] bool known(const Exprs& exprs) const {
    return std::all_of(exprs.begin(), exprs.end(), [&](const Expr& expr) { return known(expr); });
  }

  Step instances(Step body) {
    return [body = std::move(body), count = is_mixed(launch_) ? 3 : 1,
            sub_block = slots_.of(launch_.sub_block)](State& state) {
      for (int i = 0; i < count; ++i) {
        state.vector = i > 0;
        state.variables[sub_block] = i == 2 ? 1 : 0;
        body(state);
      }
    };
  }

  Step repeat(const Expr& var, const Expr& start, const Expr& stop, Step body) {
    return [var = slots_.of(var), start = ScalarCode(start, slots_),
            stop = ScalarCode(stop, slots_), body = std::move(body)](State& state) {
      for (Bits i = state(start), end = state(stop); i < end && state.budget > 0; ++i) {
        state.variables[var] = i;
        body(state);
      }
    };
  }

  Step block(const Block& statements) {
    std::vector<Step> steps;
    for (const Stmt& stmt : statements) {
      if (holds_write(stmt)) steps.push_back(statement(stmt));
      const auto* let = stmt.as<Let>();
      if (let != nullptr && !is_float(let->var.dtype()) && known(let->value)) {
        steps.emplace_back([var = slots_.of(let->var), value = ScalarCode(let->value, slots_)](
                               State& state) { state.variables[var] = state(value); });
      } else {
        for (const Expr& var : defined_variables(stmt)) from_data_.insert(var);
      }
    }
    return sequence(std::move(steps));
  }

  Step statement(const Stmt& stmt) {
    if (const auto* node = stmt.as<For>()) return loop(stmt, *node);
    if (const auto* branch = stmt.as<If>()) {
      if (!known(branch->condition)) return unknown_writes;
      return [condition = ScalarCode(branch->condition, slots_), yes = block(branch->then_body),
              no = block(branch->else_body)](State& state) {
        (state(condition) != 0 ? yes : no)(state);
      };
    }
    if (const auto* scope = stmt.as<Scope>()) {
      if (!is_mixed(launch_) || scope->kind == ScopeKind::pipe) return block(scope->body);
      return [vector = scope->kind == ScopeKind::vector, body = block(scope->body)](State& state) {
        if (state.vector == vector) body(state);
      };
    }
    const std::vector<Box> boxes = writes(stmt) ? boxes_of(stmt) : std::vector<Box>{};
    return boxes.empty() ? Step(unknown_writes) : record(boxes[0], true);
  }

  /// Tile operations are followed one by one, but a nest of element stores is taken as a whole.
  Step loop(const Stmt& stmt, const For& node) {
    if (!known({node.start, node.stop})) return unknown_writes;
    const bool nest = !contains<TileOp>(stmt) && !contains<Scope>(stmt);
    const std::vector<Box> boxes = nest ? boxes_of(stmt) : std::vector<Box>{};
    if (boxes.empty()) return repeat(node.var, node.start, node.stop, block(node.body));

    std::vector<Step> steps;
    steps.reserve(boxes.size() + 1);
    for (const Box& box : boxes) steps.push_back(record(box, false));
    const Expr stores = most_stores(stmt);
    if (stores.defined() && known(stores)) {
      steps.emplace_back([stores = ScalarCode::size(stores, slots_)](State& state) {
        state.writes = saturating_add(state.writes, state(stores));
      });
    } else {
      steps.emplace_back(unknown_writes);
    }
    return sequence(std::move(steps));
  }

  /// A bound on the stores to the tensor; undefined if it would need a variable from inside.
  Expr most_stores(const Stmt& stmt) {
    if (writes(stmt)) return to_index(1);
    Expr total = to_index(0);
    const auto* node = stmt.as<For>();
    ExprSet inner;
    if (node != nullptr) inner.insert(node->var);
    for (const Block* body : children(stmt)) {
      for (const Stmt& child : *body) {
        for (const Expr& var : defined_variables(child)) inner.insert(var);
        if (!holds_write(child)) continue;
        const Expr stores = child.as<VectorLoop>() != nullptr ? Expr() : most_stores(child);
        if (!stores.defined()) return {};
        total = total + stores;
      }
    }
    if (contains(total, [&](const Expr& e) { return inner.contains(e); })) return {};
    return node != nullptr ? total * max(node->stop - node->start, 0) : total;
  }

  [[nodiscard]] std::vector<Box> boxes_of(const Stmt& stmt) const {
    std::vector<Box> boxes = footprint(stmt, facts_).written[tensor_];
    std::erase_if(boxes, [&](const Box& box) { return !known(box.low) || !known(box.high); });
    return boxes;
  }

  Step record(const Box& box, bool count) {
    return [low = scalar_codes(box.low, slots_), high = scalar_codes(box.high, slots_),
            count](State& state) {
      CellSet::Cells cells;
      std::int64_t volume = 1;
      for (std::size_t dim = 0; dim < low.size(); ++dim) {
        cells.low[dim] = std::max<Bits>(state(low[dim]), 0);
        cells.high[dim] = std::min(state(high[dim]), state.shape[dim]);
        if (cells.low[dim] >= cells.high[dim]) return;
        volume *= cells.high[dim] - cells.low[dim];
      }
      state.written.add(cells);
      if (count) state.writes = saturating_add(state.writes, volume);
    };
  }

  const Launch& launch_;
  Facts facts_;
  Buffer tensor_;
  Slots& slots_;
  /// Variables whose values the dry run does not have.
  ExprSet from_data_;
};

}  // namespace

DryRun::DryRun(const Program& program, const Buffer& tensor)
    : shape_(scalar_codes(tensor->shape, slots_)) {
  for (const Launch& launch : program.launches) {
    read_ = reads(launch.body, tensor);
    if (read_) break;
    Planner planner(program, launch, tensor, slots_);
    if (planner.holds_write(launch.body)) launches_.push_back(planner.plan());
  }
  const std::size_t used = slots_.variables().size();
  for (int i = 0; const Expr& scalar : program.scalars()) {
    scalar_slots_.push_back(slots_.of(scalar));
    if (static_cast<std::size_t>(scalar_slots_.back()) < used) scalars_used_.push_back(i);
    ++i;
  }
}

Coverage DryRun::operator()(std::span<const Bits> scalars, std::int64_t budget) const {
  State state{.variables = std::vector<Bits>(slots_.variables().size()),
              .budget = budget,
              .written = CellSet(static_cast<int>(shape_.size()))};
  for (std::size_t i = 0; i < scalars.size(); ++i) state.variables[scalar_slots_[i]] = scalars[i];
  std::int64_t cells = 1;
  for (const ScalarCode& extent : shape_) {
    cells = saturating_mul(cells, state.shape.emplace_back(state(extent)));
  }
  for (const Step& launch : launches_) launch(state);
  if (state.budget <= 0) return {};
  const std::optional<std::int64_t> written = state.written.size(budget);
  return {.complete = written == cells, .written_once = !read_ && written == state.writes};
}

}  // namespace tilewright
