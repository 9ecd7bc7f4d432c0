#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "analysis/facts.h"
#include "ir/traverse.h"
#include "targets/cuda/spread.h"

// How one instance of a block runs on its threads.
//
// A loop whose iterations are independent is *dealt* out to threads. All threads walk together
// through the *collective* statements, which are or hold dealt loops, gemms and signals; so those
// may meet at barriers. Each other statement is the business of a single thread, and so is the
// whole body of an innermost dealt loop. Such *leaves* run in the first of a set of replicas,
// unless each replica has registers of its own to update. Every replica runs a Let or a Check.

namespace tilewright::cuda {

/// A tile of which each thread keeps its cells in an array that only constants index.
struct RegisterTile {
  struct Dim {
    Spread spread;
    std::int64_t slots = 1;
    /// Each index is dead before the next is written, so they all share one slot.
    bool transient = false;
  };
  std::vector<Dim> dims;

  [[nodiscard]] std::int64_t slots() const;
};

/// A tile in shared memory, or else in the thread block's part of a workspace.
struct MemoryTile {
  bool shared = true;
  Expr start;
  /// Not zero for an operand of gemms: the cells between rows, each of which starts at a multiple
  /// of 16 bytes. So that eight rows use different banks, the number of each run of 16 bytes is
  /// exclusive-ored with row / rows_alike % patterns.
  std::int64_t pitch = 0;
  std::int64_t rows_alike = 1;
  std::int64_t patterns = 1;

  [[nodiscard]] Expr offset(const Buffer& tile, const Exprs& indices) const;
};

struct Mapping {
  int threads = 0;
  /// By the variable of a dealt loop.
  ExprMap<Spread> dealt;
  /// The variables that may differ between threads, outside the leaves.
  ExprSet varying;
  /// For each dealt loop that has one, a constant that its stop does not exceed.
  ExprMap<std::int64_t> bounds;
  /// For each loop that indexes registers, a constant that its stop does not exceed.
  ExprMap<std::int64_t> unrolled;
  std::map<Buffer, RegisterTile> registers;
  /// For each tile in registers that gemms add to.
  std::map<Buffer, Warps> sums;

  std::map<Buffer, MemoryTile> memory;
  /// Shared memory starts with what Team::reduce exchanges.
  std::int64_t shared_bytes = 0;
  Expr scratch_bytes;

  [[nodiscard]] bool is_collective(const Stmt& stmt) const;
  [[nodiscard]] bool is_leaf(const Block& body) const;
  /// Whether every replica runs a leaf. Then only the first of them stores to memory.
  [[nodiscard]] bool runs_in_replicas(const Block& leaf) const;
};

/// Chooses the dealt loops, the tiles that lie in registers, and the spreads of both. Needs
/// normalised loops. `threads` is zero, or else the number that the instance must have.
Mapping map_threads(const Block& body, const Facts& facts, int threads);

/// Gives each other tile a place, in shared memory while there is room.
void place_tiles(const Block& body, Mapping& mapping, std::int64_t shared_bytes);

/// Puts a barrier between any two accesses to memory that may come from different threads, unless
/// both read.
void insert_barriers(Block& body, const Mapping& mapping);

/// The dtype in which a gemm multiplies one operand. If it is that of the sums, tensor cores are of
/// no use.
DType factor_type(const TileOp& gemm, int operand);

/// The split of a product among all the warps that gives each the least to load.
Warps balanced_warps(const TileOp& gemm, int threads);

}  // namespace tilewright::cuda
