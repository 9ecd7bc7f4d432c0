#pragma once

#include "analysis/facts.h"
#include "tilewright/program.h"

// The passes that only the GPU needs. As in passes/passes.h, each keeps the meaning of a program.
//
// Once `split_instances` has dropped the user's, the statements that order a core's pipes stand
// for those of a thread block:
//   pipe_barrier  all threads of the instance meet, and see each other's writes
//   a pipe Scope  copies to shared memory that need only be complete at their wait_flag
//   set_flag      closes a group of such copies
//   wait_flag     waits until at most `id` groups are unfinished

namespace tilewright::cuda {

Stmt thread_signal(SignalKind kind, Location where, std::int64_t id = 0);

/// Makes every loop start at zero, with a variable that no other loop has.
void normalize_loops(Block& body);

/// Where a gemm overwrites its output in the first iteration of a loop alone, clears the output
/// before the loop instead.
void hoist_clears(Block& body, const Facts& facts);

/// Overlaps the copies of a T.Pipelined loop with its compute.
///
/// With S stages, each tile that such a loop only fills from a tensor and reads gets S slots, and
/// iteration i fetches for iteration i + S - 1. There are fewer stages if those asked for would not
/// fit in `shared_bytes`. Needs normalised loops, and leaves the barriers that the slots need.
void pipeline_loops(Block& body, const Facts& facts, const Launch& launch,
                    std::int64_t shared_bytes);

/// Unrolls each short loop of constant length that lies in a parallel loop along the rows of a
/// buffer, so that threads keep to the direction of memory. Returns whether anything changed.
bool unroll_across_rows(Block& body, const Facts& facts);

}  // namespace tilewright::cuda
