#include <algorithm>
#include <cstdlib>

#include "analysis/effects.h"
#include "support/random_program.h"
#include "support/random_values.h"

namespace tilewright::test {
namespace {

bool has_error(const Report& report, Finding::Kind kind) {
  return std::ranges::any_of(report.findings, [&](const Finding& finding) {
    return finding.kind == kind && finding.severity == Finding::Severity::error;
  });
}

/// What such a parameter is left with is no result.
bool may_use_a_parameter_as_workspace(const Program& program) {
  Effects effects;
  for (const Launch& launch : program.launches) effects.add(Effects(launch.body));
  return std::ranges::any_of(program.parameters, [&](const Parameter& parameter) {
    return effects.reads.contains(parameter.buffer) && effects.writes.contains(parameter.buffer);
  });
}

int seeds() {
  const char* asked = std::getenv("TILEWRIGHT_SEEDS");
  return asked != nullptr ? std::atoi(asked) : 120;
}

struct RandomCall {
  RandomCall(const RandomProgram& subject, int seed) {
    Dice dice(seed);
    for (const Recipe& recipe : subject.arguments) {
      if (recipe.scalar) {
        arguments.push_back(*recipe.scalar);
        continue;
      }
      const Tensor& tensor = tensors.emplace_back(Tensor::empty(recipe.shape, recipe.dtype));
      for (char* address : addresses(tensor)) {
        write_element(address, recipe.dtype, random_element(dice, recipe.dtype, recipe.small));
      }
      arguments.emplace_back(tensor.view());
    }
  }

  [[nodiscard]] std::string bytes() const {
    std::string all;
    for (const Tensor& tensor : tensors) {
      all.append(tensor.data<char>(), tensor.view().elements() * size_of(tensor.view().dtype));
    }
    return all;
  }

  [[nodiscard]] bool faults_in(const Program& program) const {
    return throws<KernelError>(
        [&] { compile(program, {.target = Target::interpreter}).run(arguments); }, {});
  }

  std::vector<Tensor> tensors;
  std::vector<Argument> arguments;
};

// These programs do not depend on the order of their blocks, and a few index out of range.
TEST(CheckOfRandomPrograms, FindsTheInterpretersFaultsAndNoRaceAndChangesNoArgument) {
  const Architecture chip = find_architecture("910b");
  for (int seed = 0; seed < seeds(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    const RandomProgram subject = random_program(seed);
    const RandomCall call(subject, seed);
    const std::string before = call.bytes();
    const Report report = check(compile(subject.program), call.arguments, chip);
    const bool faulty = has_error(report, Finding::Kind::out_of_bounds);
    if (!faulty) {
      EXPECT_GE(profile(compile(subject.program), call.arguments, chip, 100).microseconds, 0);
    }
    ASSERT_TRUE(call.bytes() == before);
    ASSERT_FALSE(has_error(report, Finding::Kind::race)) << to_string(report);
    ASSERT_EQ(faulty, call.faults_in(subject.program)) << to_string(report);
  }
}

TEST(CheckOfRandomPrograms, FindsEachProgramWhoseResultsDependOnWhatItsTilesStartWith) {
  int dependent = 0;
  for (int seed = 0; seed < seeds(); ++seed) {
    const RandomProgram subject = random_program(seed);
    if (may_use_a_parameter_as_workspace(subject.program)) continue;
    Program soiled = subject.program;
    for (Launch& launch : soiled.launches) {
      for (const Buffer& tile : buffers_of(launch.body)) {
        if (tile.is_tensor()) continue;
        const TileOp fill{.output = Region::whole(tile), .value = cast(to_index(3), tile->dtype)};
        launch.body.insert(launch.body.begin(), {fill, launch.where});
      }
    }
    const RandomCall clean(subject, seed);
    const RandomCall dirty(subject, seed);
    const Report report =
        check(compile(subject.program), clean.arguments, find_architecture("910b"));
    if (clean.faults_in(subject.program)) continue;
    if (!dirty.faults_in(soiled) && clean.bytes() == dirty.bytes()) continue;
    ++dependent;
    EXPECT_TRUE(has_error(report, Finding::Kind::uninitialized)) << "seed " << seed << "\n"
                                                                 << to_string(subject.program);
  }
  EXPECT_GT(dependent, seeds() / 50);
}

}  // namespace
}  // namespace tilewright::test
