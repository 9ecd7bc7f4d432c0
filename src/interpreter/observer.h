#pragma once

#include <functional>
#include <span>
#include <vector>

#include "interpreter/memory.h"
#include "runtime/scheduler.h"
#include "targets/target.h"

namespace tilewright::interpreter {

class Observer;

/// One launch, with its sizes known.
struct Scene {
  const Launch& launch;
  const Schedule& schedule;
  /// It numbers the arrays and the variables.
  Slots& slots;
  const std::vector<Array>& arrays;
};

/// A tile operation as it is about to write.
struct Operands {
  std::vector<Window> inputs;
  /// For a reduction, without the axes that it reduces.
  Window output;
  /// Whether the old output takes part.
  bool accumulates = false;
};

/// One instance of one block, as it runs.
struct State final : ScalarCode::Loader {
  State(const Instance& instance, std::vector<Bits> variables, const Memory& memory,
        std::span<Observer* const> observers)
      : instance(instance), variables(std::move(variables)), memory(memory), observers(observers) {}

  Bits operator()(const ScalarCode& code) { return code(variables.data(), this); }
  Bits load(int array, const Bits* indices) override;
  void store(int array, const Bits* indices, Bits value);

  /// 0 for the Cube or only instance, then 1 and 2 for the Vector instances.
  [[nodiscard]] int role() const { return instance.vector ? 1 + instance.sub_block : 0; }
  [[nodiscard]] const Stmt& statement() const { return memory.statement(); }

  /// Statements that only keep aliases equal go unobserved.
  template <class... Parameters, class... Arguments>
  void tell(void (Observer::*event)(State&, Parameters...), const Arguments&... arguments) {
    if (observers.empty() || statement().aliasing != Aliasing::none) return;
    for (Observer* observer : observers) (observer->*event)(*this, arguments...);
  }

  const Instance& instance;
  /// By slot.
  std::vector<Bits> variables;
  Memory memory;
  std::span<Observer* const> observers;
  std::int64_t block = 0;
  /// Blocks that are under way at the same time have different seats, numbered from zero.
  std::size_t seat = 0;
  /// By array: the one that owns its cells.
  std::vector<int> owners;
  /// Kept between statements, so that they allocate nothing.
  Operands operands;
  Window element;
};

/// Is told what a program does, in an order that its signals allow, on one thread. An event is
/// about `state.statement()`. Accesses are in range, or clipped.
class Observer {
 public:
  virtual ~Observer() = default;

  virtual void begin_launch(const Scene& /*scene*/) {}
  virtual void end_launch() {}
  /// Before the first instance of a block starts, and after the last has finished.
  virtual void begin_block(State& /*state*/) {}
  virtual void end_block(State& /*state*/) {}

  /// `result` is what it will write, or null if the output has no values.
  virtual void operate(State& /*state*/, const Operands& /*operands*/, const Values* /*result*/) {}
  virtual void load(State& /*state*/, const Window& /*element*/) {}
  /// Before the element changes.
  virtual void store(State& /*state*/, const Window& /*element*/, Bits /*value*/) {}
  /// The scalars of a Let, an If, a For or a Signal are known.
  virtual void decide(State& /*state*/) {}
  /// An instance comes to a signal, and later goes on from it.
  virtual void arrive(State& /*state*/, std::int64_t /*id*/) {}
  virtual void pass(State& /*state*/, std::int64_t /*id*/) {}
};

/// Runs a program in front of observers, and prints nothing. Only the buffers that `has_values`
/// accepts are computed, which must include all that decide an index, a branch or a bound.
void observe(const Program& program, const Frame& frame, std::span<Observer* const> observers,
             const std::function<bool(const Buffer&)>& has_values);

}  // namespace tilewright::interpreter
