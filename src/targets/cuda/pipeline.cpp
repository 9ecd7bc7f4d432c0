#include "ir/traverse.h"
#include "passes/passes.h"
#include "targets/cuda/module.h"
#include "targets/cuda/passes.h"

namespace tilewright::cuda {
namespace {

void refuse_unsupported(const Stmt& stmt) {
  if (stmt.as<Print>() != nullptr) {
    throw CompileError("T.print does not run on a CUDA device; print on the CPU instead",
                       stmt.where);
  }
  const auto* signal = stmt.as<Signal>();
  if (signal != nullptr && signal->kind == SignalKind::block_barrier) {
    throw CompileError(
        "T.block_barrier does not run on a CUDA device, where not all blocks run at once; end the "
        "T.Kernel here and go on in another, passing tiles through a tensor",
        stmt.where);
  }
}

void fuse(Block& body, const Facts& facts, bool shrinking) {
  simplify(body, facts);
  fuse_loops(body);
  forward_stores(body, facts);
  remove_dead_writes(body, facts, shrinking);
  simplify(body, facts);
}

void optimize(Block& body, const Facts& facts, const Launch& launch, std::int64_t shared_bytes) {
  // From here on no access can fault, so any may be moved or dropped.
  insert_checks(body, facts);
  normalize_loops(body);
  simplify(body, facts);
  // Beside a gemm, a loop that stops early would keep the old values of its registers alive.
  const bool shrinking = !contains(body, [](const Stmt& stmt) {
    return stmt.as<TileOp>() != nullptr && stmt.as<TileOp>()->kind == TileOpKind::gemm;
  });
  hoist_clears(body, facts);
  remove_dead_writes(body, facts, shrinking);
  zero_tiles(body, facts);
  pipeline_loops(body, facts, launch, shared_bytes);

  expand_tile_ops(body, facts, Parallelism::threads);
  fuse(body, facts, shrinking);
  // Loops that have shrunk to the same range can fuse now.
  fuse(body, facts, shrinking);
  if (unroll_across_rows(body, facts)) fuse(body, facts, shrinking);
  choose_compute_types(body, facts);
  normalize_loops(body);
  simplify(body, facts);
}

}  // namespace

Stmt thread_signal(SignalKind kind, Location where, std::int64_t id) {
  return {Signal{kind, to_index(id), "threads"}, where};
}

Program lower(Program program, const Gpu& gpu) {
  for (Launch& launch : program.launches) {
    walk(launch.body, refuse_unsupported);
    split_instances(launch);
    split_grid(program, launch);
    const Launch whole = launch;
    for (Block* body : instance_bodies(launch)) {
      optimize(*body, Facts(program, whole), whole, gpu.shared_bytes / (is_mixed(whole) ? 3 : 1));
    }
  }
  return program;
}

}  // namespace tilewright::cuda
