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

}  // namespace tilewright::tune
