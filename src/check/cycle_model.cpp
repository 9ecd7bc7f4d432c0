#include "check/cycle_model.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace tilewright::checker {
namespace {

/// Each separate run of addresses costs about as much as this many more bytes.
constexpr double kBurstBytes = 64;
constexpr double kFractal = 16;
constexpr double kMultiplyStartCycles = 10;
constexpr double kVectorStartCycles = 20;

}  // namespace

Bursts Bursts::of(const interpreter::Window& window, const interpreter::Array& tensor) {
  const interpreter::Inside inside(window, tensor);
  if (inside.cells == 0) return {};
  // Strides and extents. A blocked dimension gives two: within a block, and between blocks.
  std::array<std::pair<std::int64_t, std::int64_t>, 2 * kMaxRank> steps;
  std::size_t count = 0;
  double cells = 1;
  for (std::size_t axis = 0; axis < window.extents.size(); ++axis) {
    if (!window.moves(axis)) continue;
    const Axis& along = window.region->axes[axis];
    const auto& [size, stride, block, inner_stride] = tensor.dimensions[along.dim];
    const std::int64_t extent = inside.last[axis] - inside.first[axis];
    cells *= static_cast<double>(extent);
    if (block > 1) steps[count++] = {std::abs(inner_stride * along.step), std::min(extent, block)};
    steps[count++] = {std::abs(stride * (block > 1 ? 1 : along.step)),
                      (extent + block - 1) / block};
  }
  std::int64_t run = 1;
  for (bool grew = true; grew;) {
    grew = false;
    for (std::size_t i = 0; i < count; ++i) {
      if (steps[i].first != run || steps[i].second == 1) continue;
      run *= steps[i].second;
      grew = true;
    }
  }
  const double length = std::min(static_cast<double>(run), cells);
  return {cells / length, length * size_of(tensor.buffer->dtype)};
}

double Bursts::effort(const Architecture& chip) const {
  return count * (std::ceil(length / chip.alignment) * chip.alignment + kBurstBytes);
}

double CycleModel::memory_share() const {
  return chip_.npu.stream_gb_per_s / chip_.clock_ghz / cores_;
}

double CycleModel::load(const Bursts& bursts, double missed) const {
  const double rate = std::min(chip_.npu.memory_rate, memory_share());
  return bursts.effort(chip_) * ((1 - missed) / chip_.npu.cache_rate + missed / rate);
}

double CycleModel::store(const Bursts& bursts) const {
  return bursts.effort(chip_) / chip_.npu.store_rate;
}

double CycleModel::fixpipe(const Bursts& bursts) const {
  return bursts.effort(chip_) / chip_.npu.fixpipe_rate;
}

double CycleModel::memory(const Bursts& bursts, double missed) const {
  if (bursts.count == 0) return 0;
  return missed * (bursts.bytes() + chip_.npu.copy_overhead_bytes) / memory_share();
}

double CycleModel::multiply(double m, double n, double k, DType dtype) const {
  const double size = size_of(dtype);
  const double fractals =
      std::ceil(m / kFractal) * std::ceil(n / kFractal) * std::ceil(k * size / chip_.alignment);
  return kMultiplyStartCycles + fractals * (dtype == DType::float32 ? 2 : 1);
}

double CycleModel::vector(double cells, int width, int passes) const {
  return passes * (kVectorStartCycles + std::ceil(cells * width / chip_.vector_bytes_per_cycle));
}

}  // namespace tilewright::checker
