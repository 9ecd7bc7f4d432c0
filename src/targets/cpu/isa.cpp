#include "targets/cpu/isa.h"

#if defined(__aarch64__)
#include <sys/auxv.h>
#elif defined(__x86_64__)
#include <cpuid.h>
#endif

#include <array>
#include <cstdlib>

#include "ir/text.h"
#include "runtime/files.h"

namespace tilewright::cpu {
namespace {

#if defined(__x86_64__)

constexpr Family kBaseline = Family::sse2;

bool has_f16c() {
  unsigned features = 0;
  unsigned unused = 0;
  return __get_cpuid(1, &unused, &unused, &features, &unused) != 0 && (features & bit_F16C) != 0;
}

Isa best_isa() {
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
      !__builtin_cpu_supports("bmi2") || !has_f16c()) {
    return {Family::sse2};
  }
  if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512bw") ||
      !__builtin_cpu_supports("avx512dq") || !__builtin_cpu_supports("avx512vl")) {
    return {Family::avx2};
  }
  return {Family::avx512, __builtin_cpu_supports("avx512bf16") != 0,
          __builtin_cpu_supports("avx512vnni") != 0};
}

#else

constexpr Family kBaseline = Family::portable;

Isa best_isa() {
#if defined(__aarch64__)
  return {.family = Family::neon, .int8_dot = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0};
#else
  return {};
#endif
}

#endif

Isa capped_isa() {
  const std::string cap = environment("TILEWRIGHT_CPU_ISA");
  // In a virtual machine, asking the CPU takes tens of microseconds.
  static const Isa kBest = best_isa();
  if (cap == "baseline") return {kBaseline};
  if (cap == "avx2") return kBest.family == Family::avx512 ? Isa{Family::avx2} : kBest;
  if (cap.empty() || cap == "native" || cap == "avx512") return kBest;
  throw ValueError(
      cat("TILEWRIGHT_CPU_ISA is '", cap, "', but must be baseline, avx2, avx512 or native"));
}

}  // namespace

int Isa::lanes() const { return family == Family::avx512 ? 16 : family == Family::avx2 ? 8 : 4; }

std::string Isa::name() const {
  constexpr std::array kFamilies{"portable", "sse2", "avx2", "avx512", "neon"};
  return cat(kFamilies[static_cast<int>(family)], bf16_dot ? "+bf16" : "", int8_dot ? "+int8" : "");
}

std::vector<std::string> Isa::compiler_flags() const {
  std::vector<std::string> flags;
  if (family == Family::portable) flags = {"-DTW_BASELINE"};
  if (family == Family::neon && int8_dot) flags = {"-march=armv8.2-a+dotprod"};
  if (family == Family::avx2 || family == Family::avx512) {
    flags = {"-mavx2", "-mfma", "-mf16c", "-mbmi2"};
  }
  if (family == Family::avx512) {
    flags.insert(flags.end(), {"-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl"});
    if (bf16_dot) flags.emplace_back("-mavx512bf16");
    if (int8_dot) flags.emplace_back("-mavx512vnni");
  }
  return flags;
}

std::int64_t data_cache_bytes(int level, std::int64_t otherwise) {
  for (int index = 0; index < 8; ++index) {
    const Path folder = cat("/sys/devices/system/cpu/cpu0/cache/index", index);
    const auto number = [&](const char* file) {
      return std::strtoll(read_file(folder / file).c_str(), nullptr, 10);
    };
    if (number("level") != level || read_file(folder / "type").starts_with("Instruction")) continue;
    if (const std::int64_t kib = number("size")) return kib << 10;
  }
  return otherwise;
}

Isa host_isa() {
  static const std::int64_t kCache = data_cache_bytes(3, Isa().last_level_cache_bytes);
  Isa isa = capped_isa();
  isa.last_level_cache_bytes = kCache;
  return isa;
}

}  // namespace tilewright::cpu
