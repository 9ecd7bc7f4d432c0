#include <algorithm>
#include <cstdlib>

#include "support/random_program.h"
#include "support/random_values.h"

namespace tilewright::test {
namespace {

bool has_error(const Report& report, Finding::Kind kind) {
  return std::ranges::any_of(report.findings, [&](const Finding& finding) {
    return finding.kind == kind && finding.severity == Finding::Severity::error;
  });
}

std::string bytes_of(const Tensor& tensor) {
  return std::string(tensor.data<char>(), tensor.view().elements() * size_of(tensor.view().dtype));
}

// These programs do not depend on the order of their blocks, and a few index out of range.
TEST(CheckOfRandomPrograms, FindsTheInterpretersFaultsAndNoRaceAndChangesNoArgument) {
  const char* asked = std::getenv("TILEWRIGHT_SEEDS");
  const Architecture chip = find_architecture("910b");
  for (int seed = 0; seed < (asked != nullptr ? std::atoi(asked) : 150); ++seed) {
    const RandomProgram subject = random_program(seed);
    SCOPED_TRACE("seed " + std::to_string(seed));
    Dice dice(seed);
    std::vector<Argument> arguments;
    std::vector<std::pair<Tensor, std::string>> tensors;
    for (const Recipe& recipe : subject.arguments) {
      if (recipe.scalar) {
        arguments.push_back(*recipe.scalar);
        continue;
      }
      const Tensor tensor = Tensor::empty(recipe.shape, recipe.dtype);
      for (char* address : addresses(tensor)) {
        write_element(address, recipe.dtype, random_element(dice, recipe.dtype, recipe.small));
      }
      tensors.emplace_back(tensor, bytes_of(tensor));
      arguments.emplace_back(tensor.view());
    }

    const Kernel kernel = compile(subject.program, {.target = Target::interpreter});
    const Report report = check(kernel, arguments, chip);
    const bool faulty = has_error(report, Finding::Kind::out_of_bounds);
    if (!faulty) {
      EXPECT_GE(profile(kernel, arguments, chip, 100).microseconds, 0);
    }
    for (const auto& [tensor, before] : tensors) ASSERT_TRUE(bytes_of(tensor) == before);
    ASSERT_FALSE(has_error(report, Finding::Kind::race))
        << to_string(report) << to_string(subject.program);
    ASSERT_EQ(faulty, static_cast<bool>(throws<KernelError>([&] { kernel.run(arguments); }, {})))
        << to_string(report);
  }
}

}  // namespace
}  // namespace tilewright::test
