#include "runtime/scheduler.h"

#include <algorithm>
#include <deque>
#include <memory>

#include "ir/text.h"
#include "runtime/memory.h"
#include "runtime/parallel.h"
#include "runtime/team.h"

namespace tilewright {
namespace {

/// Room for tiles: the calling thread's own, which it keeps between calls, unless that is a lot.
class Arena {
 public:
  explicit Arena(std::int64_t bytes) {
    constexpr std::int64_t kLargestKept = std::int64_t{32} << 20;
    // On one huge page, tiles that fill much of the L2 cache do not collide in it.
    constexpr std::int64_t kHugeFrom = std::int64_t{128} << 10;
    thread_local struct {
      std::shared_ptr<void> memory;
      std::int64_t bytes = -1;
    } kept;

    if (bytes > kLargestKept) {
      passing_ = allocate(bytes, Contents::arbitrary);
    } else if (bytes > kept.bytes) {
      bytes = round_up(bytes, bytes < kHugeFrom ? kAlignment : kHugePage);
      kept = {allocate(bytes, Contents::arbitrary), bytes};
    }
    data_ = static_cast<char*>(passing_ ? passing_.get() : kept.memory.get());
  }

  [[nodiscard]] char* data() const { return data_; }

 private:
  char* data_;
  std::shared_ptr<void> passing_;
};

void run_independent(const Schedule& schedule, InstanceBody body, std::int64_t first,
                     std::int64_t last) {
  const Arena arena(Team::arena_bytes(schedule));
  if (!schedule.mixed && !schedule.signals) {
    return body({.first = first, .last = last, .arena = arena.data()});
  }
  Team team(schedule, body, arena.data());
  for (std::int64_t block = first; block < last; ++block) {
    team.begin(block);
    team.advance();
    if (!team.finished()) throw team.deadlock();
  }
}

/// Opens the barrier for the Cube or the Vector instances, if all have come. False if none passes.
bool release(std::deque<Team>& teams, bool vector) {
  if (std::any_of(teams.begin(), teams.end(), [&](Team& t) { return t.held_up(vector); })) {
    return false;
  }
  bool any = false;
  for (Team& team : teams) any |= team.release(vector);
  return any;
}

void run_in_rounds(const Schedule& schedule, InstanceBody body) {
  const std::int64_t bytes = Team::arena_bytes(schedule);
  if (schedule.blocks > kMaxBarrierBlocks || schedule.blocks * bytes > kMaxBarrierBytes) {
    throw KernelError(cat("a launch with a block_barrier may have ", kMaxBarrierBlocks,
                          " blocks and ", kMaxBarrierBytes >> 30, " GiB of tiles in all, but has ",
                          schedule.blocks, " blocks of ", bytes, " bytes"),
                      schedule.where);
  }
  const Arena arena(schedule.blocks * bytes);
  std::deque<Team> teams;
  for (std::int64_t block = 0; block < schedule.blocks; ++block) {
    teams.emplace_back(schedule, body, arena.data() + block * bytes).begin(block);
  }
  for (bool moved = true; moved;) {
    parallel_for(schedule.blocks, schedule.workers, [&](std::int64_t first, std::int64_t last) {
      for (std::int64_t block = first; block < last; ++block) teams[block].advance();
    });
    moved = release(teams, false);
    moved |= release(teams, true);
  }
  for (const Team& team : teams) {
    if (team.held_up(false) || team.held_up(true)) throw team.deadlock();
  }
}

}  // namespace

bool Instance::signal(const Stmt& stmt, std::int64_t id) const {
  return team == nullptr || team->signal(*this, stmt, id);
}

std::int64_t count_blocks(std::span<const ScalarCode> grid, const Bits* scalars, Location where) {
  std::int64_t blocks = 1;
  for (const ScalarCode& extent : grid) {
    blocks = saturating_mul(blocks, std::max<Bits>(extent(scalars), 0));
  }
  if (blocks > kMaxBlocks) {
    const auto value = [&](const ScalarCode& extent) { return cat(extent(scalars)); };
    throw KernelError(
        cat("a grid of ", join(grid, value, " x "), " blocks is above the limit of ", kMaxBlocks),
        where);
  }
  return blocks;
}

void check_tile_bytes(std::int64_t bytes, Location where) {
  if (bytes >= 0 && bytes <= kMaxArenaBytes) return;
  throw KernelError(cat("the tiles of one block take ", bytes, " bytes, above the limit of ",
                        kMaxArenaBytes >> 30, " GiB; use smaller tiles and more blocks"),
                    where);
}

void run_launch(const Schedule& schedule, InstanceBody body) {
  if (schedule.blocks == 0) return;
  for (const std::int64_t bytes : schedule.arena_bytes) check_tile_bytes(bytes, schedule.where);
  if (schedule.block_barriers) return run_in_rounds(schedule, body);
  parallel_for(schedule.blocks, schedule.workers, [&](std::int64_t first, std::int64_t last) {
    run_independent(schedule, body, first, last);
  });
}

}  // namespace tilewright
