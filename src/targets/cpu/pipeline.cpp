#include "passes/passes.h"
#include "targets/cpu/formats.h"
#include "targets/cpu/module.h"

namespace tilewright::cpu {
namespace {

void optimize_tile_ops(Block& body, const Facts& facts, const Launch& launch, const Isa& isa) {
  // From here on no access can fault, so any may be moved or dropped.
  insert_checks(body, facts);
  simplify(body, facts);
  pack_operands(body, facts, [&](const TileOp& gemm, const Expr& columns) {
    return packed_format(gemm, isa, columns);
  });
  pack_copies(body, facts, [&](const PackedFormat& format) { return can_pack(format, isa); });
  forward_tiles(body, facts);
  zero_tiles(body, facts);
  simplify(body, facts);
  settle_operands(body, facts, [&](const TileOp& gemm) { return works_in_place(gemm, isa); });
  prefetch_tiles(body, launch);
}

void fuse(Block& body, const Facts& facts) {
  simplify(body, facts);
  fuse_loops(body);
  forward_stores(body, facts);
  remove_dead_writes(body, facts);
  inline_row_vectors(body, facts);
  remove_dead_writes(body, facts);
  simplify(body, facts);
}

void optimize_loops(Block& body, const Facts& facts) {
  expand_tile_ops(body, facts);
  fuse(body, facts);
  // Loops that have shrunk to the same range can fuse now.
  fuse(body, facts);
  if (interchange_rows(body, facts)) {
    remove_dead_writes(body, facts);
    fuse(body, facts);
  }
}

void optimize_vectors(Block& body, const Facts& facts, const Expr& block, const Isa& isa) {
  choose_compute_types(body, facts);
  simplify(body, facts);
  vectorize(body, facts, isa.lanes());
  contract_tiles(body, facts);
  stream_outputs(body, facts);
  simplify(body, facts);
  prefetch_rows(body, facts, block);
  hoist_invariants(body, facts);
}

}  // namespace

Program lower(Program program, const Isa& isa) {
  for (Launch& launch : program.launches) {
    split_instances(launch);
    split_grid(program, launch);
    for (Block* body : instance_bodies(launch))
      optimize_tile_ops(*body, Facts(program, launch), launch, isa);
    unroll_persistent(program, launch);
    for (Block* body : instance_bodies(launch)) optimize_loops(*body, Facts(program, launch));
    retile_launch(program, launch);
    for (Block* body : instance_bodies(launch)) {
      optimize_vectors(*body, Facts(program, launch), launch.blocks[0], isa);
    }
  }
  return program;
}

}  // namespace tilewright::cpu
