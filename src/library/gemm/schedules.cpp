// The schedules that each kind of target offers.

#include <algorithm>

#include "library/gemm/kinds.h"
#include "library/gemm/operation.h"

namespace tilewright::gemm {
namespace {

using Schedules = std::vector<Schedule>;
using Sizes = std::vector<std::int64_t>;

Sizes sizes_in(Range range, std::int64_t step) {
  Sizes sizes;
  for (std::int64_t size = range.low; size <= range.high; size += step) sizes.push_back(size);
  return sizes;
}

/// Adds `like` with each of these outer tiles, and the same inner ones.
void add_tiles(Schedules& all, Schedule like, const Sizes& ms, const Sizes& ns, const Sizes& ks) {
  for (const std::int64_t m : ms) {
    for (const std::int64_t n : ns) {
      for (const std::int64_t k : ks) {
        like.outer = like.inner = {m, n, k};
        all.push_back(like);
      }
    }
  }
}

Schedules for_cpu(Strategy strategy, const Operation& operation, const Architecture& target) {
  // Depths count the 32-bit words that a multiplication takes from each row.
  const std::int64_t word = cpu_format(operation.b.dtype).group;
  const bool along_k = operation.b.order == Order::column;
  const Schedule like{.strategy = strategy,
                      .swizzle = {0, operation.form == Form::grouped_rows ? 0 : 1}};
  Schedules all;
  if (!has_few_rows(strategy)) {
    add_tiles(all, like, {48, 96, 192, 384, 768}, {64, 128, 256, 512}, {256 * word, 512 * word});
    if (strategy == Strategy::basic ? along_k : strategy == Strategy::repack_b) {
      add_tiles(all, like, {48, 192, 768}, {48}, {8192 * word});
    }
  } else if (along_k) {
    add_tiles(all, like, {64}, {64, 192, 768, 3072}, {8192 * word});
  } else if (operation.b.order == Order::row) {
    add_tiles(all, like, {64}, {64, 128, 256, 512, 1024, 2048, 4096}, {2048 * word});
  } else {
    add_tiles(all, like, {64}, {64, 256}, {2048 * word});
  }
  std::erase_if(all, [&](const Schedule& schedule) {
    return schedule.outer.m * schedule.outer.n * 4 > 2 * target.accumulator_buffer;
  });
  return all;
}

Schedules for_gpu(Strategy strategy, const Operation& operation, const Architecture& target) {
  const std::int64_t bytes = size_of(operation.a.dtype);
  Schedules all;
  for (const int stages : {2, 3, 4}) {
    if ((stages > 2) != (strategy != Strategy::basic && strategy != Strategy::ascend950) &&
        kind_of(operation, strategy).is_plain()) {
      continue;
    }
    const Schedule like{.strategy = strategy, .stages = stages, .swizzle = {8, 0}};
    add_tiles(all, like, has_few_rows(strategy) ? Sizes{16, 32} : Sizes{64, 128}, {64, 128},
              {64 / bytes, 128 / bytes});
    // Eight warps, each with 64 x 64 sums.
    if (!has_few_rows(strategy) && bytes < 4)
      add_tiles(all, like, {128}, {256}, {64 / bytes, 128 / bytes});
  }
  std::erase_if(all, [&](const Schedule& schedule) {
    const auto [m, n, k] = schedule.outer;
    return (m + n) * k * bytes * schedule.stages > target.matrix_buffer ||
           m * n * 4 > target.accumulator_buffer;
  });
  return all;
}

Schedules for_ascend(Strategy strategy, const Operation& operation, const Architecture& chip) {
  const Kind& kind = kind_of(operation, strategy);
  const AscendSpace& space = kind.ascend;
  Schedules outer;
  add_tiles(outer, {.strategy = strategy, .swizzle = space.swizzle}, sizes_in(space.m, space.step),
            sizes_in(space.n, space.step), sizes_in(space.outer_k, space.step));
  const std::int64_t bytes = size_of(operation.a.dtype);
  const auto aligned = [&](std::int64_t size) { return size * bytes % chip.alignment == 0; };
  Schedules all;
  for (Schedule schedule : outer) {
    const auto [m, n, k] = schedule.outer;
    // Each Vector core holds half of the sums twice, and of the result once.
    const bool unified = kind.extra != Extra::gelu || m * n / 2 * (2 * 4 + 2) <= chip.vector_buffer;
    if (!unified || (m + n) * k * bytes * schedule.stages > chip.matrix_buffer ||
        m * n * 4 > chip.accumulator_buffer || !aligned(m) || !aligned(n) || !aligned(k)) {
      continue;
    }
    for (const std::int64_t inner : sizes_in(space.inner_k, space.step)) {
      schedule.inner.k = inner;
      const std::int64_t most = std::max(m * space.a_buffers, n * 2) * inner * bytes;
      if (inner <= k && aligned(inner) && most <= chip.operand_buffer) all.push_back(schedule);
    }
  }
  return all;
}

bool applies(Strategy strategy, const Operation& operation) {
  if (operation.form == Form::grouped_rows) {
    return strategy == Strategy::basic || strategy == Strategy::small_m;
  }
  return (!repacks_a(strategy) || is_strided(operation.a.order)) &&
         (!repacks_b(strategy) || is_strided(operation.b.order));
}

}  // namespace

Schedules schedules_of(Strategy strategy, const Operation& operation, const Architecture& target) {
  if (!applies(strategy, operation)) return {};
  using enum Architecture::Kind;
  const auto make = target.kind == cpu ? for_cpu : target.kind == gpu ? for_gpu : for_ascend;
  Schedules unsplit = make(strategy, operation, target);
  if (strategy != Strategy::split_k) return unsplit;
  Schedules all;
  for (Schedule schedule : unsplit) {
    for (const int splits : {4, 16}) {
      schedule.splits = splits;
      all.push_back(schedule);
    }
  }
  return all;
}

bool admits(const Architecture& target, const Entry& entry) {
  const auto& [operation, schedule] = entry;
  if (target.kind != Architecture::Kind::cpu) {
    return std::ranges::count(schedules_of(schedule.strategy, operation, target), schedule) > 0;
  }
  // These may only ever widen. They bound the memory that a thread takes for its tiles.
  constexpr Range kEdge{1, 1 << 16}, kStages{1, 8}, kOffset{0, 64}, kSplits{2, 64};
  constexpr std::int64_t kMostSums = 1 << 22, kMostInputs = 1 << 27;
  const auto in = [](Range range, std::int64_t x) { return range.low <= x && x <= range.high; };
  const auto [m, n, k] = schedule.outer;
  const Extents& inner = schedule.inner;
  return applies(schedule.strategy, operation) && in(kEdge, m) && in(kEdge, n) && in(kEdge, k) &&
         m * n <= kMostSums && (m + n) * k <= kMostInputs && inner.m == m && inner.n == n &&
         in({1, k}, inner.k) && in(kStages, schedule.stages) &&
         in(kOffset, schedule.swizzle.offset) && in({0, 1}, schedule.swizzle.direction) &&
         in(schedule.strategy == Strategy::split_k ? kSplits : Range{1, 1}, schedule.splits);
}

std::vector<Strategy> strategies(const Operation& operation, const Architecture& target) {
  using enum Strategy;
  const bool plain = kind_of(operation, basic).is_plain();
  if (target.kind == Architecture::Kind::ascend && !plain) return {basic};
  std::vector<Strategy> all{basic, small_m, split_k, repack_a, repack_b, repack_ab};
  if (target.kind == Architecture::Kind::gpu && plain) all.push_back(preload);
  // Its tiles take in the basic ones, and nothing else sets the two apart yet.
  if (target.kind == Architecture::Kind::ascend) all[0] = preload;
  return all;
}

Schedules schedules(const Operation& operation, const Architecture& target) {
  Schedules all;
  for (const Strategy strategy : strategies(operation, target)) {
    const Schedules some = schedules_of(strategy, operation, target);
    all.insert(all.end(), some.begin(), some.end());
  }
  return all;
}

}  // namespace tilewright::gemm
