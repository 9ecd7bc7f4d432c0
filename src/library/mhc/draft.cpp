#include "library/mhc/draft.h"

namespace tilewright::mhc {

Kernel build(const char* name, const Variant& variant) {
  Draft draft(name, variant);
  variant.write(draft);
  CompileOptions options{.target = variant.target};
  for (const std::optional<DType>& output : variant.outputs) {
    if (!output) continue;
    options.out_idx.insert(options.out_idx.begin(), -1 - static_cast<int>(options.out_idx.size()));
  }
  return compile(draft.finish(), options);
}

Draft::Draft(const char* name, const Variant& variant)
    : Builder(name),
      widths(variant.widths),
      schedule(schedule_for(variant.target, rows)),
      inputs_(declare(variant.inputs)),
      outputs_(declare(variant.outputs)) {}

Draft::Buffers Draft::declare(const DTypes& dtypes) {
  Buffers buffers;
  for (int i = 0; i < kRoles; ++i) {
    const std::optional<DType>& dtype = dtypes[i];
    if (!dtype) continue;
    const auto role = static_cast<Role>(i);
    Exprs shape;
    for (const Dim dim : info(role).shape) shape.push_back(widths.extent(dim, tokens, channels));
    buffers[i] = tensor(name(role), shape, *dtype);
  }
  return buffers;
}

Exprs Draft::each_stream(const std::function<Expr(int)>& value) {
  Exprs values;
  for (int i = 0; i < n; ++i) values.push_back(let("each", value(i)));
  return values;
}

void Draft::launch_on_tokens(const std::function<void(const Run&)>& body) {
  launch(ceildiv(tokens, schedule.tokens),
         [&](const Expr& block) { body(nth_run(block, schedule.tokens, tokens)); });
}

Buffer Draft::sum_over_channels(int count, const std::function<Exprs(const Expr&)>& terms) {
  Buffer totals = doubles("totals", {count});
  const Buffer sums = floats("sums", {count});
  std::vector<Buffer> held;
  held.reserve(count);
  for (int k = 0; k < count; ++k) held.push_back(floats("terms", {schedule.dot_channels}));

  fill(0, totals);
  serial(ceildiv(channels, schedule.dot_channels), [&](const Expr& step) {
    const Run some = nth_run(step, schedule.dot_channels, channels);
    parallel(some.count, [&](const Expr& c) {
      const Exprs values = terms(some.first + c);
      for (int k = 0; k < count; ++k) store(held[k](c), values[k]);
    });
    for (int k = 0; k < count; ++k) reduce(Op::add, held[k](some.local()), sums(k), {0});
    apply(Op::add, {totals, sums}, totals);
  });
  return totals;
}

Expr weighted_sum(const Exprs& weights, const Exprs& values, Expr start) {
  for (std::size_t i = 0; i < weights.size(); ++i) {
    start = start.defined() ? fma(weights[i], values[i], start) : weights[i] * values[i];
  }
  return start;
}

}  // namespace tilewright::mhc
