#include <algorithm>
#include <cmath>

#include "check/cycle_model.h"
#include "ir/text.h"
#include "tilewright/carver.h"
#include "tilewright/error.h"

namespace tilewright::carver {
namespace {

constexpr double kStages = 2;
/// The share of the shorter of two overlapping activities that is not hidden by the longer.
constexpr double kExposed = 0.1;

double round_up(double value, double multiple) { return std::ceil(value / multiple) * multiple; }

double overlapped(double a, double b) { return std::max(a, b) + kExposed * std::min(a, b); }

class Model {
 public:
  Model(const Problem& problem, const Architecture& chip, const Extents& tile)
      : problem_(problem), chip_(chip), tile_(tile) {
    for (std::size_t axis = 0; axis < tile.size(); ++axis) {
      const auto& [extent, reduced, least, most, divisors_only] = problem.axes[axis];
      (reduced ? steps_ : blocks_) *= std::ceil(static_cast<double>(extent) / tile[axis]);
      cells_ *= tile[axis];
      reduces_ |= reduced;
    }
  }

  [[nodiscard]] std::optional<Estimate> estimate() const {
    double bytes = 0;
    for (const Access& input : problem_.inputs) bytes += kStages * stored(input);
    const double sums = stored({problem_.output.axes, problem_.accumulator});
    if (!problem_.is_matmul) bytes += kStages * stored(problem_.output) + (reduces_ ? sums : 0);
    bytes *= problem_.memory_factor;
    if (problem_.is_matmul ? !product_fits(bytes, sums) : bytes > chip_.vector_buffer) {
      return std::nullopt;
    }
    const double cycles = chip_.kind == Architecture::Kind::ascend
                              ? ascend_cycles()
                              : overlapped(core_cycles(), memory_cycles());
    return Estimate{cycles / chip_.clock_ghz / 1e3, static_cast<std::int64_t>(bytes)};
  }

 private:
  [[nodiscard]] int cores() const {
    return problem_.is_matmul ? chip_.matrix_cores : chip_.vector_cores;
  }

  [[nodiscard]] bool product_fits(double inputs, double sums) const {
    // A CPU keeps both in one cache, and an Ascend block has two vector cores.
    if (chip_.kind == Architecture::Kind::cpu) inputs += sums;
    const double vector_bytes = 1.0 * chip_.vector_buffer * chip_.vector_cores / chip_.matrix_cores;
    return inputs <= chip_.matrix_buffer && sums <= chip_.accumulator_buffer &&
           problem_.epilogue_bytes * tile_[0] * tile_[1] <= vector_bytes;
  }

  /// The bytes of a tile, whose rows are aligned.
  [[nodiscard]] double stored(const Access& access) const {
    double bytes = size_of(access.dtype);
    for (auto axis = access.axes.rbegin(); axis != access.axes.rend(); ++axis) {
      bytes *= tile_[*axis];
      if (axis == access.axes.rbegin()) bytes = round_up(bytes, chip_.alignment);
    }
    return bytes;
  }

  /// Whole rows of the tensor join into one run.
  [[nodiscard]] checker::Bursts bursts(const Access& access) const {
    double run = size_of(access.dtype);
    double runs = 1;
    bool joined = true;
    for (auto axis = access.axes.rbegin(); axis != access.axes.rend(); ++axis) {
      (joined ? run : runs) *= tile_[*axis];
      joined &= tile_[*axis] >= problem_.axes[*axis].extent;
    }
    return {runs, run};
  }

  [[nodiscard]] double moved(const Access& access) const { return bursts(access).effort(chip_); }

  [[nodiscard]] double loaded_per_step() const {
    double bytes = 0;
    for (const Access& input : problem_.inputs) bytes += moved(input);
    return bytes;
  }

  [[nodiscard]] double core_cycles() const {
    const double size = size_of(problem_.inputs[0].dtype);
    const double compute = problem_.is_matmul ? cells_ * size / 2 / chip_.multiply_adds_per_cycle
                                              : cells_ * size / chip_.vector_bytes_per_cycle;
    const double load = loaded_per_step() / chip_.load_bytes_per_cycle;
    const double store = moved(problem_.output) / chip_.load_bytes_per_cycle;
    const double block = steps_ * (overlapped(load, compute) + chip_.step_cycles) + store;
    // Nothing hides the first tile's load.
    return std::ceil(blocks_ / cores()) * block + std::min(load, compute);
  }

  /// How many tiles of an input come from memory. One that fits the shared cache comes once,
  /// however many blocks read it. Otherwise only the blocks that run together share tiles, as the
  /// rows of a square do.
  [[nodiscard]] double missed_tiles(const Access& input) const {
    double tiles = 1;
    for (const int axis : input.axes) {
      tiles *= std::ceil(static_cast<double>(problem_.axes[axis].extent) / tile_[axis]);
    }
    const bool cached = tiles * stored(input) <= chip_.shared_cache / 2.0;
    return cached ? tiles : std::max(tiles, blocks_ * steps_ / std::sqrt(cores()));
  }

  [[nodiscard]] double memory_cycles() const {
    double bytes = blocks_ * moved(problem_.output);
    for (const Access& input : problem_.inputs) bytes += missed_tiles(input) * moved(input);
    return bytes / chip_.memory_gb_per_s * chip_.clock_ghz;
  }

  /// The timeline of a double-buffered kernel in closed form, from the same instruction times.
  [[nodiscard]] double ascend_cycles() const {
    const checker::CycleModel model(chip_, std::min<double>(blocks_, cores()));
    const checker::Bursts result = bursts(problem_.output);
    double load = 0;
    double feed = 0;
    double memory = model.memory(result, 1);
    for (const Access& input : problem_.inputs) {
      const double missed = missed_tiles(input) / (blocks_ * steps_);
      load += model.load(bursts(input), missed);
      memory += steps_ * model.memory(bursts(input), missed);
      feed += model.feed(stored(input));
    }
    const DType dtype = problem_.inputs[0].dtype;
    const double compute = problem_.is_matmul
                               ? std::max(model.multiply(tile_[0], tile_[1], tile_[2], dtype), feed)
                               : model.vector(cells_, size_of(dtype), 1);
    const double latency = chip_.npu.latency_cycles;
    const double step = std::max({load, compute, (load + latency + compute) / kStages});
    const double store = problem_.is_matmul ? model.fixpipe(result) : model.store(result);
    // Nothing hides a block's first load or its last store.
    const double block = (steps_ - 1) * step + load + latency + compute + store;
    return std::ceil(blocks_ / cores()) * std::max(block, memory);
  }

  const Problem& problem_;
  const Architecture& chip_;
  const Extents& tile_;
  double blocks_ = 1;
  double steps_ = 1;
  double cells_ = 1;
  bool reduces_ = false;
};

}  // namespace

std::optional<Estimate> estimate(const Problem& problem, const Architecture& architecture,
                                 const Extents& tile) {
  if (tile.size() != problem.axes.size() ||
      std::any_of(tile.begin(), tile.end(), [](std::int64_t size) { return size < 1; })) {
    throw ValueError(cat("the tile must have ", problem.axes.size(), " sizes, each at least 1"));
  }
  return Model(problem, architecture, tile).estimate();
}

}  // namespace tilewright::carver
