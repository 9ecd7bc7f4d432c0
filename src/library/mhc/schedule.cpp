#include "library/mhc/schedule.h"

#include "targets/cpu/formats.h"

namespace tilewright::mhc {

// The interpreter runs the CPU's. Tokens are often a power of two apart, so that a tile's rows
// share their cache sets: hence tiles of few tokens.
Schedule schedule_for(Target target, int rows) {
  if (target == Target::cuda) {
    // Every tile fits in registers or in shared memory, and there are blocks for each
    // multiprocessor.
    return {.tokens = 32,
            .depth = 128,
            .dot_channels = 4096,
            .strip_tokens = 32,
            .strip_channels = 32,
            .strip_run = 12,
            .strip_blocks = 1024,
            .history = rows <= 24 ? 20 : 5,
            .group = 1,
            .panel = rows};
  }
  constexpr DType kFloat = DType::float32;
  const PackedFormat format = cpu::packed_format(kFloat, kFloat, kFloat, cpu::host_isa(), rows);
  return {.tokens = 16,
          .depth = 512,
          .dot_channels = 2048,
          .strip_tokens = 30,
          .strip_channels = 256,
          .strip_run = 12,
          .strip_blocks = 16,
          .history = 20,
          .group = format.group,
          .panel = format.panel};
}

}  // namespace tilewright::mhc
