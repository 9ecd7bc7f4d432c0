#pragma once

#include <functional>

#include "analysis/facts.h"
#include "tilewright/program.h"

// Each pass keeps the meaning of a program, so the interpreter can test it. The one freedom is in
// faults: a program that has one still raises, but it may do so sooner, or name another of them.
//
// Most work on the body of one instance, given the facts of its launch.

namespace tilewright {

/// Leaves no scopes, flags or pipe barriers, except that a mixed launch becomes one Cube scope
/// and one Vector scope. Each of those holds all that its instance runs.
void split_instances(Launch& launch);

/// Gives the grid a dimension for each index that the body takes apart with // and %.
void split_grid(const Program& program, Launch& launch);

/// Where a fixed number of blocks loop over independent tiles, as on a chip with that many cores,
/// gives each tile a block of its own.
void unroll_persistent(const Program& program, Launch& launch);

/// The bodies of a launch after `split_instances`: one, or the Cube's and the Vector's.
std::vector<Block*> instance_bodies(Launch& launch);

/// Simplifies expressions, resolves the branches and clipping that the facts decide, and drops
/// unused variables and empty loops.
void simplify(Block& body, const Facts& facts);

/// Puts a Check before each access that is neither clipped nor proved in range, and before a loop
/// where that is enough. Later passes may then move or drop any access.
void insert_checks(Block& body, const Facts& facts);

/// Drops writes to tiles that nothing reads, and shrinks operations to the cells that are read.
/// A whole-tile operation between two partial copies thus takes their extents, and can fuse.
/// Loops stop where their tensors end. Without `shrinking`, all extents stay as they are.
void remove_dead_writes(Block& body, const Facts& facts, bool shrinking = true);

/// Clears each tile that may be read before it is written. Tiles may then start as garbage.
void zero_tiles(Block& body, const Facts& facts);

/// How a target wants the B operand of a gemm: see `packed_layout`.
struct PackedFormat {
  DType dtype;
  std::int64_t group;
  std::int64_t panel;
};
using ChooseFormat = std::function<PackedFormat(const TileOp& gemm, const Expr& columns)>;

/// Gives each gemm a packed B, a plain A, and a row-major tile in its compute type as C. Packs
/// outside the loops in which B does not change.
void pack_operands(Block& body, const Facts& facts, const ChooseFormat& choose);

/// Makes a pack of each copy of a matrix into whole blocks of a tensor that has a packed layout.
void pack_copies(Block& body, const Facts& facts,
                 const std::function<bool(const PackedFormat&)>& can_pack);

/// Cuts out the tiles that data only passes through, where fusion would not: gemms and
/// rearrangements work on the source or destination of the copy beside them, and reads of a filled
/// tile become its value. Ends by removing dead writes.
void forward_tiles(Block& body, const Facts& facts);

/// Whether a matrix starts a block of a buffer whose blocks are those of the packed tile.
bool is_laid_out_as(const Region& region, const Buffer& packed, const Facts& facts);

/// Now that gemms read from the sources of their tiles: turns an A whose columns lie along memory
/// into rows, and drops each pack of a tensor for whose gemm, given that as B, `works_in_place`.
void settle_operands(Block& body, const Facts& facts,
                     const std::function<bool(const TileOp&)>& works_in_place);

/// Tells each gemm which tensor tiles are read before the next gemm starts, in this block or the
/// next.
void prefetch_tiles(Block& body, const Launch& launch);

/// What the iterations of a parallel loop will run on.
enum class Parallelism : bool { vectors, threads };

/// Turns tile operations into parallel loops over elements. Clipping becomes selects and branches.
/// For `vectors`, what remains are gemms, packs, and copies that transpose a matrix. For `threads`
/// only gemms remain, and each Locked holds the one store of an atomic addition.
void expand_tile_ops(Block& body, const Facts& facts,
                     Parallelism parallelism = Parallelism::vectors);

/// Merges parallel loops over the same range wherever the dependences allow, outermost first. A
/// chain of tile operations becomes one loop over rows, with a new inner loop after each reduction.
void fuse_loops(Block& body);

/// Replaces a load of an element just stored to a tile by the value stored.
void forward_stores(Block& body, const Facts& facts);

/// Makes loops over rows read a vector that all rows share from its tensor, not from a tile. Little
/// is then left beside those loops.
void inline_row_vectors(Block& body, const Facts& facts);

/// Turns "for each tile, for each row" inside out where the tiles lie side by side, so that
/// tensors are walked in the order of memory. Returns whether anything changed.
bool interchange_rows(Block& body, const Facts& facts);

/// The same for tiles that belong to different blocks: each new block takes a few whole rows.
void retile_launch(const Program& program, Launch& launch);

/// Redoes arithmetic on narrow dtypes in their compute type, rounding after each operation, and
/// converts indices to floats by way of int32 where they fit.
void choose_compute_types(Block& body, const Facts& facts);

/// Picks the cheapest loop of each nest to run `lanes` iterations at once, and finds the range in
/// which it needs no clipping.
void vectorize(Block& body, const Facts& facts, int lanes);

/// Shrinks each tile that lives for one iteration of a loop to the part which that iteration uses,
/// typically one row.
void contract_tiles(Block& body, const Facts& facts);

/// Makes loops over the rows of a tile prefetch the tensor rows that come next, into the next tile
/// if need be. `block` is the block index that changes first.
void prefetch_rows(Block& body, const Facts& facts, const Expr& block);

/// Marks the vector loops whose output may bypass the caches.
void stream_outputs(Block& body, const Facts& facts);

/// Computes before a vector loop the costly values that are the same in all its iterations. The
/// host compiler does not, where they divide or read memory.
void hoist_invariants(Block& body, const Facts& facts);

/// Replaces each statement, the inner ones first, by what `replace` appends to the block given.
void rewrite_statements(Block& block, const Facts& facts,
                        const std::function<void(Stmt, const Facts&, Block&)>& replace);

}  // namespace tilewright
