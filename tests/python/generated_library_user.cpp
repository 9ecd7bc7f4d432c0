// Checks every kernel of a generated float32 library, and prints the one chosen for a tuned size.

#include <tilewright_gemm.h>

#include <algorithm>
#include <cstdio>
#include <random>

namespace {

using namespace tilewright_gemm;

constexpr Size kM = 67;
constexpr Size kN = 131;
constexpr Size kK = 259;
constexpr Size kLda = kK + 3;
constexpr Size kLdc = kN + 5;
constexpr std::int64_t kEnds[] = {20, 20, 60};
constexpr float kUntouched = 7;

std::vector<float> whole_numbers(Size count) {
  std::mt19937 bits(count);
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<float>(bits() % 9) - 4;
  return values;
}

bool is_right(const Registry& registry, const Kernel& kernel, bool dispatched) {
  const bool grouped = kernel.operation.form == Form::grouped_rows;
  const Size count = grouped ? 3 : 1;
  const std::vector<float> a = whole_numbers(kM * kLda);
  const std::vector<float> b = whole_numbers(count * kK * kN);
  std::vector<float> out(kM * kLdc, kUntouched);
  std::vector<float> expected = out;
  for (Size i = 0; i < kM; ++i) {
    const Size group = grouped ? std::upper_bound(kEnds, kEnds + 3, i) - kEnds : 0;
    for (Size j = 0; j < kN; ++j) {
      float& sum = expected[i * kLdc + j] = 0;
      for (Size p = 0; p < kK && group < count; ++p) {
        sum += a[i * kLda + p] * b[(group * kK + p) * kN + j];
      }
    }
  }

  Arguments arguments{.m = kM,
                      .n = kN,
                      .k = kK,
                      .count = count,
                      .a = a.data(),
                      .b = b.data(),
                      .out = out.data(),
                      .lda = kLda,
                      .ldc = kLdc,
                      .offsets = kEnds};
  std::vector<std::byte> packed;
  if (kernel.operation.b == Layout::packed) {
    packed = registry.pack(DType::fp32, Layout::packed, b.data(), kK, kN, count);
    arguments.b = packed.data();
  }
  dispatched ? registry.run(kernel.operation, arguments) : kernel.run(arguments);
  return out == expected;
}

bool refuses(const Registry& registry, const Operation& operation, const Arguments& arguments) {
  try {
    registry.run(operation, arguments);
  } catch (const std::invalid_argument&) {
    return true;
  }
  return false;
}

}  // namespace

int main() {
  Registry registry;
  register_all_kernels(registry);
  for (const Kernel& kernel : registry.kernels) {
    if (is_right(registry, kernel, false) && is_right(registry, kernel, true)) continue;
    std::fprintf(stderr, "%s is wrong\n", kernel.name);
    return 1;
  }
  const Operation plain{.input = DType::fp32, .out = DType::fp32};
  if (!refuses(registry, {}, {}) || !refuses(registry, plain, {.m = 1, .n = 1, .k = 1})) return 2;
  std::puts(registry.select(plain, {.m = kM, .n = kN, .k = kK}).name);
}
