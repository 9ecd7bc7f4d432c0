#include "runtime/team.h"

#include <algorithm>
#include <string>

#include "ir/text.h"
#include "runtime/memory.h"

namespace tilewright {
namespace {

/// The Cube or only instance comes first, then the Vector instances.
int instance_count(bool mixed) { return mixed ? 3 : 1; }

std::int64_t arena_offset(const Schedule& schedule, int instance) {
  if (instance == 0) return 0;
  return round_up(schedule.arena_bytes[0], kAlignment) +
         (instance - 1) * round_up(schedule.arena_bytes[1], kAlignment);
}

}  // namespace

std::int64_t Team::arena_bytes(const Schedule& schedule) {
  return arena_offset(schedule, instance_count(schedule.mixed));
}

Team::Team(const Schedule& schedule, InstanceBody body, char* arena)
    : mixed_(schedule.mixed), body_(body) {
  for (int i = 0; i < instance_count(mixed_); ++i) {
    Member& member = members_[i];
    member.instance = {.vector = i > 0,
                       .sub_block = i == 2 ? 1 : 0,
                       .arena = arena + arena_offset(schedule, i),
                       .team = this};
    if (schedule.signals) member.fiber.emplace([this, &member] { body_(member.instance); });
  }
}

Team::~Team() {
  stopping_ = true;
  for (Member& member : members_) {
    try {
      if (member.fiber && member.fiber->paused()) member.fiber->resume();
    } catch (...) {  // The failure that led here is the one to report.
    }
  }
}

void Team::begin(std::int64_t block) {
  counts_.clear();
  for (int i = 0; i < instance_count(mixed_); ++i) {
    Member& member = members_[i];
    member.instance.first = block;
    member.instance.last = block + 1;
    member.finished = false;
    member.subblock_barriers = 0;
  }
}

void Team::advance() {
  for (bool moved = true; moved;) {
    moved = false;
    for (Member& member : members_) {
      if (member.finished || !may_go_on(member)) continue;
      if (member.fiber) {
        member.fiber->resume();
      } else {
        body_(member.instance);
      }
      member.finished = member.waits_at == nullptr;
      moved = true;
    }
  }
}

bool Team::finished() const {
  return std::all_of(members_.begin(), members_.end(), [](const Member& m) { return m.finished; });
}

bool Team::Member::at_block_barrier() const {
  return waits_at != nullptr && waits_at->as<Signal>()->kind == SignalKind::block_barrier;
}

bool Team::held_up(bool vector) const {
  return std::any_of(members_.begin(), members_.end(), [&](const Member& member) {
    return member.instance.vector == vector && !member.finished && !member.at_block_barrier();
  });
}

bool Team::release(bool vector) {
  bool any = false;
  for (Member& member : members_) {
    if (member.instance.vector != vector || !member.at_block_barrier()) continue;
    member.waits_at = nullptr;
    any = true;
  }
  return any;
}

Deadlock Team::deadlock() const {
  std::string message =
      cat("deadlock in block ", members_[0].instance.first, ": every unfinished instance waits");
  Location where;
  for (const Member& member : members_) {
    if (member.finished) continue;
    if (!where.known()) where = member.waits_at->where;
    const SignalKind kind = member.waits_at->as<Signal>()->kind;
    const std::string who = member.instance.vector ? cat("Vector ", member.instance.sub_block)
                            : mixed_               ? "Cube"
                                                   : "the block";
    message += cat(
        "\n  ", member.waits_at->where.str(), ": ", who, " waits ",
        kind == SignalKind::block_wait ? cat("for signal ", member.id) : cat("at a ", name(kind)));
  }
  if (!mixed_)
    message += "\nnote: a launch with no Vector scope has no other instance to signal it";
  return Deadlock(message, where);
}

bool Team::may_go_on(const Member& member) {
  if (member.waits_at == nullptr) return true;
  if (member.at_block_barrier()) return false;
  const int sub_block = member.instance.sub_block;
  if (member.waits_at->as<Signal>()->kind == SignalKind::subblock_barrier) {
    return members_[2 - sub_block].subblock_barriers >= member.subblock_barriers;
  }
  const Counts& counts = counts_[member.id];
  return member.instance.vector ? counts.to_vector[sub_block] > 0
                                : counts.to_cube[0] > 0 && counts.to_cube[1] > 0;
}

bool Team::wait(Member& member, const Stmt& stmt, std::int64_t id) {
  if (!member.fiber) throw InternalError("a launch without signals waits");
  member.waits_at = &stmt;
  member.id = id;
  if (!stopping_ && !may_go_on(member)) member.fiber->pause();
  member.waits_at = nullptr;
  return !stopping_;
}

bool Team::signal(const Instance& instance, const Stmt& stmt, std::int64_t id) {
  Member& member = members_[instance.vector ? 1 + instance.sub_block : 0];
  switch (stmt.as<Signal>()->kind) {
    case SignalKind::block_set:
      if (instance.vector) {
        ++counts_[id].to_cube[instance.sub_block];
      } else {
        for (std::int64_t& count : counts_[id].to_vector) ++count;
      }
      return true;
    case SignalKind::block_wait:
      if (!wait(member, stmt, id)) return false;
      if (instance.vector) {
        --counts_[id].to_vector[instance.sub_block];
      } else {
        for (std::int64_t& count : counts_[id].to_cube) --count;
      }
      return true;
    case SignalKind::subblock_barrier:
      ++member.subblock_barriers;
      return !instance.vector || wait(member, stmt, id);
    case SignalKind::block_barrier:
      return wait(member, stmt, id);
    case SignalKind::set_flag:
    case SignalKind::wait_flag:
    case SignalKind::pipe_barrier:
      break;
  }
  return true;
}

}  // namespace tilewright
