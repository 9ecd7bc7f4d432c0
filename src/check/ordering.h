#pragma once

#include <array>
#include <deque>
#include <map>
#include <tuple>
#include <vector>

#include "check/setting.h"

namespace tilewright::checker {

/// Whatever does things one after the other: each pipe of an instance, and the scalar unit as it
/// loads elements and hands instructions to the pipes.
struct Agent {
  static constexpr int kIssue = kPipes;
  static constexpr int kPerInstance = kPipes + 1;
  static constexpr int kCount = 3 * kPerInstance;

  static int of(int role, Pipe pipe) { return role * kPerInstance + static_cast<int>(pipe); }
  static int issue(int role) { return role * kPerInstance + kIssue; }
  static int role(int agent) { return agent / kPerInstance; }
  static Pipe pipe(int agent) {
    return agent % kPerInstance == kIssue ? Pipe::s : static_cast<Pipe>(agent % kPerInstance);
  }
};

/// What is sure to be over: so many steps of each agent of the block, and so many barriers between
/// blocks.
struct Clock {
  std::array<std::uint32_t, Agent::kCount> steps{};
  /// Of the Cube instances, and of the Vector instances.
  std::array<std::uint32_t, 2> barriers{};

  void join(const Clock& other);
};

/// One step of one agent.
struct Step {
  std::int32_t block = 0;
  std::uint32_t number = 0;
  std::uint8_t agent = 0;
};

/// Keeps the happens-before order of a launch, and reports flags that are misused. It holds only
/// what every timing on the chip keeps to.
class Ordering final : public Observer {
 public:
  Ordering(const Setting& setting, Findings& findings) : setting_(setting), findings_(findings) {}

  void begin_launch(const Scene& scene) override;
  void end_launch() override;
  void begin_block(State& state) override;
  void end_block(State& state) override;
  void arrive(State& state, std::int64_t id) override;
  void pass(State& state, std::int64_t id) override;

  /// Starts an instruction on an agent. Scalar accesses in a row are one step.
  Step begin(const State& state, int agent);
  /// Puts a step that has begun after another, as the parts of one operation are.
  void follow(const State& state, const Step& step, const Step& earlier);
  /// With automatic synchronisation, puts a step that has begun after what it depends on in its
  /// own instance. Call `depend` for each of its accesses, and then `record` for each.
  void depend(const State& state, const Step& step, int array, bool writes);
  void record(const State& state, const Step& step, int array, bool writes);

  /// What the latest step of an agent is sure of.
  [[nodiscard]] const Clock& clock(const State& state, int agent) const {
    return blocks_[state.seat].known[agent];
  }
  /// Whether `earlier` is over before the latest step of its agent, `later`, starts.
  [[nodiscard]] bool precedes(const State& state, const Step& earlier, const Step& later) const;

 private:
  /// The agent or the instance that sets, the one that waits, and the id.
  using Channel = std::tuple<int, int, std::int64_t>;

  struct Post {
    Clock clock;
    Location where;
  };
  struct Wait {
    Step step;
    Location where;
  };
  struct Counter {
    std::deque<Post> pending;
    /// Between cores, the waits that a further set could overtake. Between pipes, those that came
    /// before their sets.
    std::deque<Wait> waits;
    /// Between cores, the sets that no wait is sure to have taken.
    std::int64_t ahead = 0;
    /// Between pipes, the latest wait and set.
    Step taken;
    Location last_set;
  };
  struct Dependences {
    Clock written;
    Clock touched;
  };
  struct Barriers {
    std::uint32_t count = 0;
    Location last;
  };

  struct BlockOrder {
    std::array<Clock, Agent::kCount> known{};
    std::array<std::uint32_t, Agent::kCount> begun{};
    /// By instance: the scalar agent whose step is still open, or -1.
    std::array<int, 3> open{-1, -1, -1};
    std::map<Channel, Counter> pipe_flags;
    std::map<Channel, Counter> core_flags;
    /// By instance and array.
    std::vector<Dependences> dependences;
    std::array<Barriers, 3> barriers{};
    /// By Vector instance, one for each sub-block barrier that the other has yet to pass.
    std::array<std::deque<Clock>, 2> meetings;
  };

  /// What is over once everything that an agent has begun is.
  [[nodiscard]] static Clock finished(const BlockOrder& block, int agent);
  /// The same for the pipe that a signal is on or, with none, for the whole instance.
  [[nodiscard]] Clock release(const State& state, std::optional<Pipe> pipe) const;
  /// Makes a pipe, or with none all that is yet to be issued, wait for a clock.
  Step acquire(const State& state, std::optional<Pipe> pipe, const Clock& clock);

  void use_pipe_flag(const State& state, const Signal& signal, std::int64_t id);
  void set_core_flag(const State& state, std::int64_t id);
  void wait_for_core_flag(const State& state, std::int64_t id);
  void reach_barrier(const State& state);
  void check_id(const State& state, std::int64_t id, bool between_cores);
  [[nodiscard]] std::string who(const State& state, int role) const;

  const Setting& setting_;
  Findings& findings_;
  const Scene* scene_ = nullptr;
  const Placement* placement_ = nullptr;
  /// Whether dependences within an instance can matter to anything outside it.
  bool tracks_dependences_ = false;
  /// By seat.
  std::deque<BlockOrder> blocks_;
  /// By kind of instance, barrier and block: what was over when the block came to the barrier.
  std::array<std::vector<std::vector<Clock>>, 2> arrivals_;
};

}  // namespace tilewright::checker
