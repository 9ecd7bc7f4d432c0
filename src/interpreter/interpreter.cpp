// The reference: what every statement means. Blocks run in order, on the calling thread.

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include "interpreter/statements.h"
#include "ir/traverse.h"
#include "runtime/memory.h"

namespace tilewright {
namespace interpreter {
namespace {

bool has_signal(const Launch& launch, SignalKind kind) {
  return contains(launch.body, [&](const Stmt& stmt) {
    return stmt.as<Signal>() != nullptr && stmt.as<Signal>()->kind == kind;
  });
}

/// A buffer's sizes, ready to be evaluated.
class ArrayCode {
 public:
  ArrayCode(const Buffer& buffer, Slots& slots)
      : buffer_(&*buffer), shape_(size_codes(buffer->shape, slots)) {
    for (const Stride& stride : buffer->layout) strides_.emplace_back(stride.stride, slots);
    if (!buffer.is_tensor()) storage_ = ScalarCode::size(buffer.storage_size(), slots);
  }

  Array operator()(const Bits* scalars) const {
    Array array{buffer_};
    for (std::size_t dim = 0; dim < shape_.size(); ++dim) {
      const Stride& layout = buffer_->layout[dim];
      array.dimensions.push_back(
          {shape_[dim](scalars), strides_[dim](scalars), layout.block, layout.inner_stride});
    }
    return array;
  }

  /// Zero for a tensor.
  [[nodiscard]] std::int64_t arena_bytes(const Bits* scalars) const {
    const auto empty = [&](const ScalarCode& extent) { return extent(scalars) < 1; };
    if (std::any_of(shape_.begin(), shape_.end(), empty)) return 0;
    return saturating_mul(storage_(scalars), size_of(buffer_->dtype));
  }

 private:
  const BufferNode* buffer_;
  std::vector<ScalarCode> shape_;
  std::vector<ScalarCode> strides_;
  ScalarCode storage_;
};

using HasValues = std::function<bool(const Buffer&)>;

class LaunchCode {
 public:
  LaunchCode(const Program& program, const Launch& launch)
      : launch_(&launch),
        slots_(program.scalars(), program.tensors()),
        grid_(size_codes(launch.grid, slots_)),
        sub_block_(launch.sub_block.defined() ? slots_.of(launch.sub_block) : -1),
        body_(translate(launch, slots_)) {
    for (const Expr& block : launch.blocks) blocks_.push_back(slots_.of(block));
    for (const Buffer& buffer : slots_.buffers()) arrays_.emplace_back(buffer, slots_);
    schedule_.where = launch.where;
    schedule_.mixed = is_mixed(launch);
    schedule_.block_barriers = has_signal(launch, SignalKind::block_barrier);
    schedule_.signals = schedule_.block_barriers || has_signal(launch, SignalKind::block_wait) ||
                        has_signal(launch, SignalKind::subblock_barrier);
  }

  void run(const Frame& frame, std::span<Observer* const> observers = {},
           const HasValues& has_values = {}) const {
    std::vector<Bits> variables(frame.scalars.begin(), frame.scalars.end());
    variables.resize(slots_.variables().size());

    std::vector<Array> arrays;
    std::int64_t arena_bytes = 0;
    for (std::size_t i = 0; i < arrays_.size(); ++i) {
      Array& array = arrays.emplace_back(arrays_[i](variables.data()));
      if (i < frame.tensors.size()) array.data = static_cast<char*>(frame.tensors[i]);
      array.has_values = !has_values || has_values(slots_.buffers()[i]);
      array.arena_offset = arena_bytes;
      const std::int64_t bytes =
          std::min(arrays_[i].arena_bytes(variables.data()), kBeyondAnyMemory);
      arena_bytes = saturating_add(arena_bytes, round_up(bytes, sizeof(Bits)));
    }

    Schedule schedule = schedule_;
    schedule.blocks = count_blocks(grid_, variables.data(), schedule.where);
    schedule.arena_bytes = {arena_bytes, arena_bytes};
    Slots slots = observers.empty() ? Slots() : slots_;
    const Scene scene{*launch_, schedule, slots, arrays};
    for (Observer* observer : observers) observer->begin_launch(scene);
    // By seat. Past the limit on barriers, the scheduler refuses the launch.
    std::vector<int> unfinished(schedule.block_barriers ? kMaxBarrierBlocks : 1);
    run_launch(schedule, [&](const Instance& instance) {
      State state(instance, variables, {arrays, instance.arena}, observers);
      if (sub_block_ >= 0) state.variables[sub_block_] = instance.sub_block;
      for (state.block = instance.first; state.block < instance.last; ++state.block) {
        start(state, arrays, arena_bytes);
        if (state.role() == 0) {
          unfinished[state.seat] = schedule.mixed ? 3 : 1;
          for (Observer* observer : observers) observer->begin_block(state);
        }
        body_(state);
        if (--unfinished[state.seat] > 0) continue;
        for (Observer* observer : observers) observer->end_block(state);
      }
    });
    for (Observer* observer : observers) observer->end_launch();
  }

 private:
  void start(State& state, const std::vector<Array>& arrays, std::int64_t arena_bytes) const {
    state.seat = schedule_.block_barriers ? state.block : 0;
    state.owners.resize(arrays.size());
    std::iota(state.owners.begin(), state.owners.end(), 0);
    for (auto array = arrays.rbegin(); array != arrays.rend(); ++array) {
      const std::int64_t bytes =
          std::exchange(arena_bytes, array->arena_offset) - array->arena_offset;
      if (array->has_values) std::memset(state.instance.arena + array->arena_offset, 0, bytes);
    }
    std::int64_t rest = state.block;
    for (std::size_t axis = 0; axis < grid_.size(); ++axis) {
      const std::int64_t extent = state(grid_[axis]);
      state.variables[blocks_[axis]] = rest % extent;
      rest /= extent;
    }
  }

  const Launch* launch_;
  Slots slots_;
  std::vector<ScalarCode> grid_;
  std::vector<int> blocks_;
  int sub_block_;
  Action body_;
  std::vector<ArrayCode> arrays_;
  Schedule schedule_;
};

class Interpreter final : public Executable {
 public:
  explicit Interpreter(Program program) : program_(std::move(program)) {
    for (const Launch& launch : program_.launches) launches_.emplace_back(program_, launch);
  }

  void run(const Frame& frame) const override {
    for (const LaunchCode& launch : launches_) launch.run(frame);
  }

 private:
  Program program_;
  std::vector<LaunchCode> launches_;
};

}  // namespace

void observe(const Program& program, const Frame& frame, std::span<Observer* const> observers,
             const HasValues& has_values) {
  for (const Launch& launch : program.launches) {
    LaunchCode(program, launch).run(frame, observers, has_values);
  }
}

}  // namespace interpreter

const Backend kInterpreterBackend{[](const Program& program) { return to_string(program); },
                                  [](const Program& program) -> std::unique_ptr<Executable> {
                                    return std::make_unique<interpreter::Interpreter>(program);
                                  }};

}  // namespace tilewright
