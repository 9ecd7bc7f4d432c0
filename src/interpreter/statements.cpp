#include "interpreter/statements.h"

#include <array>
#include <map>
#include <utility>

#include "interpreter/operations.h"
#include "ir/scalar_ops.h"
#include "ir/tile_ops.h"
#include "ir/traverse.h"
#include "runtime/print.h"

namespace tilewright::interpreter {
namespace {

/// Turns each statement into a function, once, so that running it looks nothing up.
class Translator {
 public:
  Translator(Slots& slots, bool mixed) : slots_(slots), mixed_(mixed) {}

  Action block(const Block& statements) {
    std::vector<std::pair<const Stmt*, Action>> actions;
    for (const Stmt& stmt : statements) {
      actions.emplace_back(
          &stmt, std::visit([&](const auto& node) { return action(node, stmt); }, stmt.node));
    }
    return [actions = std::move(actions)](State& state) {
      for (const auto& [stmt, act] : actions) {
        state.memory.enter(*stmt);
        act(state);
      }
    };
  }

 private:
  ScalarCode code(const Expr& expr) { return {expr, slots_}; }

  Action action(const Let& let, const Stmt&) {
    return [var = slots_.of(let.var), value = code(let.value)](State& state) {
      state.variables[var] = state(value);
      state.tell(&Observer::decide);
    };
  }

  Action action(const Store& store, const Stmt&) {
    return [array = slots_.of(store.buffer), indices = scalar_codes(store.indices, slots_),
            value = code(store.value)](State& state) {
      const Bits stored = state(value);
      std::array<Bits, kMaxRank> at;
      for (std::size_t dim = 0; dim < indices.size(); ++dim) at[dim] = state(indices[dim]);
      state.store(array, at.data(), stored);
    };
  }

  Action action(const TileOp& op, const Stmt&) {
    return [operation = Operation(op, slots_)](State& state) { operation.run(state); };
  }

  Action action(const For& node, const Stmt&) {
    Action begin = start(node.reductions);
    return [begin = std::move(begin), var = slots_.of(node.var), start = code(node.start),
            stop = code(node.stop), body = block(node.body)](State& state) {
      begin(state);
      const Bits first = state(start);
      const Bits end = state(stop);
      state.tell(&Observer::decide);
      for (Bits i = first; i < end; ++i) {
        state.variables[var] = i;
        body(state);
      }
    };
  }

  Action action(const VectorLoop& node, const Stmt&) {
    Action begin = start(node.reductions);
    return [begin = std::move(begin), var = slots_.of(node.var), stop = code(node.stop),
            steady_stop = node.steady_stop.defined() ? code(node.steady_stop) : ScalarCode(),
            body = block(node.body), steady = block(node.steady)](State& state) {
      begin(state);
      for (Bits i = 0, end = state(stop), steady_end = state(steady_stop); i < end; ++i) {
        state.variables[var] = i;
        (i < steady_end ? steady : body)(state);
      }
    };
  }

  /// Sets each result to its identity. It must be translated before the loop's body.
  Action start(const std::vector<Reduction>& reductions) {
    std::vector<std::pair<int, Bits>> identities;
    for (const auto& [result, combine] : reductions) {
      combines_[slots_.of(result)] = combine;
      identities.emplace_back(slots_.of(result), identity(combine, result.dtype()));
    }
    return [identities](State& state) {
      for (const auto& [result, value] : identities) state.variables[result] = value;
    };
  }

  Action action(const Accumulate& node, const Stmt&) {
    const int result = slots_.of(node.result);
    return [result, running = node.running.defined() ? slots_.of(node.running) : result,
            combine = combines_.at(result), dtype = node.result.dtype(),
            value = code(node.value)](State& state) {
      state.variables[running] = state.variables[result] =
          apply_binary(combine, dtype, state.variables[result], state(value));
    };
  }

  Action action(const If& node, const Stmt&) {
    return [condition = code(node.condition), then_body = block(node.then_body),
            else_body = block(node.else_body)](State& state) {
      const bool holds = state(condition) != 0;
      state.tell(&Observer::decide);
      (holds ? then_body : else_body)(state);
    };
  }

  Action action(const Scope& scope, const Stmt&) {
    if (!mixed_ || scope.kind == ScopeKind::pipe) return block(scope.body);
    return [vector = scope.kind == ScopeKind::vector, body = block(scope.body)](State& state) {
      if (state.instance.vector == vector) body(state);
    };
  }

  Action action(const Signal& signal, const Stmt& stmt) {
    return [&stmt, id = signal.id.defined() ? code(signal.id) : ScalarCode()](State& state) {
      const Bits number = state(id);
      state.tell(&Observer::decide);
      state.tell(&Observer::arrive, number);
      if (!state.instance.signal(stmt, number)) throw KernelError("stopped", stmt.where);
      state.tell(&Observer::pass, number);
    };
  }

  Action action(const Print& print, const Stmt&) {
    return [&print, region = RegionCode(print.region, slots_)](State& state) {
      Window window;
      region(state, window);
      state.memory.check(window);
      if (state.observers.empty()) print_values(print, window.extents, state.memory.read(window));
    };
  }

  Action action(const Check& check, const Stmt& stmt) {
    return [&check, &stmt, fails = code(check.condition && !demand(check)),
            index = code(check.index), extent = code(check.extent)](State& state) {
      if (state(fails) == 0) return;
      throw OutOfRange(fault_message(check, state(index), state(extent)), stmt.where);
    };
  }

  Action action(const Locked& locked, const Stmt&) { return block(locked.body); }

  Action action(const Prefetch&, const Stmt&) { return block({}); }

  Slots& slots_;
  bool mixed_;
  /// By the slot of a reduction's result.
  std::map<int, Op> combines_;
};

const Window& element_at(State& state, int array, const Bits* indices) {
  Window& element = state.element;
  element.array = array;
  element.owner = state.owners[array];
  element.origin.assign(indices, indices + state.memory.array(array).dimensions.size());
  return element;
}

}  // namespace

Bits State::load(int array, const Bits* indices) {
  const Bits value = memory.load(array, indices);
  if (!observers.empty()) tell(&Observer::load, element_at(*this, array, indices));
  return value;
}

void State::store(int array, const Bits* indices, Bits value) {
  if (!observers.empty()) {
    memory.check(element_at(*this, array, indices));
    tell(&Observer::store, element, value);
  }
  memory.store(array, indices, value);
}

Action translate(const Launch& launch, Slots& slots) {
  return Translator(slots, is_mixed(launch)).block(launch.body);
}

}  // namespace tilewright::interpreter
