// Compiles the programs, and lays out their arguments.

#include <tuple>
#include <utility>

#include "library/gemm/matrices.h"
#include "library/gemm/operation.h"
#include "library/kernel_table.h"

namespace tilewright::gemm {
namespace {

TensorView as_stored(TensorView view, Order order) {
  if (order == Order::column) {
    std::swap(view.shape[1], view.shape[2]);
    std::swap(view.strides[1], view.strides[2]);
  }
  return view;
}

/// The entry without what its program takes at run time, or ignores.
Entry as_compiled(Entry entry, const Architecture& target) {
  if (entry.operation.form == Form::grouped_free) entry.operation.form = Form::batched;
  if (target.kind != Architecture::Kind::cpu) return entry;
  Extents& tile = entry.schedule.outer;
  if (!has_few_rows(entry.schedule.strategy)) tile.m = 0;
  tile.n = std::min(tile.n, kColumnUnit);
  entry.schedule.inner = {tile.m, tile.n, entry.schedule.inner.k};
  return entry;
}

/// What `packed` and the tiles' widths depend on.
std::int64_t format_key(DType dtype) {
  const PackedFormat format = cpu_format(dtype);
  return format.panel * 8 + format.group;
}

}  // namespace

std::vector<Argument> arguments(const Entry& entry, const Extents& size, std::int64_t count,
                                const Operands& operands) {
  const Operation& operation = entry.operation;
  std::vector<Argument> all;
  all.reserve(13);
  const Extents& tile = entry.schedule.outer;
  const bool grouped = operation.form == Form::grouped_rows;
  for (const std::int64_t scalar :
       {count, size.m, size.n, size.k, grouped ? tile.m : even_tile(size.m, tile.m, kRowUnit),
        even_tile(size.n, tile.n, kColumnUnit)}) {
    all.emplace_back(scalar);
  }
  all.emplace_back(as_stored(operands.a, operation.a.order));
  all.emplace_back(as_stored(operands.b, operation.b.order));
  all.emplace_back(operands.out);
  if (operation.bias) all.emplace_back(operands.bias);
  if (operation.scale) all.emplace_back(operands.scale);
  if (operation.token_scale) all.emplace_back(operands.token_scale);
  if (grouped) all.emplace_back(operands.offsets);
  return all;
}

const Kernel& kernel(const Entry& entry, const Architecture& target, Target runner) {
  static KernelTable<std::tuple<Entry, Architecture::Kind, Target, std::int64_t>> table;
  const Entry key = as_compiled(entry, target);
  return table.get({key, target.kind, runner, format_key(entry.operation.b.dtype)},
                   [&] { return compile(program(key, target), {.target = runner}); });
}

const Kernel& converter(DType dtype, Order from, Order to, Target runner) {
  static KernelTable<std::tuple<DType, Order, Order, Target, std::int64_t>> table;
  return table.get({dtype, from, to, runner, format_key(dtype)}, [&] {
    Builder builder("convert_layout");
    const Expr count = builder.size("count");
    const Expr rows = builder.size("rows");
    const Expr columns = builder.size("columns");
    const Matrices source = Matrices::tensor(builder, "from", {dtype, from}, count, rows, columns);
    source.copy_to(builder, Matrices::tensor(builder, "to", {dtype, to}, count, rows, columns));
    return compile(builder.finish(), {.target = runner});
  });
}

}  // namespace tilewright::gemm
