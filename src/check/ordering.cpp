#include "check/ordering.h"

#include <algorithm>

#include "ir/text.h"

namespace tilewright::checker {
namespace {

/// Huawei's compiler keeps the last ids between cores for itself.
constexpr int kReservedIds = 2;

bool is_scalar(int agent) { return Agent::pipe(agent) == Pipe::s; }

std::string pipe_flag(int from, int to, std::int64_t id) {
  return cat("flag ", id, " from ", name(Agent::pipe(from)), " to ", name(Agent::pipe(to)));
}

std::string times(std::size_t count) { return count == 1 ? "once" : cat(count, " times"); }

}  // namespace

void Clock::join(const Clock& other) {
  for (std::size_t i = 0; i < steps.size(); ++i) steps[i] = std::max(steps[i], other.steps[i]);
  for (const int kind : {0, 1}) barriers[kind] = std::max(barriers[kind], other.barriers[kind]);
}

void Ordering::begin_launch(const Scene& scene) {
  scene_ = &scene;
  placement_ = &setting_.stage(scene).placement;
  tracks_dependences_ = setting_.program.ascend.auto_sync && scene.schedule.signals;
  blocks_.clear();
  arrivals_ = {};
}

void Ordering::begin_block(State& state) {
  if (state.seat >= blocks_.size()) blocks_.resize(state.seat + 1);
  BlockOrder& block = blocks_[state.seat] = {};
  if (tracks_dependences_) block.dependences.resize(3 * scene_->arrays.size());
}

std::string Ordering::who(const State& state, int role) const {
  return describe_instance(state.block, role, scene_->schedule.mixed);
}

Clock Ordering::finished(const BlockOrder& block, int agent) {
  Clock clock = block.known[agent];
  clock.steps[agent] = block.begun[agent];
  return clock;
}

Step Ordering::begin(const State& state, int agent) {
  BlockOrder& block = blocks_[state.seat];
  const int issue = Agent::issue(state.role());
  int& open = block.open[state.role()];
  if (open < 0 || !is_scalar(agent)) {
    if (is_scalar(agent)) {
      ++block.begun[issue];
      ++block.begun[Agent::of(state.role(), Pipe::s)];
    } else {
      ++block.begun[agent];
    }
    open = is_scalar(agent) ? agent : -1;
  }
  if (agent != issue) block.known[agent].join(finished(block, issue));
  return {static_cast<std::int32_t>(state.block), block.begun[agent],
          static_cast<std::uint8_t>(agent)};
}

void Ordering::follow(const State& state, const Step& step, const Step& earlier) {
  BlockOrder& block = blocks_[state.seat];
  block.known[step.agent].join(finished(block, earlier.agent));
}

void Ordering::depend(const State& state, const Step& step, int array, bool writes) {
  if (!tracks_dependences_) return;
  BlockOrder& block = blocks_[state.seat];
  const Dependences& past = block.dependences[3 * array + state.role()];
  // The scalar unit waits as a whole.
  const int agent = is_scalar(step.agent) ? Agent::issue(state.role()) : step.agent;
  block.known[agent].join(writes ? past.touched : past.written);
  if (agent != step.agent) block.known[step.agent].join(block.known[agent]);
}

void Ordering::record(const State& state, const Step& step, int array, bool writes) {
  if (!tracks_dependences_) return;
  BlockOrder& block = blocks_[state.seat];
  Dependences& past = block.dependences[3 * array + state.role()];
  const Clock done = finished(block, step.agent);
  past.touched.join(done);
  if (writes) past.written.join(done);
}

bool Ordering::precedes(const State& state, const Step& earlier, const Step& later) const {
  const Clock& known = clock(state, later.agent);
  if (earlier.block != later.block) {
    for (const int kind : {0, 1}) {
      if (known.barriers[kind] == 0) continue;
      const Clock& arrival = arrivals_[kind][known.barriers[kind] - 1][earlier.block];
      if (earlier.number <= arrival.steps[earlier.agent]) return true;
    }
    return false;
  }
  if (Agent::role(earlier.agent) == Agent::role(later.agent) &&
      (setting_.program.ascend.auto_sync ||
       Agent::pipe(earlier.agent) == Agent::pipe(later.agent))) {
    return true;
  }
  return earlier.number <= known.steps[earlier.agent];
}

Clock Ordering::release(const State& state, std::optional<Pipe> pipe) const {
  const BlockOrder& block = blocks_[state.seat];
  Clock clock = finished(block, Agent::issue(state.role()));
  for (int each = 0; each < kPipes; ++each) {
    const auto candidate = static_cast<Pipe>(each);
    if (!pipe || pipe == candidate) clock.join(finished(block, Agent::of(state.role(), candidate)));
  }
  return clock;
}

Step Ordering::acquire(const State& state, std::optional<Pipe> pipe, const Clock& clock) {
  const bool whole = !pipe || pipe == Pipe::s;
  const Step step =
      begin(state, whole ? Agent::issue(state.role()) : Agent::of(state.role(), *pipe));
  blocks_[state.seat].known[step.agent].join(clock);
  return step;
}

void Ordering::arrive(State& state, std::int64_t id) {
  const Signal& signal = *state.statement().as<Signal>();
  BlockOrder& block = blocks_[state.seat];
  block.open[state.role()] = -1;
  switch (signal.kind) {
    case SignalKind::set_flag:
    case SignalKind::wait_flag:
      return use_pipe_flag(state, signal, id);
    case SignalKind::pipe_barrier:
      acquire(state, parse_pipe(signal.pipe), release(state, parse_pipe(signal.pipe)));
      return;
    case SignalKind::block_set:
      check_id(state, id, true);
      return set_core_flag(state, id);
    case SignalKind::block_wait:
      return check_id(state, id, true);
    case SignalKind::block_barrier:
      check_id(state, id, true);
      return reach_barrier(state);
    case SignalKind::subblock_barrier:
      check_id(state, id, true);
      if (!state.instance.vector) return;
      block.meetings[state.instance.sub_block].push_back(
          release(state, placement_->pipe(state.statement())));
      return;
  }
}

void Ordering::pass(State& state, std::int64_t id) {
  const SignalKind kind = state.statement().as<Signal>()->kind;
  BlockOrder& block = blocks_[state.seat];
  if (kind == SignalKind::block_wait) {
    wait_for_core_flag(state, id);
  } else if (kind == SignalKind::subblock_barrier && state.instance.vector) {
    std::deque<Clock>& other = block.meetings[1 - state.instance.sub_block];
    Clock both = release(state, placement_->pipe(state.statement()));
    both.join(other.front());
    other.pop_front();
    acquire(state, std::nullopt, both);
  } else if (kind == SignalKind::block_barrier) {
    const int side = state.instance.vector ? 1 : 0;
    const std::uint32_t count = block.barriers[state.role()].count;
    const std::vector<Clock>& arrivals = arrivals_[side][count - 1];
    Clock all = arrivals[state.block];
    all.barriers = arrivals.back().barriers;
    all.barriers[side] = count;
    acquire(state, std::nullopt, all);
  }
  block.open[state.role()] = -1;
}

void Ordering::check_id(const State& state, std::int64_t id, bool between_cores) {
  const Architecture::Npu& npu = setting_.chip.npu;
  const int count = between_cores ? npu.core_flags : npu.pipe_flags;
  const Location where = state.statement().where;
  if (id < 0 || id >= count) {
    findings_.add({Kind::flag, error, "id", where}, [&] {
      return cat(who(state, state.role()), " uses the id ", id, ", but those between ",
                 between_cores ? "cores" : "two pipes", " go from 0 to ", count - 1,
                 "\nhelp: take the id modulo the number of slots");
    });
  } else if (between_cores && id >= count - kReservedIds) {
    findings_.add({Kind::flag, warning, "id", where}, [&] {
      return cat(who(state, state.role()), " uses the id ", id,
                 ", which Huawei's compiler reserves for the signals that it adds itself");
    });
  }
}

void Ordering::use_pipe_flag(const State& state, const Signal& signal, std::int64_t id) {
  check_id(state, id, false);
  const Location where = state.statement().where;
  const std::optional<Pipe> own = placement_->pipe(state.statement());
  const std::optional<Pipe> other = parse_pipe(signal.pipe);
  if (!own || !other) return;
  const bool sets = signal.kind == SignalKind::set_flag;
  const int from = Agent::of(state.role(), sets ? *own : *other);
  const int to = Agent::of(state.role(), sets ? *other : *own);
  Counter& flag = blocks_[state.seat].pipe_flags[{from, to, id}];

  if (!sets) {
    const bool is_set = !flag.pending.empty();
    flag.taken = acquire(state, own, is_set ? flag.pending.front().clock : Clock{});
    return is_set ? flag.pending.pop_front() : flag.waits.push_back({flag.taken, where});
  }
  const Clock clock = release(state, own);
  if (flag.waits.empty()) {
    // The flags that a compiler adds may be what puts the last wait before this set.
    const bool overtakes =
        !setting_.program.ascend.auto_sync && flag.taken.number > clock.steps[flag.taken.agent];
    if (overtakes || !flag.pending.empty()) {
      findings_.add({Kind::flag, error, "twice", where, flag.last_set}, [&] {
        return cat(pipe_flag(from, to, id), " can be set again before the set at ",
                   flag.last_set.str(), " has been waited for",
                   "\nnote: a flag between pipes is one bit, so it does not count");
      });
    }
    flag.pending.push_back({clock, flag.last_set = where});
    return;
  }

  flag.last_set = where;
  const Wait wait = flag.waits.front();
  flag.waits.pop_front();
  if (wait.step.number <= clock.steps[wait.step.agent]) {
    return findings_.add({Kind::deadlock, error, "cycle", wait.where, where}, [&] {
      return cat(who(state, state.role()), " waits for ", pipe_flag(from, to, id),
                 ", but the set at ", where.str(), " can run only after this wait",
                 "\nhelp: a loop that waits first needs the flag to be set once before it");
    });
  }
  blocks_[state.seat].known[wait.step.agent].join(clock);
  findings_.add({Kind::flag, warning, "early", wait.where, where}, [&] {
    return cat("this wait for ", pipe_flag(from, to, id), " comes before its set at ", where.str(),
               "\nnote: the chip hangs if the pipe's queue fills up in between");
  });
}

void Ordering::set_core_flag(const State& state, std::int64_t id) {
  BlockOrder& block = blocks_[state.seat];
  const Location where = state.statement().where;
  Clock clock = release(state, placement_->pipe(state.statement()));
  clock.join(finished(block, Agent::of(state.role(), Pipe::s)));
  for (const int target : {0, 1, 2}) {
    if ((target == 0) == (state.role() == 0)) continue;
    Counter& flag = block.core_flags[{state.role(), target, id}];
    flag.pending.push_back({clock, where});
    ++flag.ahead;
    // A wait that merely ran earlier here could run later on the chip.
    for (; !flag.waits.empty(); flag.waits.pop_front(), --flag.ahead) {
      const Step& wait = flag.waits.front().step;
      if (wait.number > clock.steps[wait.agent]) break;
    }
    if (flag.ahead <= setting_.chip.npu.most_sets) continue;
    findings_.add({Kind::flag, error, "overflow", where}, [&] {
      return cat(who(state, state.role()), " can set signal ", id, " ", flag.ahead,
                 " times before any is taken, but its counter stops at ",
                 setting_.chip.npu.most_sets, "\nnote: the chip may then hang",
                 "\nhelp: have the other side signal back, and wait for that before going on");
    });
  }
}

void Ordering::wait_for_core_flag(const State& state, std::int64_t id) {
  const std::optional<Pipe> pipe =
      setting_.chip.npu.wait_holds_core ? std::nullopt : placement_->pipe(state.statement());
  for (const int source : {0, 1, 2}) {
    if ((source == 0) == (state.role() == 0)) continue;
    Counter& flag = blocks_[state.seat].core_flags[{source, state.role(), id}];
    flag.waits.push_back({acquire(state, pipe, flag.pending.front().clock)});
    flag.pending.pop_front();
  }
}

void Ordering::reach_barrier(const State& state) {
  const Location where = state.statement().where;
  const std::int64_t blocks = scene_->schedule.blocks;
  const int cores = setting_.stage(*scene_).cores;
  if (blocks > cores) {
    findings_.add({Kind::deadlock, error, "crowd", where}, [&] {
      return cat("this barrier waits for ", blocks, " blocks, but a ", setting_.chip.name, " runs ",
                 cores, " at a time, and the rest cannot start until those finish",
                 "\nhelp: launch at most ", cores, " blocks, and let each loop over its share");
    });
  }
  Barriers& own = blocks_[state.seat].barriers[state.role()];
  own = {own.count + 1, where};
  std::vector<std::vector<Clock>>& rounds = arrivals_[state.instance.vector ? 1 : 0];
  // One clock more gathers the barriers that any block has passed.
  if (rounds.size() < own.count) rounds.emplace_back(blocks + 1);
  Clock clock = release(state, placement_->pipe(state.statement()));
  clock.join(finished(blocks_[state.seat], Agent::of(state.role(), Pipe::s)));
  rounds[own.count - 1][state.block].join(clock);
  rounds[own.count - 1].back().join(clock);
}

void Ordering::end_block(State& state) {
  constexpr const char* kLeftOver =
      "\nnote: it stays set, and lets a wait of the core's next block through too early";
  const BlockOrder& block = blocks_[state.seat];
  for (const auto& entry : block.pipe_flags) {
    const Counter& flag = entry.second;
    const auto subject = [&] { return std::apply(pipe_flag, entry.first); };
    if (!flag.pending.empty()) {
      findings_.add({Kind::flag, error, "left", flag.pending.front().where},
                    [&] { return cat(subject(), " is set, and never waited for", kLeftOver); });
    }
    if (flag.waits.empty()) continue;
    findings_.add({Kind::deadlock, error, "unset", flag.waits.front().where}, [&] {
      return cat(who(state, Agent::role(std::get<0>(entry.first))), " waits for ", subject(),
                 ", and no set is left to answer");
    });
  }
  for (const auto& entry : block.core_flags) {
    const std::deque<Post>& pending = entry.second.pending;
    if (pending.empty()) continue;
    findings_.add({Kind::flag, error, "left", pending.front().where}, [&] {
      const auto [source, target, id] = entry.first;
      return cat(who(state, source), " sets signal ", id, " ", times(pending.size()), " more than ",
                 scene_->schedule.mixed ? who(state, target) : "anything", " waits for it",
                 kLeftOver);
    });
  }
}

void Ordering::end_launch() {
  for (int role = 0; role < (scene_->schedule.mixed ? 3 : 1); ++role) {
    const std::size_t rounds = arrivals_[role > 0 ? 1 : 0].size();
    for (std::size_t seat = 0; seat < blocks_.size(); ++seat) {
      const std::uint32_t count = blocks_[seat].barriers[role].count;
      if (count == rounds) continue;
      Location where;
      for (const BlockOrder& other : blocks_) {
        for (const int peer : {role > 0 ? 1 : 0, role > 0 ? 2 : 0}) {
          if (other.barriers[peer].count == rounds) where = other.barriers[peer].last;
        }
      }
      findings_.add({Kind::deadlock, error, "skipped", where}, [&] {
        return cat("this barrier waits for ever: ",
                   describe_instance(static_cast<std::int64_t>(seat), role, scene_->schedule.mixed),
                   " finishes after ", count, " of the ", rounds, " that others come to");
      });
      return;
    }
  }
}

}  // namespace tilewright::checker
