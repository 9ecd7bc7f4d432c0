#include "check/races.h"

#include <algorithm>

#include "analysis/effects.h"
#include "ir/text.h"

namespace tilewright::checker {

void Races::begin_launch(const Scene& scene) {
  scene_ = &scene;
  placement_ = &setting_.stage(scene).placement;
  const Effects effects(scene.launch.body);
  const auto is_used = [&](const Expr& index) {
    return index.defined() && effects.uses.contains(index);
  };
  blocks_differ_ = std::any_of(scene.launch.blocks.begin(), scene.launch.blocks.end(), is_used);
  sub_blocks_differ_ = is_used(scene.launch.sub_block);
  const bool by_hand = !setting_.program.ascend.auto_sync;
  const bool shared = scene.schedule.blocks > 1 || scene.schedule.mixed;
  numbered_.clear();
  watched_.clear();
  for (const Buffer& buffer : scene.slots.buffers()) {
    numbered_.push_back(scene.arrays[numbered_.size()].numbered());
    watched_.push_back(effects.writes.contains(buffer) &&
                       (by_hand || (shared && buffer.is_tensor())));
  }
  tensors_.assign(numbered_.size(), {});
  tiles_.clear();
  accesses_.assign(1, {});
  links_.assign(1, {});
  latest_.clear();
}

void Races::begin_block(State& state) {
  if (setting_.program.ascend.auto_sync) return;
  if (state.seat >= tiles_.size()) tiles_.resize(state.seat + 1);
  tiles_[state.seat].resize(3 * numbered_.size());
  for (CellMap<History>& tile : tiles_[state.seat]) tile.reset({});
}

void Races::operate(State& state, const Operands& operands, const Values* result) {
  const Route& route = placement_->route(state.statement());
  const Window& output = operands.output;
  const Step writing = ordering_.begin(state, Agent::of(state.role(), route.output.pipe));
  const auto read = [&](const Window& input, const Step& step) {
    access(state, input, step, Mode::read, nullptr);
    ordering_.record(state, step, input.owner, false);
  };
  for (std::size_t i = 0; i < operands.inputs.size(); ++i) {
    const Window& input = operands.inputs[i];
    const int agent = Agent::of(state.role(), route.inputs[i].pipe);
    const Step reading = agent == writing.agent ? writing : ordering_.begin(state, agent);
    ordering_.depend(state, reading, input.owner, false);
    if (agent == writing.agent) continue;
    read(input, reading);
    ordering_.follow(state, writing, reading);
  }
  ordering_.depend(state, writing, output.owner, true);
  for (std::size_t i = 0; i < operands.inputs.size(); ++i) {
    if (route.inputs[i].pipe == route.output.pipe) read(operands.inputs[i], writing);
  }
  if (operands.accumulates) read(output, writing);
  const bool adds = state.statement().as<TileOp>()->kind == TileOpKind::atomic_add;
  access(state, output, writing,
         adds && numbered_[output.array].buffer->space == Space::global ? Mode::add : Mode::write,
         result);
  ordering_.record(state, writing, output.owner, true);
}

void Races::load(State& state, const Window& element) {
  access_element(state, element, Agent::issue(state.role()), nullptr);
}

void Races::store(State& state, const Window& element, Bits value) {
  const Values values{value};
  access_element(state, element, Agent::of(state.role(), Pipe::s), &values);
}

void Races::access_element(State& state, const Window& element, int agent, const Values* value) {
  if (!watched_[element.owner] && !scene_->schedule.signals) return;
  const bool writes = value != nullptr;
  const Step step = ordering_.begin(state, agent);
  ordering_.depend(state, step, element.owner, writes);
  access(state, element, step, writes ? Mode::write : Mode::read, value);
  ordering_.record(state, step, element.owner, writes);
}

CellMap<Races::History>* Races::histories(const State& state, const Window& window) {
  if (!watched_[window.owner]) return nullptr;
  if (numbered_[window.owner].buffer->space == Space::global) return &tensors_[window.owner];
  return &tiles_[state.seat][3 * window.owner + state.role()];
}

Races::AccessId Races::enter(const State& state, const Step& step, Mode mode) {
  AccessId& latest = latest_[&state.statement()][3 * state.role() + static_cast<int>(mode)];
  const Access& before = accesses_[latest];
  const bool again =
      latest != 0 && before.step.block == step.block && before.step.agent == step.agent;
  if (again && before.step.number == step.number) return latest;
  accesses_.push_back({&state.statement(), step, again ? before.since : step.number, mode});
  return latest = static_cast<AccessId>(accesses_.size() - 1);
}

void Races::access(State& state, const Window& window, const Step& step, Mode mode,
                   const Values* values) {
  CellMap<History>* cells = histories(state, window);
  if (cells == nullptr) return;
  Visit visit{state, window, enter(state, step, mode), values};
  // The rows of a window mostly have a few histories between them.
  std::array<std::pair<History, History>, 4> recent;
  std::size_t seen = 0;
  const auto change = [&](const Run& part, const History& past) {
    for (std::size_t i = 0; i < std::min(seen, recent.size()); ++i) {
      if (recent[i].first == past) return recent[i].second;
    }
    const History next =
        mode == Mode::write ? after_write(visit, part, past) : after_sharing(visit, part, past);
    // Once values are compared, the outcome differs from row to row.
    if (visit.old.empty()) recent[seen++ % recent.size()] = {past, next};
    return next;
  };
  for_each_run(window, numbered_[window.array],
               [&](const Run& run) { cells->update(run, change); });
}

Races::History Races::after_sharing(Visit& visit, const Run& part, History past) {
  const Mode mode = accesses_[visit.id].mode;
  bool follows_write = past.write == 0 || precedes(visit, past.write);
  for (std::uint32_t at = past.others; at != 0; at = links_[at].next) {
    const AccessId other = links_[at].access;
    if (accesses_[other].mode == mode) continue;
    const bool ordered = precedes(visit, other);
    if (accesses_[other].mode == Mode::write && mode == Mode::read) {
      follows_write |= ordered;
    } else if (!ordered) {
      report(visit, other, part.offset, true);
    }
  }
  if (!follows_write) report(visit, past.write, part.offset, true);
  return {past.write, with(visit, past.others, visit.id)};
}

Races::History Races::after_write(Visit& visit, const Run& part, History past) {
  const bool last_is_rival = past.write != 0 && !precedes(visit, past.write);
  AccessId rival = last_is_rival ? past.write : 0;
  for (std::uint32_t at = past.others; at != 0 && rival == 0; at = links_[at].next) {
    const AccessId other = links_[at].access;
    if (accesses_[other].mode == Mode::write && !precedes(visit, other)) rival = other;
  }
  const bool repeats = last_is_rival && are_twins(accesses_[past.write], accesses_[visit.id]);
  const std::int64_t change = rival == 0 ? 0 : repeats ? -1 : first_change(visit, part);
  if (rival != 0 && change >= 0) report(visit, rival, part.offset + change, true);
  for (std::uint32_t at = past.others; at != 0; at = links_[at].next) {
    const AccessId other = links_[at].access;
    const Mode mode = accesses_[other].mode;
    // A read cannot tell whether a write that changes nothing came first.
    if (mode == Mode::write || (mode == Mode::read && change < 0)) continue;
    if (!precedes(visit, other)) report(visit, other, part.offset, past.write != 0);
  }
  if (change >= 0) return {visit.id, 0};
  return {visit.id, last_is_rival ? with(visit, past.others, past.write) : past.others};
}

bool Races::are_twins(const Access& a, const Access& b) const {
  const int first = Agent::role(a.step.agent);
  const int second = Agent::role(b.step.agent);
  return a.stmt == b.stmt && a.step.number == b.step.number && a.stmt->as<TileOp>() != nullptr &&
         (a.step.block == b.step.block || !blocks_differ_) &&
         (first == second || (first > 0 && second > 0 && !sub_blocks_differ_));
}

std::int64_t Races::first_change(Visit& visit, const Run& part) {
  const Buffer& buffer = scene_->slots.buffers()[visit.window.array];
  // Pipes of one core that write the same tile are not doing the same work twice.
  if (!buffer.is_tensor()) return 0;
  if (!setting_.values.ask(buffer)) return 0;
  if (visit.old.empty()) visit.old = visit.state.memory.read(visit.window);
  for (std::int64_t i = 0; i < part.count; ++i) {
    if (visit.old[part.number + i] != (*visit.values)[part.number + i]) return i;
  }
  return -1;
}

std::uint32_t Races::with(const Visit& visit, std::uint32_t list, AccessId added) {
  const Access& newest = accesses_[added];
  // Two other blocks stand for all: a later access is in at most one of them.
  std::array<std::int32_t, 2> blocks{-1, -1};
  const auto is_implied = [&](const Access& other) {
    if (other.mode != newest.mode) return false;
    if (other.step.block == newest.step.block && other.step.agent == newest.step.agent) return true;
    // Only the access being made has a clock to ask.
    if (added == visit.id && other.step.block != newest.step.block &&
        ordering_.precedes(visit.state, other.step, newest.step)) {
      return true;
    }
    if (other.step.block == newest.step.block) return false;
    for (std::int32_t& block : blocks) {
      if (block < 0) block = other.step.block;
      if (block == other.step.block) return false;
    }
    return true;
  };
  if (list != 0 && links_[list].access == added) return list;
  std::vector<AccessId> kept{added};
  for (std::uint32_t at = list; at != 0; at = links_[at].next) {
    if (!is_implied(accesses_[links_[at].access])) kept.push_back(links_[at].access);
  }
  std::uint32_t result = 0;
  for (auto id = kept.rbegin(); id != kept.rend(); ++id) {
    links_.push_back({*id, result});
    result = static_cast<std::uint32_t>(links_.size() - 1);
  }
  return result;
}

bool Races::precedes(const Visit& visit, AccessId earlier) {
  const Access& before = accesses_[earlier];
  const Step& now = accesses_[visit.id].step;
  const bool same_unit = !setting_.program.ascend.auto_sync && before.step.block == now.block &&
                         before.step.agent == now.agent && Agent::pipe(now.agent) == Pipe::v;
  if (same_unit && before.step.number < now.number &&
      before.step.number > ordering_.clock(visit.state, now.agent).steps[now.agent]) {
    findings_.add(
        {Kind::race, warning, "barrier", visit.state.statement().where, before.stmt->where}, [&] {
          return cat("this may start before ", before.stmt->where.str(), " is done with ",
                     numbered_[visit.window.array].buffer->name, ", as vector operations overlap",
                     "\nhelp: put T.pipe_barrier(\"PIPE_V\") between them");
        });
  }
  return ordering_.precedes(visit.state, before.step, now);
}

void Races::report(const Visit& visit, AccessId earlier, std::int64_t cell, bool was_written) {
  const Access* here = &accesses_[visit.id];
  const Access* there = &accesses_[earlier];
  const bool knows_earlier_round =
      there->step.block == here->step.block &&
      there->since <= ordering_.clock(visit.state, here->step.agent).steps[there->step.agent];
  // A read that got ahead of the only write lacks its wait.
  if (there->mode == Mode::read && !was_written) std::swap(here, there);
  const bool one_block = here->step.block == there->step.block;
  const bool one_core =
      one_block && Agent::role(here->step.agent) == Agent::role(there->step.agent);

  const auto who = [&](const Access* access) {
    if (one_core) return cat("pipe ", name(Agent::pipe(access->step.agent)));
    return describe_instance(access->step.block, Agent::role(access->step.agent),
                             scene_->schedule.mixed);
  };
  const auto does = [](const Access* access) {
    return access->mode == Mode::read    ? "reads"
           : access->mode == Mode::write ? "writes"
                                         : "adds to";
  };
  const auto pipe = [](const Access* access) {
    return cat("T.rs(\"PIPE_", name(Agent::pipe(access->step.agent)), "\")");
  };
  const bool both_write = here->mode == Mode::write && there->mode == Mode::write;
  const auto help = [&]() -> std::string {
    if (!one_block) {
      return both_write ? "give each block cells of its own, or use T.atomic_add"
                        : "blocks run in any order; use another tensor, or a second launch";
    }
    const Access* reader = here->mode == Mode::read ? here : there;
    const Access* writer = reader == here ? there : here;
    if (one_core) {
      return "automatic synchronisation is off; after the access that should come first, set a "
             "flag under its pipe, and wait for it under the other";
    }
    if (Agent::role(here->step.agent) > 0 && Agent::role(there->step.agent) > 0) {
      return "divide the cells by the sub-block index, or put T.subblock_barrier in between";
    }
    if (was_written && (knows_earlier_round || reader == there) && !both_write) {
      return cat("a slot is reused too early; after the read, set a signal under ", pipe(reader),
                 ", and wait for it before the next write");
    }
    return cat("after the write, put T.sync_block_set under ", pipe(writer),
               ", and wait for it before the ", both_write ? "other" : "read");
  };
  findings_.add({Kind::race, error, "", here->stmt->where, there->stmt->where}, [&] {
    const bool differ = both_write && !visit.old.empty();
    return cat(who(here), " ", does(here), " ", describe_cell(cell, numbered_[visit.window.array]),
               ", ", differ ? "and " : "which ", who(there), " ", does(there),
               differ ? " another value there" : "", " at ", there->stmt->where.str(),
               "; nothing orders the two\nhelp: ", help());
  });
}

}  // namespace tilewright::checker
