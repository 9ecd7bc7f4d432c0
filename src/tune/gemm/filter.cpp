#include "tune/gemm/filter.h"

#include <algorithm>
#include <cctype>
#include <map>

#include "ir/text.h"
#include "library/gemm/operation.h"
#include "library/gemm/problem_text.h"

namespace tilewright::tune {
namespace {

// Some of these have no kernels, which is not the same as a mistake in spelling.
constexpr std::string_view kDTypes[] = {"fp16", "bf16", "fp32", "int8", "u8", "int32"};
constexpr std::string_view kLayouts[] = {
    "row", "column", "zN", "nZ", "packed", "zZ", "nN", "padding_row_major", "padding_column_major"};

void check_among(std::string_view flag, const char* what, const std::string& given,
                 std::span<const std::string_view> known) {
  if (given.empty() || std::ranges::find(known, given) != known.end()) return;
  throw ValueError(cat(flag, " takes dtype:layout, and '", given, "' is not a ", what,
                       "; choose from ", join(known, std::identity())));
}

[[noreturn]] void refuse_empty(const KernelFilter& filter, const Architecture& target) {
  const auto flag = [](const char* name, const std::string& value) {
    return value.empty() ? "" : cat(" --", name, '=', value);
  };
  throw ValueError(cat("no kernel for ", target.name, " matches", flag("kernels", filter.kernels),
                       flag("A", filter.a), flag("B", filter.b), flag("C", filter.c),
                       "; `tilewright kernels --summary` shows what there is"));
}

void add(std::vector<KernelFamily>& families, const gemm::Entry& entry) {
  // The entries of a family mostly come together.
  auto family = std::ranges::find(families.rbegin(), families.rend(), entry.operation,
                                  &KernelFamily::operation);
  (family == families.rend() ? families.emplace_back(KernelFamily{entry.operation}) : *family)
      .schedules.push_back(entry.schedule);
}

void for_each_match(const KernelFilter& filter, const Architecture& target,
                    const std::function<void(const gemm::Entry&, const std::string&)>& visit) {
  const Matcher matcher(filter);
  bool any = false;
  gemm::for_each_entry(target, "", [&](const gemm::Entry& entry, const std::string& name) {
    if (!matcher.matches(entry.operation, name)) return;
    any = true;
    visit(entry, name);
  });
  if (!any) refuse_empty(filter, target);
}

}  // namespace

Matcher::Operand::Operand(std::string_view flag, std::string_view text) {
  const std::size_t colon = text.find(':');
  dtype = text.substr(0, colon);
  if (colon != text.npos) layout = text.substr(colon + 1);
  check_among(flag, "dtype", dtype, kDTypes);
  check_among(flag, "layout", layout, kLayouts);
}

bool Matcher::Operand::matches(const gemm::Matrix& matrix) const {
  return (dtype.empty() || dtype == gemm::short_name(matrix.dtype)) &&
         (layout.empty() || to_string(matrix).ends_with(':' + layout));
}

Matcher::Matcher(const KernelFilter& filter)
    : a_("--A", filter.a), b_("--B", filter.b), c_("--C", filter.c) {
  std::istringstream parts(filter.kernels);
  for (std::string part; std::getline(parts, part, ',');) {
    if (!std::ranges::all_of(part, [](unsigned char c) { return std::isalnum(c) || c == '_'; })) {
      throw ValueError(cat("--kernels takes parts of names, which hold only letters, digits and ",
                           "underscores, not '", part, "'"));
    }
    if (!part.empty()) substrings_.push_back(part);
  }
  if (substrings_.empty()) substrings_.emplace_back();
}

bool Matcher::matches(const gemm::Operation& operation) const {
  // Where an epilogue follows, CATLASS's command lines describe the sums by C.
  const bool by_sums = operation.scale || operation.activation == gemm::Activation::gelu_tanh;
  return a_.matches(operation.a) && b_.matches(operation.b) &&
         (c_.matches({operation.out}) || (by_sums && c_.matches({gemm::sum_type(operation)})));
}

bool Matcher::matches(const gemm::Operation& operation, std::string_view name) const {
  const auto holds = [&](const std::string& part) { return name.find(part) != name.npos; };
  return std::ranges::any_of(substrings_, holds) && matches(operation);
}

std::vector<std::string> kernel_names(const KernelFilter& filter, const Architecture& target) {
  std::vector<std::string> names;
  for_each_match(filter, target,
                 [&](const gemm::Entry&, const std::string& name) { names.push_back(name); });
  return names;
}

std::vector<KernelFamily> matching_kernels(const KernelFilter& filter, const Architecture& target) {
  std::vector<KernelFamily> families;
  for_each_match(filter, target,
                 [&](const gemm::Entry& entry, const std::string&) { add(families, entry); });
  return families;
}

std::vector<KernelFamily> usual_kernels(const KernelFilter& filter, const Architecture& target) {
  const std::vector<std::string> parts = Matcher(filter).substrings();
  std::vector<KernelFamily> families;
  // The manifest lists the usual dtypes and layouts first.
  std::map<std::pair<std::string_view, std::string_view>, gemm::Operation> first;
  for_each_match(filter, target, [&](const gemm::Entry& entry, const std::string& name) {
    bool usual = false;
    for (const std::string& part : parts) {
      if (name.find(part) == name.npos) continue;
      const auto known = first.try_emplace({part, gemm::kind(entry)}, entry.operation).first;
      usual = usual || known->second == entry.operation;
    }
    if (usual) add(families, entry);
  });
  if (!parts[0].empty()) return families;
  return {{families[0].operation, gemm::schedules(families[0].operation, target)}};
}

}  // namespace tilewright::tune
