// Kinds x dtypes x layouts x the target's schedules.

#include <algorithm>

#include "library/gemm/kinds.h"

namespace tilewright::gemm {
namespace {

using enum DType;

/// Of the inputs, and of the output.
std::vector<std::pair<DType, DType>> dtypes_of(const Kind& kind) {
  if (kind.extra == Extra::scales) return {{int8, float16}, {int8, bfloat16}, {int8, float32}};
  std::vector<std::pair<DType, DType>> all{
      {float16, float16}, {bfloat16, bfloat16}, {float32, float32}};
  if (kind.extra != Extra::gelu) all.emplace_back(int8, int32);
  return all;
}

std::vector<Operation> operations_of(const Kind& kind, const Architecture& target) {
  const std::vector<Order> a_orders{Order::row, Order::column, Order::zn, Order::nz};
  std::vector<Order> b_orders = a_orders;
  if (target.kind == Architecture::Kind::cpu) b_orders.push_back(Order::packed);

  Operation operation{.form = kind.form};
  if (kind.extra == Extra::gelu) operation.activation = Activation::gelu_tanh;
  if (kind.extra == Extra::scales) operation.scale = operation.token_scale = float16;
  if (kind.form == Form::grouped_rows) operation.offsets = int64;
  std::vector<Operation> all;
  for (const auto& [input, output] : dtypes_of(kind)) {
    operation.out = output;
    for (const Order a : a_orders) {
      for (const Order b : b_orders) {
        operation.a = {input, a};
        operation.b = {input, b};
        all.push_back(operation);
      }
    }
  }
  return all;
}

}  // namespace

void for_each_entry(const Architecture& target, std::string_view substring,
                    const std::function<void(const Entry&, const std::string&)>& visit) {
  std::vector<Kind> sorted(kinds().begin(), kinds().end());
  std::ranges::sort(sorted, {}, &Kind::name);
  for (const Kind& kind : sorted) {
    for (const Operation& operation : operations_of(kind, target)) {
      const std::string head = name_head(kind, operation);
      for (const Schedule& schedule : kind.is_plain()
                                          ? schedules_of(kind.strategy, operation, target)
                                          : schedules(operation, target)) {
        const Entry entry{operation, schedule};
        const std::string full = head + name_tail(kind, entry);
        if (full.find(substring) != std::string::npos) visit(entry, full);
      }
    }
  }
}

}  // namespace tilewright::gemm
