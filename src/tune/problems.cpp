// The loop nests that the carver knows.

#include <algorithm>

#include "ir/text.h"
#include "runtime/views.h"
#include "tilewright/carver.h"
#include "tilewright/error.h"

namespace tilewright::carver {

Problem reduction(std::string_view structure, const Extents& shape, DType dtype) {
  if (shape.empty() || shape.size() > kMaxRank ||
      *std::min_element(shape.begin(), shape.end()) < 1) {
    throw ValueError(cat("the shape ", format_shape(shape), " must have 1 to ", kMaxRank,
                         " extents, each at least 1"));
  }
  if (structure.size() != shape.size() || structure.find_first_not_of("SRsr") != structure.npos) {
    throw ValueError(cat("the structure '", structure,
                         "' must have an S or an R for each extent of ", format_shape(shape)));
  }
  Problem problem{.inputs = {{.dtype = dtype}}, .output = {.dtype = dtype}};
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    const bool reduced = structure[axis] == 'R' || structure[axis] == 'r';
    problem.axes.push_back({shape[axis], reduced});
    problem.inputs[0].axes.push_back(axis);
    if (!reduced) problem.output.axes.push_back(axis);
  }
  problem.accumulator = compute_type(dtype);
  return problem;
}

Problem elementwise(const Extents& shape, DType dtype) {
  return reduction(std::string(shape.size(), 'S'), shape, dtype);
}

Problem gemv(const Product& product) {
  enum : int { m, n, k };
  Problem problem = reduction("SSR", {product.m, product.n, product.k}, product.out);
  problem.inputs = {
      {product.transpose_a ? std::vector<int>{k, m} : std::vector<int>{m, k}, product.in},
      {product.transpose_b ? std::vector<int>{n, k} : std::vector<int>{k, n}, product.in}};
  // Hardware sums in 32 bits at least, whatever the kernel asks for.
  problem.accumulator = compute_type(product.accumulator);
  return problem;
}

Problem matmul(const Product& product) {
  Problem problem = gemv(product);
  problem.is_matmul = true;
  return problem;
}

Problem attention(const Product& product) {
  Problem problem = matmul(product);
  problem.axes[2].least = product.k;
  // The scores, their exponentials, and those again in the type of the inputs.
  problem.epilogue_bytes = 2 * size_of(problem.accumulator) + size_of(product.in);
  return problem;
}

}  // namespace tilewright::carver
