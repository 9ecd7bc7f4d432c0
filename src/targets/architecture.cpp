#include "tilewright/architecture.h"

#include <algorithm>
#include <cctype>
#include <vector>

#include "ir/text.h"
#include "runtime/parallel.h"
#include "targets/cpu/isa.h"
#include "tilewright/error.h"

namespace tilewright {
namespace {

using enum Architecture::Kind;

constexpr std::int64_t kKiB = 1 << 10;
constexpr std::int64_t kMiB = 1 << 20;

// The rates of memory and of stores are the vendor's. The other rates, the overhead and the
// latency are fitted to the timings that benchmarks/cycle_model.py marks as calibration.
constexpr Architecture::Npu kAtlasA2{.cache_rate = 108,
                                     .memory_rate = 32,
                                     .store_rate = 86,
                                     .fixpipe_rate = 21,
                                     .operand_rate = 114,
                                     .stream_gb_per_s = 1612,
                                     .copy_overhead_bytes = 1800,
                                     .latency_cycles = 116};
constexpr Architecture::Npu kAscend950{.has_float8 = true,
                                       .links_cores = true,
                                       .wait_holds_core = false,
                                       .cache_rate = 130,
                                       .memory_rate = 31,
                                       .store_rate = 100,
                                       .fixpipe_rate = 13,
                                       .operand_rate = 197,
                                       .stream_gb_per_s = 1727,
                                       .copy_overhead_bytes = 2650,
                                       .latency_cycles = 116};

// The step is an estimate, as are the GPUs' load rates and the A3's bandwidth.
const std::vector<Architecture>& chips() {
  // clang-format off
  static const std::vector<Architecture> kChips{
    //              cores     GHz   vector      matrix      operand    accumulator shared     align MACs  vector load GB/s step
    {"910b", ascend,  24,  48, 1.85, 192 * kKiB, 512 * kKiB, 64 * kKiB, 128 * kKiB, 192 * kMiB, 32, 4096, 256, 110, 1800, 300, kAtlasA2},
    {"a3",   ascend,  24,  48, 1.85, 192 * kKiB, 512 * kKiB, 64 * kKiB, 128 * kKiB, 192 * kMiB, 32, 4096, 256, 110, 1800, 300, kAtlasA2},
    {"950",  ascend,  32,  64, 1.65, 248 * kKiB, 512 * kKiB, 64 * kKiB, 256 * kKiB, 128 * kMiB, 32, 4096, 256, 100, 1600, 300, kAscend950},
    {"a100", gpu,    108, 108, 1.41, 163 * kKiB, 163 * kKiB, 0,         128 * kKiB,  40 * kMiB, 32, 1024, 256,  40, 2039, 100},
    {"h100", gpu,    132, 132, 1.83, 227 * kKiB, 227 * kKiB, 0,         128 * kKiB,  50 * kMiB, 32, 2048, 512,  40, 3350, 100},
  };
  // clang-format on
  return kChips;
}

/// Device names, by how they start, with the cube cores of those that have fewer than their row.
struct Device {
  std::string_view prefix;
  std::string_view chip;
  int matrix_cores = 0;
};

constexpr Device kDevices[] = {
    {"ascend910b3", "910b", 20},  {"ascend910b4", "910b", 20},  {"ascend910b", "910b"},
    {"ascend910_9362", "a3", 20}, {"ascend910_9372", "a3", 20}, {"ascend910_93", "a3"},
    {"ascend910_95", "950"},      {"ascend950", "950"},
};

Architecture this_cpu() {
  const int cores = available_threads();
  const int lanes = cpu::host_isa().lanes();
  const std::int64_t l2 = cpu::data_cache_bytes(2, 512 << 10);
  return {.name = "cpu",
          .kind = Architecture::Kind::cpu,
          .matrix_cores = cores,
          .vector_cores = cores,
          .clock_ghz = 3,
          .vector_buffer = l2,
          .matrix_buffer = l2,
          .operand_buffer = cpu::data_cache_bytes(1, 32 << 10),
          .accumulator_buffer = l2,
          .shared_cache = cpu::data_cache_bytes(3, l2 * cores),
          .alignment = 64,
          .multiply_adds_per_cycle = 4.0 * lanes,
          .vector_bytes_per_cycle = 4.0 * lanes,
          .load_bytes_per_cycle = 16,
          .memory_gb_per_s = std::min(25.0 * cores, 200.0),
          .step_cycles = 50};
}

}  // namespace

Architecture find_architecture(std::string_view name) {
  std::string lower(name);
  for (char& letter : lower) letter = std::tolower(static_cast<unsigned char>(letter));
  if (lower == "cpu") return this_cpu();
  for (const Architecture& chip : chips()) {
    if (chip.name == lower) return chip;
  }
  for (const Device& device : kDevices) {
    if (!lower.starts_with(device.prefix)) continue;
    Architecture chip = find_architecture(device.chip);
    if (device.matrix_cores > 0) chip.matrix_cores = device.matrix_cores;
    chip.vector_cores = 2 * chip.matrix_cores;
    return chip;
  }
  throw ValueError(cat("unknown architecture '", name, "'; the architectures are ",
                       join(chips(), [](const Architecture& chip) { return chip.name; }),
                       " and cpu"));
}

}  // namespace tilewright
