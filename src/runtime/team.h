#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>

#include "runtime/fiber.h"
#include "runtime/scheduler.h"

namespace tilewright {

/// The one or three instances of a block, and the signals between them.
class Team {
 public:
  /// The room that the instances need together.
  static std::int64_t arena_bytes(const Schedule& schedule);

  Team(const Schedule& schedule, InstanceBody body, char* arena);
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  /// Stops the instances that still wait.
  ~Team();

  void begin(std::int64_t block);
  /// Runs until each instance has finished or cannot go on.
  void advance();
  [[nodiscard]] bool finished() const;

  /// Whether the Cube instance, or a Vector instance, waits for anything but a `block_barrier`.
  [[nodiscard]] bool held_up(bool vector) const;
  /// Lets those instances pass the `block_barrier` that they wait at. False if there is none.
  bool release(bool vector);
  [[nodiscard]] Deadlock deadlock() const;

  bool signal(const Instance& instance, const Stmt& stmt, std::int64_t id);

 private:
  /// Sets that have not been taken yet, by Vector instance.
  struct Counts {
    std::array<std::int64_t, 2> to_vector{};
    std::array<std::int64_t, 2> to_cube{};
  };

  struct Member {
    Instance instance;
    std::optional<Fiber> fiber;
    bool finished = true;
    /// The Signal that it waits at, if any.
    const Stmt* waits_at = nullptr;
    std::int64_t id = 0;
    std::int64_t subblock_barriers = 0;

    [[nodiscard]] bool at_block_barrier() const;
  };

  bool may_go_on(const Member& member);
  bool wait(Member& member, const Stmt& stmt, std::int64_t id);

  bool mixed_;
  bool stopping_ = false;
  InstanceBody body_;
  std::array<Member, 3> members_;
  std::map<std::int64_t, Counts> counts_;
};

}  // namespace tilewright
