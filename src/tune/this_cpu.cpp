#include "tune/this_cpu.h"

#include <algorithm>
#include <fstream>

#include "ir/text.h"
#include "runtime/parallel.h"
#include "targets/cpu/isa.h"
#include "tilewright/winners.h"

namespace tilewright::tune {
namespace {

/// Of the first processor.
std::string cpuinfo(const std::string& field) {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    const std::size_t colon = line.find(": ");
    if (line.starts_with(field) && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "";
}

std::string cpu_model() {
  if (std::string name = cpuinfo("model name"); !name.empty()) return name;
  // Arm processors give numbers only.
  return cat("implementer ", cpuinfo("CPU implementer"), " part ", cpuinfo("CPU part"));
}

}  // namespace

std::string this_machine() {
  static const std::string kModel = cpu_model();
  return cat(kModel, "; isa=", cpu::host_isa().name(), "; threads=", available_threads());
}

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

}  // namespace tilewright::tune
