#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "ir/scalar_code.h"
#include "runtime/parallel.h"
#include "tilewright/program.h"

namespace tilewright {

inline constexpr std::int64_t kMaxBlocks = INT32_MAX;
/// For the tiles of one instance of a block.
inline constexpr std::int64_t kMaxArenaBytes = std::int64_t{1} << 30;
/// A launch with a `block_barrier` keeps the stacks and tiles of all its blocks at once.
inline constexpr std::int64_t kMaxBarrierBlocks = 4096;
inline constexpr std::int64_t kMaxBarrierBytes = std::int64_t{4} << 30;

/// One launch, with its sizes known.
struct Schedule {
  Location where;
  std::int64_t blocks = 0;
  /// For the only or the Cube instance, and for each Vector instance.
  std::array<std::int64_t, 2> arena_bytes{};
  bool mixed = false;
  /// Whether it may call Instance::signal, and whether with a `block_barrier`.
  bool signals = false;
  bool block_barriers = false;
  Workers workers;
};

/// Every unfinished instance of a block waits.
class Deadlock : public KernelError {
 public:
  using KernelError::KernelError;
};

class Team;

/// One run of a launch's body over blocks [first, last), one block after the other.
struct Instance {
  std::int64_t first = 0;
  std::int64_t last = 0;
  /// Whether it is a Vector instance of a mixed launch, and which.
  bool vector = false;
  int sub_block = 0;
  /// 64-byte aligned, with arbitrary contents.
  char* arena = nullptr;
  Team* team = nullptr;

  /// Carries out a Signal statement, which may let other instances run meanwhile. False means that
  /// the launch has failed: the body must end at once, and whatever it throws is ignored.
  [[nodiscard]] bool signal(const Stmt& stmt, std::int64_t id) const;
};

using InstanceBody = FunctionRef<void(const Instance&)>;

/// The size of a grid. Throws KernelError above kMaxBlocks.
std::int64_t count_blocks(std::span<const ScalarCode> grid, const Bits* scalars, Location where);

/// Throws KernelError if the tiles of one instance take more than kMaxArenaBytes.
void check_tile_bytes(std::int64_t bytes, Location where);

/// Runs every instance of every block, and rethrows the failure of the lowest block. The instances
/// of one block take turns on one thread. Throws KernelError for a deadlock or a broken limit.
///
/// A `block_barrier` holds an instance until those of its kind, Cube or Vector, have reached one
/// or finished in every block.
void run_launch(const Schedule& schedule, InstanceBody body);

}  // namespace tilewright
