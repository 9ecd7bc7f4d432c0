#include "check/copies.h"

#include <cmath>

#include "check/cycle_model.h"
#include "ir/text.h"
#include "runtime/views.h"

namespace tilewright::checker {
namespace {

constexpr std::int64_t kFractal = 16;
/// A shorter burst spends most of its time on starting. A few of them do no harm.
constexpr double kShortBurstBytes = 64;
constexpr double kManyBursts = 1024;
/// With less to move for each block, a launch is over too soon for idle cores to matter.
constexpr double kSubstantialBytes = 32 << 10;
constexpr double kLeastBusyShare = 2.0 / 3;

}  // namespace

void Copies::begin_launch(const Scene& scene) {
  scene_ = &scene;
  traffic_.clear();
}

void Copies::operate(State& state, const Operands& operands, const Values*) {
  const Route& route = setting_.stage(*scene_).placement.route(state.statement());
  const auto inspect = [&](const Window& window, Space space, bool written) {
    if (window.cells() == 0) return;
    if (space == Space::global) return inspect_tensor(state, window, written);
    inspect_tile(state, window, space, route);
  };
  for (std::size_t i = 0; i < operands.inputs.size(); ++i) {
    inspect(operands.inputs[i], route.inputs[i].space, false);
  }
  inspect(operands.output, route.output.space, true);
}

void Copies::inspect_tensor(const State& state, const Window& window, bool written) {
  const Array& array = scene_->arrays[window.array];
  const Bursts bursts = Bursts::of(window, array);
  Traffic& traffic = traffic_[&state.statement()];
  traffic.bursts += bursts.count;
  traffic.bytes += bursts.bytes();

  if (!window.region->clipped || interpreter::Inside(window, array).cells == window.cells()) return;
  findings_.add({Kind::out_of_bounds, warning, array.buffer->name, state.statement().where}, [&] {
    Extents shape;
    for (const Array::Dimension& dimension : array.dimensions) shape.push_back(dimension.extent);
    return cat(describe_instance(state.block, state.role(), scene_->schedule.mixed),
               written ? " writes " : " reads ", describe(window, array), ", but its shape is ",
               format_shape(shape), "\nnote: the copy is clipped here, but TileLang-Ascend would ",
               written ? "overwrite" : "read", " the memory beyond",
               "\nhelp: copy a slice that T.min cuts short at the edge");
  });
}

void Copies::inspect_tile(const State& state, const Window& window, Space space,
                          const Route& route) {
  const Array& array = scene_->arrays[window.array];
  const std::size_t rank = array.dimensions.size();
  const std::int64_t size = size_of(array.buffer->dtype);
  const std::int64_t unit = setting_.chip.alignment;
  const Location where = state.statement().where;
  if (rank == 0) return;
  if (space == Space::ub) {
    // One element is read as a scalar, and the compiler lays out the tiles that it places.
    bool moves = false;
    std::int64_t offset = 0;
    for (std::size_t dim = 0; dim < rank; ++dim)
      offset += array.dimensions[dim].offset(window.origin[dim]);
    for (std::size_t axis = 0; axis < window.extents.size(); ++axis) {
      if (window.region->axes[axis].step < 0 || window.region->axes[axis].step > 1) return;
      moves |= window.moves(axis);
    }
    if (!moves || array.buffer->space != Space::ub || offset * size % unit == 0) return;
    return findings_.add({Kind::unsupported, warning, "alignment", where}, [&] {
      return cat(describe(window, array), " starts ", offset * size,
                 " bytes into its tile, but pipe ", name(route.pipe), " needs a multiple of ", unit,
                 "\nnote: a compiler has to move it first, or fall back on scalar code");
    });
  }

  // A load may fill any rows of L1. All else starts on a fractal.
  const std::int64_t columns = space == Space::l0c ? kFractal : unit / size;
  const bool any_row =
      route.pipe == Pipe::mte2 || route.pipe == Pipe::mte3 || route.pipe == Pipe::fix;
  const bool aligned = window.origin[rank - 1] % columns == 0 &&
                       (any_row || rank < 2 || window.origin[rank - 2] % kFractal == 0);
  if (aligned) return;
  findings_.add(
      {Kind::unsupported, array.buffer->space == space ? error : warning, "alignment", where}, [&] {
        return cat(describe(window, array), " does not start on a fractal of ", title(space),
                   ", which is ", kFractal, " rows by ", columns, " columns");
      });
}

void Copies::end_launch() {
  double bytes = 0;
  walk(scene_->launch.body, [&](const Stmt& stmt) {
    const auto found = traffic_.find(&stmt);
    if (found == traffic_.end()) return;
    const Traffic& traffic = found->second;
    bytes += traffic.bytes;
    if (traffic.bursts < kManyBursts || traffic.bytes >= kShortBurstBytes * traffic.bursts) return;
    findings_.add({Kind::performance, warning, "bursts", stmt.where}, [&] {
      return cat(
          "this moves ", grouped(std::llround(traffic.bursts)), " bursts of about ",
          std::llround(traffic.bytes / traffic.bursts),
          " bytes, which wastes most of the bandwidth",
          "\nhelp: copy longer runs along the tensor's last dimension, 512 bytes if possible");
    });
  });
  report_idle_cores(bytes);
}

void Copies::report_idle_cores(double bytes) {
  const Setting::Stage& stage = setting_.stage(*scene_);
  const std::int64_t blocks = scene_->schedule.blocks;
  const std::int64_t waves = (blocks + stage.cores - 1) / stage.cores;
  if (blocks == 0 || bytes < kSubstantialBytes * blocks ||
      blocks >= kLeastBusyShare * waves * stage.cores) {
    return;
  }
  findings_.add({Kind::performance, warning, "idle", scene_->launch.where}, [&] {
    return cat("a grid of ", blocks, " leaves ", waves * stage.cores - blocks, " of the ",
               stage.cores, stage.placement.takes_cube() ? " Cube" : " Vector", " cores idle",
               waves > 1 ? cat(" in the last of its ", waves, " waves") : "",
               "\nhelp: cut the work into a multiple of ", stage.cores, " blocks");
  });
}

}  // namespace tilewright::checker
