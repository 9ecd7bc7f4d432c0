#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <map>

#include "library/gemm/stand_ins.h"
#include "support/testing.h"

namespace tilewright::test {
namespace {

/// One in so many entries of each kind is checked. TILEWRIGHT_EVERY asks for another share.
int sampling() {
  const char* every = std::getenv("TILEWRIGHT_EVERY");
  return every != nullptr ? std::atoi(every) : 9973;
}

class Manifest : public testing::TestWithParam<const char*> {};
INSTANTIATE_TEST_SUITE_P(Chips, Manifest, testing::Values("910b", "a3", "950"));

TEST_P(Manifest, HasNoErrorAndNoClippedCopyAtSizesWithTails) {
  const Architecture chip = find_architecture(GetParam());
  std::map<std::string_view, int> seen;
  int checked = 0;
  gemm::for_each_entry(chip, "", [&](const gemm::Entry& entry, const std::string& name) {
    if (seen[kind(entry)]++ % sampling() != 0 || HasFailure()) return;
    const gemm::StandIns operands({entry.operation, {333, 531, 601}, 2});
    const Report report =
        check(compile(program(entry, chip)), operands.arguments(entry.schedule), chip);
    const auto is_fault = [](const Finding& finding) {
      return finding.severity == Finding::Severity::error ||
             finding.kind != Finding::Kind::performance;
    };
    EXPECT_TRUE(std::ranges::none_of(report.findings, is_fault)) << name << "\n"
                                                                 << to_string(report);
    ++checked;
  });
  EXPECT_GE(seen.size(), 9U);
  std::cout << "checked " << checked << " entries\n";
}

}  // namespace
}  // namespace tilewright::test
