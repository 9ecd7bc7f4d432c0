#include <algorithm>
#include <cmath>

#include "ir/text.h"
#include "tilewright/carver.h"
#include "tilewright/error.h"

namespace tilewright::carver {
namespace {

constexpr double kStages = 2;
/// Each separate run of addresses costs about as much as this many more bytes.
constexpr double kBurstBytes = 64;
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
    return Estimate{overlapped(core_cycles(), memory_cycles()) / chip_.clock_ghz / 1e3,
                    static_cast<std::int64_t>(bytes)};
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

  /// What moving a tile costs, in bytes. Whole rows of the tensor join into one run.
  [[nodiscard]] double moved(const Access& access) const {
    double run = size_of(access.dtype);
    double runs = 1;
    bool joined = true;
    for (auto axis = access.axes.rbegin(); axis != access.axes.rend(); ++axis) {
      (joined ? run : runs) *= tile_[*axis];
      joined &= tile_[*axis] >= problem_.axes[*axis].extent;
    }
    return runs * (round_up(run, chip_.alignment) + kBurstBytes);
  }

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

  /// An input that fits the shared cache comes from memory once, however many blocks read it.
  /// Otherwise only the blocks that run together share tiles, as the rows of a square do.
  [[nodiscard]] double memory_cycles() const {
    double bytes = blocks_ * moved(problem_.output);
    for (const Access& input : problem_.inputs) {
      double tiles = 1;
      for (const int axis : input.axes) {
        tiles *= std::ceil(static_cast<double>(problem_.axes[axis].extent) / tile_[axis]);
      }
      const bool cached = tiles * stored(input) <= chip_.shared_cache / 2.0;
      const double loads = blocks_ * steps_ / std::sqrt(cores());
      bytes += (cached ? tiles : std::max(tiles, loads)) * moved(input);
    }
    return bytes / chip_.memory_gb_per_s * chip_.clock_ghz;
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
