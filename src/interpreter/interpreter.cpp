// The reference: what every statement means. Blocks run in order, on the calling thread.

#include <algorithm>
#include <cstring>
#include <utility>

#include "interpreter/statements.h"
#include "ir/traverse.h"
#include "targets/target.h"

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

class LaunchCode {
 public:
  LaunchCode(const Program& program, const Launch& launch)
      : slots_(program.scalars(), program.tensors()),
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

  void run(const Frame& frame) const {
    std::vector<Bits> variables(frame.scalars.begin(), frame.scalars.end());
    variables.resize(slots_.variables().size());

    std::vector<Array> arrays;
    std::int64_t arena_bytes = 0;
    for (std::size_t i = 0; i < arrays_.size(); ++i) {
      Array& array = arrays.emplace_back(arrays_[i](variables.data()));
      if (i < frame.tensors.size()) array.data = static_cast<char*>(frame.tensors[i]);
      array.arena_offset = arena_bytes;
      arena_bytes = saturating_add(arena_bytes, arrays_[i].arena_bytes(variables.data()));
    }

    Schedule schedule = schedule_;
    schedule.blocks = count_blocks(grid_, variables.data(), schedule.where);
    schedule.arena_bytes = {arena_bytes, arena_bytes};
    run_launch(schedule, [&](const Instance& instance) {
      State state{instance, variables, {arrays, instance.arena}};
      if (sub_block_ >= 0) state.variables[sub_block_] = instance.sub_block;
      for (std::int64_t block = instance.first; block < instance.last; ++block) {
        std::memset(instance.arena, 0, arena_bytes);
        std::int64_t rest = block;
        for (std::size_t axis = 0; axis < grid_.size(); ++axis) {
          const std::int64_t extent = state(grid_[axis]);
          state.variables[blocks_[axis]] = rest % extent;
          rest /= extent;
        }
        body_(state);
      }
    });
  }

 private:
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
}  // namespace interpreter

const Backend kInterpreterBackend{[](const Program& program) { return to_string(program); },
                                  [](const Program& program) -> std::unique_ptr<Executable> {
                                    return std::make_unique<interpreter::Interpreter>(program);
                                  }};

}  // namespace tilewright
