#include "check/findings.h"

#include <algorithm>
#include <array>

#include "ir/text.h"

namespace tilewright {

std::string_view name(Finding::Kind kind) {
  constexpr std::array<std::string_view, 8> kNames{"capacity",    "out-of-bounds", "uninitialized",
                                                   "race",        "deadlock",      "flag",
                                                   "unsupported", "performance"};
  return kNames[static_cast<int>(kind)];
}

std::string_view name(Finding::Severity severity) {
  return severity == Finding::Severity::error ? "error" : "warning";
}

bool Report::ok() const {
  return std::none_of(findings.begin(), findings.end(), [](const Finding& finding) {
    return finding.severity == Finding::Severity::error;
  });
}

std::string to_string(const Report& report) {
  const auto line = [](const Finding& finding) {
    return cat(finding.where.str(), ": ", name(finding.severity), ": [", name(finding.kind), "] ",
               finding.message, "\n");
  };
  return join(report.findings, line, "");
}

namespace checker {

Finding* Findings::count(const Head& head) {
  // A race between two lines is the same race from either side.
  const Line own{head.where.file, head.where.line};
  const Line other{head.other.file, head.other.line};
  const auto [entry, fresh] = places_.try_emplace(
      Key(std::max(own, other), std::min(own, other), head.kind, head.severity, head.topic),
      found_.size());
  if (!fresh) {
    ++found_[entry->second].count;
    return nullptr;
  }
  return &found_.emplace_back(Finding{head.kind, head.severity, head.where, "", head.other});
}

std::vector<Finding> Findings::sorted() const {
  std::vector<Finding> result = found_;
  std::stable_partition(result.begin(), result.end(),
                        [](const Finding& finding) { return finding.severity == error; });
  return result;
}

std::string grouped(std::int64_t number) {
  std::string text = std::to_string(number);
  for (auto place = std::ssize(text) - 3; place > (number < 0 ? 1 : 0); place -= 3) {
    text.insert(place, ",");
  }
  return text;
}

std::string describe(const Window& window, const Array& array) {
  std::vector<std::string> subscripts;
  for (const std::int64_t index : window.origin) subscripts.push_back(cat(index));
  for (std::size_t axis = 0; axis < window.extents.size(); ++axis) {
    if (!window.moves(axis)) continue;
    const Axis& along = window.region->axes[axis];
    const std::int64_t first = window.origin[along.dim];
    const std::int64_t last =
        saturating_add(first, saturating_mul(window.extents[axis] - 1, along.step));
    subscripts[along.dim] =
        cat(std::min(first, last), ":", saturating_add(std::max(first, last), 1));
  }
  return cat(array.buffer->name, "[", join(subscripts, std::identity()), "]");
}

std::string describe_cell(std::int64_t number, const Array& array) {
  Window element{.origin = Extents(array.dimensions.size())};
  for (std::size_t dim = element.origin.size(); dim-- > 0; number /= array.dimensions[dim].extent) {
    element.origin[dim] = number % array.dimensions[dim].extent;
  }
  return describe(element, array);
}

std::string describe_instance(std::int64_t block, int role, bool mixed) {
  if (!mixed) return cat("block ", block);
  return role == 0 ? cat("Cube of block ", block) : cat("Vector ", role - 1, " of block ", block);
}

std::string_view title(Space space) {
  constexpr std::array<std::string_view, 7> kTitles{"global memory", "a tile", "UB", "L1",
                                                    "L0A",           "L0B",    "L0C"};
  return kTitles[static_cast<int>(space)];
}

}  // namespace checker
}  // namespace tilewright
