// Lists the tiles that are worth considering, and ranks them by the cost model.

#include "tilewright/carver.h"

#include <algorithm>
#include <bit>
#include <set>

#include "ir/text.h"
#include "tilewright/error.h"

namespace tilewright::carver {
namespace {

/// The side of the matrix units' own tile.
constexpr std::int64_t kFractal = 16;
/// No buffer holds a longer row.
constexpr std::int64_t kLargestSize = 1 << 20;
constexpr std::size_t kMostDivisors = 24;
constexpr std::int64_t kGpuThreads = 128;
/// A tail needs handling that many kernels lack, so a tile that leaves one must be clearly better.
constexpr double kTailPenalty = 1.1;

/// Powers of two, the whole axis and some of its divisors, all in multiples of `granule` unless
/// the tile is the whole axis of a vector kernel.
std::set<std::int64_t> sizes_for(const Axis& axis, std::int64_t granule, bool is_matmul) {
  const std::int64_t limit = std::min(axis.extent, kLargestSize);
  const std::int64_t padded = (limit + granule - 1) / granule * granule;
  std::set<std::int64_t> sizes{is_matmul && !axis.divisors_only ? padded : limit};
  std::vector<std::int64_t> divisors;
  for (std::int64_t size = granule; size < limit; size += granule) {
    if (std::has_single_bit(static_cast<std::uint64_t>(size))) {
      sizes.insert(size);
    } else if (axis.extent % size == 0) {
      divisors.push_back(size);
    }
  }
  const std::size_t stride = divisors.size() / kMostDivisors + 1;
  for (std::size_t i = 0; i < divisors.size(); i += stride) sizes.insert(divisors[i]);
  std::erase_if(sizes, [&](std::int64_t size) {
    return size < std::min(axis.least, axis.extent) || size > axis.most ||
           (axis.divisors_only && axis.extent % size != 0);
  });
  return sizes;
}

class Enumeration {
 public:
  Enumeration(const Problem& problem, const Architecture& chip) : problem_(problem), chip_(chip) {
    for (int axis = 0; axis < std::ssize(problem.axes); ++axis) {
      std::int64_t granule = problem.is_matmul ? kFractal : 1;
      for (const Access& input : problem.inputs) {
        if (input.axes.back() != axis) continue;
        granule = std::max<std::int64_t>(granule, chip.alignment / size_of(input.dtype));
      }
      sizes_.push_back(sizes_for(problem.axes[axis], granule, problem.is_matmul));
    }
    extend();
  }

  struct Entry {
    double score;
    Extents tile;
    Estimate estimate;
  };
  std::vector<Entry> entries;

 private:
  /// Among the kept axes, and among the reduced ones, a tile is as small as can be, then free along
  /// two axes, and then whole. Others only scatter the same cells, and would be far too many.
  [[nodiscard]] bool must_be_whole(std::size_t axis) const {
    int since_first_grown = 0;
    for (std::size_t outer = 0; outer < axis; ++outer) {
      if (problem_.axes[outer].reduced != problem_.axes[axis].reduced) continue;
      if (since_first_grown > 0 || tile_[outer] > *sizes_[outer].begin()) ++since_first_grown;
    }
    return since_first_grown >= 2;
  }

  void extend() {
    const std::size_t axis = tile_.size();
    if (axis == sizes_.size()) return add();
    for (const std::int64_t size : sizes_[axis]) {
      if (must_be_whole(axis) && size != *sizes_[axis].rbegin()) continue;
      tile_.push_back(size);
      extend();
      tile_.pop_back();
    }
  }

  void add() {
    const std::optional<Estimate> cost = estimate(problem_, chip_, tile_);
    if (!cost) return;
    double score = cost->microseconds;
    for (std::size_t axis = 0; axis < tile_.size(); ++axis) {
      if (problem_.axes[axis].extent % tile_[axis] != 0) score *= kTailPenalty;
    }
    entries.push_back({score, tile_, *cost});
  }

  const Problem& problem_;
  const Architecture& chip_;
  std::vector<std::set<std::int64_t>> sizes_;
  Extents tile_;
};

/// Gives each axis as many of the `spare` threads as divide it, from the last axis outwards.
Extents spread_threads(const Extents& sizes, std::int64_t& spare) {
  Extents threads(sizes.size());
  for (auto axis = std::ssize(sizes) - 1; axis >= 0; --axis) {
    threads[axis] = std::min(spare, sizes[axis]);
    while (sizes[axis] % threads[axis] != 0) --threads[axis];
    spare /= threads[axis];
  }
  return threads;
}

void assign_gpu_threads(const Problem& problem, Hint& hint) {
  hint.use_tc = problem.is_matmul && size_of(problem.inputs[0].dtype) <= 2;
  if (hint.use_tc) {
    for (const std::int64_t size : hint.block) {
      hint.warp.push_back(size % (2 * kFractal) == 0 ? size / 2 : size);
    }
    return;
  }
  std::int64_t spare = kGpuThreads;
  hint.thread = spread_threads(hint.block, spare);
  hint.reduce_thread = spread_threads(hint.rstep, spare);
}

}  // namespace

std::vector<Hint> recommend(const Problem& problem, const Architecture& architecture, int count) {
  if (count < 1) throw ValueError(cat("the number of hints must be at least 1, not ", count));
  if (!(problem.memory_factor > 0)) throw ValueError("the memory factor must be above 0");
  std::vector<Enumeration::Entry> entries = Enumeration(problem, architecture).entries;
  if (entries.empty()) {
    throw ValueError(cat("no tile within the limits fits the buffers of ", architecture.name));
  }
  std::stable_sort(entries.begin(), entries.end(),
                   [](const auto& a, const auto& b) { return a.score < b.score; });
  entries.resize(std::min<std::size_t>(entries.size(), count));

  std::vector<Hint> hints;
  for (const auto& [score, tile, cost] : entries) {
    Hint& hint = hints.emplace_back(Hint{.estimate = cost});
    for (std::size_t axis = 0; axis < tile.size(); ++axis) {
      (problem.axes[axis].reduced ? hint.rstep : hint.block).push_back(tile[axis]);
    }
    if (architecture.kind == Architecture::Kind::gpu) assign_gpu_threads(problem, hint);
  }
  return hints;
}

}  // namespace tilewright::carver
