#pragma once

#include <array>
#include <deque>
#include <map>
#include <unordered_map>
#include <vector>

#include "check/cycle_model.h"
#include "check/tile_times.h"
#include "check/traffic.h"
#include "check/vector_work.h"
#include "tilewright/profile.h"

namespace tilewright::checker {

/// Gives each instruction a time on its pipe. It starts once the pipe is free and what it waits for
/// is over: its operands, or with automatic synchronisation off only its flags. Blocks are dealt to
/// the cores in turn, and each starts when the one before it on its core has ended.
class Timeline final : public Observer {
 public:
  Timeline(const Setting& setting, const Traffic& traffic, std::size_t most_spans)
      : setting_(setting), traffic_(traffic), most_spans_(most_spans) {}

  void begin_launch(const Scene& scene) override;
  void end_launch() override;
  void begin_block(State& state) override;
  void end_block(State& state) override;
  void operate(State& state, const Operands& operands, const Values* result) override;
  void load(State& state, const Window& element) override { access(state, element, false); }
  void store(State& state, const Window& element, Bits) override { access(state, element, true); }
  void arrive(State& state, std::int64_t id) override;
  void pass(State& state, std::int64_t id) override;

  [[nodiscard]] Profile finish();

 private:
  /// A Cube core, or one of its Vector cores.
  struct Core {
    std::array<double, kPipes> free{};
    /// No instruction that is yet to be issued starts before this.
    double issue = 0;
  };

  struct Tile {
    TileTimes times;
    /// In a launch that the compiler divides: whether the Cube, and the Vector cores, hold its
    /// value.
    bool on_cube = true;
    bool on_vector = true;
  };

  struct BlockTimes {
    std::array<Core, 3> cores;
    /// By array and role.
    std::vector<Tile> tiles;
    /// By whether it is between cores, who sets, who waits, and id.
    std::map<std::tuple<bool, int, int, std::int64_t>, std::deque<double>> flags;
    std::array<std::size_t, 3> barriers{};
  };

  struct Interval {
    double start;
    double end;
  };

  [[nodiscard]] BlockTimes& block(const State& state) { return blocks_[state.seat]; }
  [[nodiscard]] Tile& tile(const State& state, const Window& window) {
    return block(state).tiles[3 * window.owner + state.role()];
  }
  [[nodiscard]] int core_of(const State& state, bool on_cube) const;
  [[nodiscard]] double earliest(const State& state, int core, Pipe pipe, double ready);
  /// Holds a pipe from `ready` or later.
  Interval occupy(const State& state, int core, Pipe pipe, double ready, double cycles,
                  double not_before = 0);
  /// A copy on a pipe that reaches tensors. Returns when its data has arrived.
  double transfer(const State& state, int core, Pipe pipe, double ready, const Bursts& bursts,
                  double missed);
  double transfer(const State& state, int core, Pipe pipe, double ready, const Window& tensor);
  /// When an input can be read on a core, to which it may first have to move.
  double fetch(const State& state, const Window& input, Space space, int core);
  double multiply(const State& state, const Operands& operands, const Route& route, double ready,
                  double writable);
  double compute(const State& state, const Operands& operands, int core, double ready);
  void access(const State& state, const Window& element, bool writes);

  /// When a pipe, or with none the whole core, has nothing left to do; and holding it until a time.
  [[nodiscard]] double drained(const State& state, std::optional<Pipe> pipe);
  void hold(const State& state, std::optional<Pipe> pipe, double until);
  double take(const State& state, bool between_cores, int from, int to, std::int64_t id);

  const Setting& setting_;
  const Traffic& traffic_;
  std::size_t most_spans_;
  const Scene* scene_ = nullptr;
  const Setting::Stage* stage_ = nullptr;
  const std::vector<Traffic::Flows>* flows_ = nullptr;
  std::optional<CycleModel> model_;
  /// By array.
  std::vector<int> copies_;
  std::vector<std::optional<Space>> scalar_spaces_;
  std::unordered_map<const Stmt*, VectorWork> work_;
  std::deque<BlockTimes> blocks_;
  /// By the core that runs a block: when it is free, and when its share of memory is.
  std::vector<double> core_free_;
  std::vector<double> memory_free_;
  std::array<std::vector<double>, 2> barriers_;
  double now_ = 0;
  double memory_cycles_ = 0;
  /// Cycles for each core, by kind of core and pipe, and then by statement.
  std::array<std::unordered_map<const Stmt*, double>, 2 * kPipes> busy_;
  Profile profile_;
};

}  // namespace tilewright::checker
