#include "check/timeline.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "ir/text.h"
#include "ir/tile_ops.h"

namespace tilewright::checker {
namespace {

double bytes_of(const Window& window) {
  return static_cast<double>(window.cells()) * size_of(window.dtype());
}

std::string label(const Stmt& stmt) {
  const auto* op = stmt.as<TileOp>();
  if (op == nullptr) return "scalar code";
  if (is_transfer(*op)) return cat(op->inputs[0].buffer->name, " to ", op->output.buffer->name);
  return cat(info(op->kind).name, " into ", op->output.buffer->name);
}

}  // namespace

void Timeline::begin_launch(const Scene& scene) {
  scene_ = &scene;
  stage_ = &setting_.stage(scene);
  flows_ = &traffic_.flows[&scene.launch - setting_.program.launches.data()];
  const std::int64_t cores = std::clamp<std::int64_t>(scene.schedule.blocks, 1, stage_->cores);
  model_.emplace(setting_.chip, cores);
  core_free_.assign(cores, now_);
  memory_free_.assign(cores, now_);
  barriers_ = {};
  blocks_.clear();
  copies_.clear();
  scalar_spaces_.clear();
  for (const Buffer& buffer : scene.slots.buffers()) {
    copies_.push_back(stage_->plan.copies(buffer));
    scalar_spaces_.push_back(stage_->placement.scalar_space(buffer));
  }
}

void Timeline::end_launch() {
  for (const double free : memory_free_) memory_cycles_ += (free - now_) / std::ssize(memory_free_);
  now_ = *std::max_element(core_free_.begin(), core_free_.end());
}

void Timeline::begin_block(State& state) {
  if (state.seat >= blocks_.size()) blocks_.resize(state.seat + 1);
  BlockTimes& fresh = block(state);
  fresh.cores.fill({.issue = core_free_[state.block % core_free_.size()]});
  fresh.tiles.resize(3 * copies_.size());
  for (std::size_t i = 0; i < fresh.tiles.size(); ++i) {
    fresh.tiles[i].times.reset(copies_[i / 3]);
    fresh.tiles[i].on_cube = fresh.tiles[i].on_vector = true;
  }
  fresh.flags.clear();
  fresh.barriers = {};
}

void Timeline::end_block(State& state) {
  double& end = core_free_[state.block % core_free_.size()];
  for (const Core& core : block(state).cores) {
    end = std::max({end, core.issue, *std::max_element(core.free.begin(), core.free.end())});
  }
}

int Timeline::core_of(const State& state, bool on_cube) const {
  if (scene_->schedule.mixed) return state.role();
  return on_cube && stage_->placement.takes_cube() ? 0 : 1;
}

double Timeline::earliest(const State& state, int core, Pipe pipe, double ready) {
  const Core& own = block(state).cores[core];
  return std::max({ready, own.issue, own.free[static_cast<int>(pipe)]});
}

Timeline::Interval Timeline::occupy(const State& state, int core, Pipe pipe, double ready,
                                    double cycles, double not_before) {
  const double start = earliest(state, core, pipe, ready);
  const double end = std::max(start + cycles, not_before);
  block(state).cores[core].free[static_cast<int>(pipe)] = end;

  const Stmt& stmt = state.statement();
  const auto cores =
      static_cast<double>(core_free_.size() * (scene_->schedule.mixed && core > 0 ? 2 : 1));
  // A copy that waits for memory keeps its pipe busy, but the matrix unit waiting for L0 does not.
  const bool copies = pipe != Pipe::m && pipe != Pipe::mte1;
  busy_[(core > 0 ? kPipes : 0) + static_cast<int>(pipe)][&stmt] +=
      (copies ? end - start : cycles) / cores;

  std::vector<Profile::Span>& spans = profile_.spans;
  if (spans.size() < most_spans_ && state.block % core_free_.size() == 0) {
    const std::string owner = core == 0                ? "Cube"
                              : scene_->schedule.mixed ? cat("Vector ", core - 1)
                                                       : "Vector";
    Profile::Span span{cat(owner, " ", name(pipe)),       label(stmt), model_->microseconds(start),
                       model_->microseconds(end - start), state.block, stmt.where};
    if (pipe == Pipe::s && !spans.empty() && spans.back().lane == span.lane &&
        spans.back().start + spans.back().microseconds >= span.start - 1e-9) {
      spans.back().microseconds += span.microseconds;
    } else {
      spans.push_back(std::move(span));
    }
  }
  return {start, end};
}

double Timeline::transfer(const State& state, int core, Pipe pipe, double ready,
                          const Bursts& bursts, double missed) {
  const bool loads = pipe == Pipe::mte2;
  const double cycles = loads               ? model_->load(bursts, missed)
                        : pipe == Pipe::fix ? model_->fixpipe(bursts)
                                            : model_->store(bursts);
  // All that this core has asked of memory so far has to have gone through.
  double& memory = memory_free_[state.block % memory_free_.size()];
  memory += model_->memory(bursts, missed);
  const double latency = loads ? setting_.chip.npu.latency_cycles : 0;
  return occupy(state, core, pipe, ready, cycles, missed > 0 ? memory - latency : 0).end + latency;
}

double Timeline::transfer(const State& state, int core, Pipe pipe, double ready,
                          const Window& tensor) {
  const Traffic::Flows& flows = (*flows_)[tensor.array];
  return transfer(state, core, pipe, ready, Bursts::of(tensor, scene_->arrays[tensor.array]),
                  (pipe == Pipe::mte2 ? flows.loads : flows.stores).missed_share());
}

double Timeline::fetch(const State& state, const Window& input, Space space, int core) {
  if (space == Space::global) return transfer(state, core, Pipe::mte2, 0, input);
  if (!setting_.program.ascend.auto_sync) return 0;
  Tile& source = tile(state, input);
  double ready = source.times.readable(input);
  bool& here = core == 0 ? source.on_cube : source.on_vector;
  if (!std::exchange(here, true)) {
    // It goes through a workspace, and each Vector core takes half.
    const Bursts whole{1, bytes_of(input)};
    const Bursts half{1, bytes_of(input) / 2};
    ready = core == 0 ? transfer(state, 1, Pipe::mte3, ready, half, 0)
                      : transfer(state, 0, Pipe::fix, ready, whole, 0);
    ready = transfer(state, core, Pipe::mte2, ready, core == 0 ? whole : half, 0);
    source.times.write(input, ready);
  }
  return ready;
}

void Timeline::operate(State& state, const Operands& operands, const Values*) {
  const TileOp& op = *state.statement().as<TileOp>();
  const Route& route = stage_->placement.route(state.statement());
  const auto& [inputs, output, accumulates] = operands;
  if (output.cells() == 0) return;
  const int core = core_of(state, route.on_cube);
  const bool waits = setting_.program.ascend.auto_sync;
  const bool to_tile = route.output.space != Space::global;

  double writable = 0;
  if (accumulates && to_tile) writable = fetch(state, output, route.output.space, core);
  if (waits && to_tile) {
    const auto is_output = [&](const Window& input) {
      return input.owner == operands.output.owner;
    };
    const bool replaces = !accumulates && std::none_of(inputs.begin(), inputs.end(), is_output);
    writable = std::max(writable, tile(state, output).times.writable(output, replaces));
  }

  double end = 0;
  if (is_transfer(op) && route.inputs[0].space == Space::global) {
    end = transfer(state, core, Pipe::mte2, writable, inputs[0]);
  } else {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      end = std::max(end, fetch(state, inputs[i], route.inputs[i].space, core));
    }
    if (op.kind == TileOpKind::gemm) {
      end = multiply(state, operands, route, end, writable);
    } else if (to_tile || !is_transfer(op)) {
      end = compute(state, operands, core, std::max(end, writable));
    }
  }
  if (!to_tile) end = transfer(state, core, route.output.pipe, end, output);

  for (std::size_t i = 0; i < inputs.size() && waits; ++i) {
    if (route.inputs[i].space == Space::global) continue;
    const double done = block(state).cores[core].free[static_cast<int>(route.inputs[i].pipe)];
    tile(state, inputs[i]).times.read(inputs[i], done);
  }
  if (!waits || !to_tile) return;
  Tile& target = tile(state, output);
  target.times.write(output, end);
  if (stage_->placement.is_divided()) {
    target.on_cube = core == 0 || is_fill(op);
    target.on_vector = core != 0 || is_fill(op);
  }
}

/// The operands reach L0 in slices, of which it holds two.
double Timeline::multiply(const State& state, const Operands& operands, const Route& route,
                          double ready, double writable) {
  const std::int64_t m = operands.output.extents[0];
  const std::int64_t n = operands.output.extents[1];
  const std::int64_t k = operands.inputs[0].extents[1];
  const DType dtype = operands.inputs[0].dtype();
  const double slices =
      std::max(std::ceil(1.0 * k / slice_depth(m, n, k, dtype, setting_.chip)), 1.0);
  const double start_up = model_->multiply(0, 0, 0, dtype);
  const double work = model_->multiply(m, n, k, dtype) + (slices - 1) * start_up;
  double feeding = 0;
  for (const int side : {0, 1}) {
    if (route.inputs[side].pipe != Pipe::m)
      feeding += model_->feed(bytes_of(operands.inputs[side]));
  }
  const int core = core_of(state, true);
  if (feeding == 0) return occupy(state, core, Pipe::m, std::max(ready, writable), work).end;

  const double slice = work / slices;
  const double unit_free = block(state).cores[core].free[static_cast<int>(Pipe::m)];
  const double fed_from = earliest(state, core, Pipe::mte1, std::max(ready, unit_free - slice));
  const double end = occupy(state, core, Pipe::m, std::max(fed_from + feeding / slices, writable),
                            work, fed_from + feeding + slice)
                         .end;
  occupy(state, core, Pipe::mte1, fed_from, feeding,
         end - 2 * slice + (slices > 1 ? feeding / slices : 0));
  return end;
}

/// Anything between tiles but a product.
double Timeline::compute(const State& state, const Operands& operands, int core, double ready) {
  const Stmt& stmt = state.statement();
  const Pipe pipe = stage_->placement.route(stmt).pipe;
  const Bursts whole{1, bytes_of(operands.output)};
  if (pipe != Pipe::v) {
    const double cycles = pipe == Pipe::fix ? model_->fixpipe(whole) : model_->feed(whole.bytes());
    return occupy(state, core, pipe, ready, cycles).end;
  }
  const VectorWork& work = work_.try_emplace(&stmt, *stmt.as<TileOp>()).first->second;
  auto cells = static_cast<double>(operands.output.cells());
  if (stmt.as<TileOp>()->kind == TileOpKind::reduce)
    cells = static_cast<double>(operands.inputs[0].cells());
  if (stage_->placement.is_divided()) cells /= 2;
  if (work.is_scalar)
    return occupy(state, core, Pipe::s, ready, cells * CycleModel::scalar(false)).end;
  return occupy(state, core, pipe, ready, model_->vector(cells, work.width, work.passes)).end;
}

void Timeline::access(const State& state, const Window& element, bool writes) {
  const std::optional<Space> space = scalar_spaces_[element.array];
  if (!space) return;
  const bool in_tile = space != Space::global;
  const bool waits = in_tile && setting_.program.ascend.auto_sync;
  const int core = core_of(state, !in_tile && !stage_->placement.is_divided());
  TileTimes& times = tile(state, element).times;
  const double ready = !waits   ? 0
                       : writes ? times.writable(element, false)
                                : times.readable(element);
  const double end = occupy(state, core, Pipe::s, ready, CycleModel::scalar(!in_tile)).end;
  block(state).cores[core].issue = end;
}

double Timeline::drained(const State& state, std::optional<Pipe> pipe) {
  const Core& core = block(state).cores[core_of(state, true)];
  const double free = pipe ? core.free[static_cast<int>(*pipe)]
                           : *std::max_element(core.free.begin(), core.free.end());
  return std::max(core.issue, free + (pipe == Pipe::mte2 ? setting_.chip.npu.latency_cycles : 0));
}

void Timeline::hold(const State& state, std::optional<Pipe> pipe, double until) {
  Core& core = block(state).cores[core_of(state, true)];
  double& time = pipe && pipe != Pipe::s ? core.free[static_cast<int>(*pipe)] : core.issue;
  time = std::max(time, until);
}

double Timeline::take(const State& state, bool between_cores, int from, int to, std::int64_t id) {
  std::deque<double>& sets = block(state).flags[{between_cores, from, to, id}];
  if (sets.empty()) return 0;
  const double time = sets.front();
  sets.pop_front();
  return time;
}

void Timeline::arrive(State& state, std::int64_t id) {
  const Signal& signal = *state.statement().as<Signal>();
  const std::optional<Pipe> own = stage_->placement.pipe(state.statement());
  const std::optional<Pipe> other = parse_pipe(signal.pipe);
  const int role = state.role();
  const auto agent = [&](std::optional<Pipe> pipe) {
    return role * kPipes + static_cast<int>(pipe.value_or(Pipe::s));
  };
  auto& flags = block(state).flags;
  switch (signal.kind) {
    case SignalKind::set_flag:
      return flags[{false, agent(own), agent(other), id}].push_back(drained(state, own));
    case SignalKind::wait_flag:
      return hold(state, own, take(state, false, agent(other), agent(own), id));
    case SignalKind::pipe_barrier:
      return hold(state, other, drained(state, other));
    case SignalKind::block_set:
      for (const int target : {0, 1, 2}) {
        if ((target == 0) != (role == 0))
          flags[{true, role, target, id}].push_back(drained(state, own));
      }
      return;
    case SignalKind::subblock_barrier:
      if (role > 0) flags[{true, role, 3 - role, 0}].push_back(drained(state, own));
      return;
    case SignalKind::block_barrier: {
      std::vector<double>& rounds = barriers_[role > 0 ? 1 : 0];
      const std::size_t round = block(state).barriers[role]++;
      rounds.resize(std::max(rounds.size(), round + 1));
      rounds[round] = std::max(rounds[round], drained(state, own));
      return;
    }
    case SignalKind::block_wait:
      return;
  }
}

void Timeline::pass(State& state, std::int64_t id) {
  const SignalKind kind = state.statement().as<Signal>()->kind;
  const int role = state.role();
  if (kind == SignalKind::block_wait) {
    const bool whole = setting_.chip.npu.wait_holds_core;
    for (const int source : {0, 1, 2}) {
      if ((source == 0) == (role == 0)) continue;
      hold(state, whole ? std::nullopt : stage_->placement.pipe(state.statement()),
           take(state, true, source, role, id));
    }
  } else if (kind == SignalKind::subblock_barrier && role > 0) {
    hold(state, std::nullopt, take(state, true, 3 - role, role, 0));
  } else if (kind == SignalKind::block_barrier) {
    hold(state, std::nullopt, barriers_[role > 0 ? 1 : 0][block(state).barriers[role] - 1]);
  }
}

Profile Timeline::finish() {
  const CycleModel model(setting_.chip, 1);
  profile_.microseconds = model.microseconds(now_);
  profile_.memory_microseconds = model.microseconds(memory_cycles_);
  profile_.fits = setting_.fits();
  for (int lane = 0; lane < std::ssize(busy_); ++lane) {
    if (busy_[lane].empty()) continue;
    Profile::Pipe pipe{
        cat(lane < kPipes ? "Cube " : "Vector ", name(static_cast<Pipe>(lane % kPipes)))};
    double most = -1;
    // In the program's order, so that the result does not depend on addresses.
    for (const Launch& launch : setting_.program.launches) {
      walk(launch.body, [&](const Stmt& stmt) {
        const auto found = busy_[lane].find(&stmt);
        if (found == busy_[lane].end()) return;
        pipe.microseconds += model.microseconds(found->second);
        if (found->second > most) pipe.where = stmt.where;
        most = std::max(most, found->second);
      });
    }
    profile_.pipes.push_back(std::move(pipe));
  }
  std::stable_sort(profile_.pipes.begin(), profile_.pipes.end(),
                   [](const auto& a, const auto& b) { return a.microseconds > b.microseconds; });
  for (const std::vector<Traffic::Flows>& launch : traffic_.flows) {
    for (const auto& [loads, stores] : launch) {
      profile_.loaded_bytes += std::llround(loads.bytes);
      profile_.stored_bytes += std::llround(stores.bytes);
    }
  }
  return std::move(profile_);
}

}  // namespace tilewright::checker
