#include "library/copy_tensor.h"

#include <tuple>

#include "ir/tile_ops.h"
#include "library/kernel_table.h"
#include "tilewright/builder.h"

namespace tilewright {
namespace {

/// A block copies a row.
Kernel copier(int rank, DType dtype, Target target) {
  Builder b("copy_tensor");
  Exprs shape;
  for (int dim = 0; dim < rank; ++dim) shape.push_back(variable("extent"));
  const Buffer from = b.tensor("from", shape, dtype);
  const Buffer to = b.tensor("to", shape, dtype);
  if (rank > 0) shape.pop_back();
  Expr rows = 1;
  for (const Expr& extent : shape) rows = rows * extent;
  b.launch(rows, [&](const Expr& row) {
    const Exprs indices = unflatten(row, shape);
    std::vector<Subscript> subscripts(indices.begin(), indices.end());
    if (rank == 0) return b.store({to, subscripts}, load(from, {}));
    subscripts.push_back(slice());
    b.copy({from, subscripts}, {to, subscripts});
  });
  return compile(b.finish(), {.target = target});
}

}  // namespace

void copy_tensor(const TensorView& from, const TensorView& to, Target target) {
  static KernelTable<std::tuple<int, DType, Target>> kernels;
  kernels.get({from.rank, from.dtype, target},
              [&] { return copier(from.rank, from.dtype, target); })(from, to);
}

}  // namespace tilewright
