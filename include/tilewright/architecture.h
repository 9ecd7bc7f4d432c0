#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tilewright {

/// What tile sizes are chosen by. Capacities are in bytes, and they and the rates are per core
/// unless they say otherwise.
struct Architecture {
  enum class Kind : std::uint8_t { ascend, cpu, gpu };

  std::string name;
  Kind kind = Kind::ascend;
  /// The same cores, except on Ascend.
  int matrix_cores = 1;
  int vector_cores = 1;
  double clock_ghz = 1;

  /// For the tiles of vector work: UB, a CPU's L2 or a GPU's shared memory.
  std::int64_t vector_buffer = 0;
  /// For the inputs of matrix products: Ascend's L1, and otherwise the same memory as above.
  std::int64_t matrix_buffer = 0;
  /// For each input as it is multiplied: L0A and L0B, or a CPU's L1.
  std::int64_t operand_buffer = 0;
  /// L0C, a CPU's L2 or half of a GPU's registers.
  std::int64_t accumulator_buffer = 0;
  /// The last cache, for all cores together.
  std::int64_t shared_cache = 0;
  /// Rows of a tile are stored and moved in multiples of this.
  int alignment = 32;

  /// Of 16-bit inputs.
  double multiply_adds_per_cycle = 1;
  double vector_bytes_per_cycle = 1;
  /// From the shared cache.
  double load_bytes_per_cycle = 1;
  /// For all cores together.
  double memory_gb_per_s = 1;
  /// An estimate of what it costs to start on a tile.
  double step_cycles = 0;

  /// What the checker and the cycle model know of an Ascend chip besides.
  struct Npu {
    bool has_float8 = false;
    /// Whether L0C reaches UB, and UB and L1 each other, without a tensor in between.
    bool links_cores = false;
    /// Whether a wait for another core holds every pipe, and not only its own.
    bool wait_holds_core = true;
    /// The ids between two pipes, those between cores, and how far one of the latter can count.
    int pipe_flags = 8;
    int core_flags = 16;
    int most_sets = 15;

    /// Bytes per cycle and core: in from L2 and from memory, out of UB and of L0C, and L1 to L0.
    double cache_rate = 1;
    double memory_rate = 1;
    double store_rate = 1;
    double fixpipe_rate = 1;
    double operand_rate = 1;
    /// For all cores together, and what each copy costs it besides its own bytes.
    double stream_gb_per_s = 1;
    double copy_overhead_bytes = 0;
    /// From the end of a load until its data can be used.
    double latency_cycles = 0;
  };
  Npu npu = {};
};

/// Takes "910b", "a3", "950", "a100", "h100" and "cpu", which is the one at hand, in any case, and
/// Ascend device names such as "Ascend910B3". Throws ValueError for any other.
Architecture find_architecture(std::string_view name);

}  // namespace tilewright
