// matmul and quant_matmul: from stacks that broadcast to as few calls of a kernel as can be.

#include <algorithm>
#include <array>

#include "ir/text.h"
#include "library/copy_tensor.h"
#include "library/gemm/ops/checks.h"
#include "library/gemm/ops/product.h"
#include "runtime/views.h"

namespace tilewright::ops {
namespace {

constexpr Checks kMatmul("matmul");
constexpr DType kFloatsOrInt32[] = {DType::float32, DType::float16, DType::bfloat16, DType::int32};
constexpr DType kInt32[] = {DType::int32};
constexpr DType kInt8[] = {DType::int8};

/// A dimension of the stack of results, and the strides along it.
struct Axis {
  std::int64_t extent;
  std::int64_t a, b, out;
};

/// The innermost first.
struct Axes {
  std::array<Axis, kMaxRank> all;
  int count = 0;

  void add_outer(const Axis& axis) {
    if (axis.extent == 1) return;
    if (count > 0) {
      Axis& inner = all[count - 1];
      const std::int64_t n = inner.extent;
      if (axis.a == n * inner.a && axis.b == n * inner.b && axis.out == n * inner.out) {
        inner.extent *= axis.extent;
        return;
      }
    }
    all[count++] = axis;
  }

  void remove(int place) {
    std::copy(all.begin() + place + 1, all.begin() + count--, all.begin() + place);
  }
};

/// Of a dimension of the stack that is counted back from its last. One that it lacks is 1.
std::int64_t stack_extent(const TensorView& view, int back) {
  return back < view.rank - 2 ? view.shape[view.rank - 3 - back] : 1;
}

std::int64_t stack_stride(const TensorView& view, int back) {
  return stack_extent(view, back) == 1 ? 0 : view.strides[view.rank - 3 - back];
}

void insert_unit(TensorView& view, int dim) {
  for (auto* values : {&view.shape, &view.strides}) {
    std::copy_backward(values->begin() + dim, values->begin() + view.rank,
                       values->begin() + view.rank + 1);
    (*values)[dim] = 1;
  }
  ++view.rank;
}

/// The shape and dtype of the result, with no memory.
TensorView checked_result(const MatrixView& a, const MatrixView& b, const MatmulOptions& options) {
  const TensorView& left = a.tensor;
  const TensorView& right = b.tensor;
  kMatmul.factors(a, b);
  kMatmul.rank("a", left, 1, kMaxRank, "a vector, a matrix or a stack of matrices");
  kMatmul.rank("b", right, 1, kMaxRank, "a vector, a matrix or a stack of matrices");
  kMatmul.inner_sizes(left, right);

  TensorView result{.dtype = options.out_dtype.value_or(result_type(left.dtype))};
  const bool smooth = options.activation > Activation::relu;
  kMatmul.out_dtype(result.dtype, is_float(left.dtype) || smooth ? std::span<const DType>(kFloats)
                                                                 : kFloatsOrInt32);
  if (options.bias) {
    kMatmul.dtype("bias", *options.bias,
                  is_float(left.dtype)     ? std::span<const DType>(kFloats)
                  : is_float(result.dtype) ? std::span<const DType>(kFloatsOrInt32)
                                           : kInt32);
    kMatmul.length("bias", *options.bias, right.rank > 1 ? right.shape[right.rank - 1] : 1,
                   "column of 'b'");
  }

  for (int back = std::max(left.rank, right.rank) - 3; back >= 0; --back) {
    const std::int64_t ours = stack_extent(left, back);
    const std::int64_t theirs = stack_extent(right, back);
    if (ours != theirs && ours != 1 && theirs != 1) {
      throw ValueError(cat(kMatmul.about("b"), " of shape ", format_shape(shape_of(right)),
                           " does not broadcast with 'a' of shape ", format_shape(shape_of(left)),
                           ": it stacks ", theirs, " matrices against ", ours));
    }
    result.shape[result.rank++] = ours == 1 ? theirs : ours;
  }
  if (left.rank > 1) result.shape[result.rank++] = left.shape[left.rank - 2];
  if (right.rank > 1) result.shape[result.rank++] = right.shape[right.rank - 1];
  return result;
}

/// Where B is the same along an axis, taller products read it less often.
void fold_into_rows(Product& product, Axes& axes) {
  for (int i = 0; i < axes.count;) {
    const Axis axis = axes.all[i];
    if (axis.b != 0 || !product.a.can_extend(axis.a) || !product.out.can_extend(axis.out)) {
      ++i;
      continue;
    }
    product.a.extend(axis.extent, axis.a);
    product.out.extend(axis.extent, axis.out);
    axes.remove(i);
  }
}

/// A kernel walks one axis itself, so it gets the longest that it can.
void hand_over_longest(Product& product, Axes& axes) {
  int longest = -1;
  for (int i = 0; i < axes.count; ++i) {
    const Axis& axis = axes.all[i];
    const bool fits = product.a.can_repeat(axis.a) && product.b.can_repeat(axis.b);
    if (fits && (longest < 0 || axis.extent > axes.all[longest].extent)) longest = i;
  }
  if (longest < 0) return;
  const Axis axis = axes.all[longest];
  product.a.repeat(axis.extent, axis.a);
  product.b.repeat(axis.extent, axis.b);
  product.out.repeat(axis.extent, axis.out);
  axes.remove(longest);
}

void run_along(const Product& product, std::span<const Axis> axes) {
  if (axes.empty()) return product.run();
  const Axis& axis = axes.back();
  Product part = product;
  for (std::int64_t i = 0; i < axis.extent; ++i) {
    part.a = product.a.shifted(i * axis.a);
    part.b = product.b.shifted(i * axis.b);
    part.out = product.out.shifted(i * axis.out);
    run_along(part, axes.first(axes.size() - 1));
  }
}

void multiply(MatrixView a, MatrixView b, TensorView out, const MatmulOptions& options) {
  if (out.elements() == 0) return;
  const bool row = a.tensor.rank == 1;
  if (b.tensor.rank == 1) {
    insert_unit(b.tensor, 1);
    insert_unit(out, out.rank);
  }
  if (row) {
    insert_unit(a.tensor, 0);
    insert_unit(out, out.rank - 1);
  }
  Axes axes;
  for (int back = 0; back < out.rank - 2; ++back) {
    axes.add_outer({stack_extent(out, back), stack_stride(a.tensor, back),
                    stack_stride(b.tensor, back), stack_stride(out, back)});
  }
  Product product{.a = Stack(a),
                  .b = Stack(b),
                  .out = Stack(out),
                  .activation = options.activation,
                  .bias = options.bias ? &*options.bias : nullptr};
  fold_into_rows(product, axes);
  hand_over_longest(product, axes);
  run_along(product, std::span(axes.all).first(axes.count));
}

bool reads_from(const MatrixView& input, const TensorView& out) {
  if (!input.format) return overlaps(input.tensor, out);
  Stack all(input);
  all.repeat(stack_extent(input.tensor, 0), input.stored);
  return overlaps(all.operand(), out);
}

}  // namespace

Activation parse_activation(std::string_view name) {
  using enum Activation;
  for (const Activation activation : {relu, silu, gelu, gelu_tanh}) {
    if (gemm::name(activation) == name) return activation;
  }
  throw ValueError(cat(kMatmul.about("activation"),
                       " must be 'relu', 'silu', 'gelu' or 'gelu_tanh', not '", name, "'"));
}

Tensor matmul(const MatrixView& a, const MatrixView& b, const MatmulOptions& options) {
  const TensorView result = checked_result(a, b, options);
  Tensor out(shape_of(result), result.dtype, false, a.tensor);
  multiply(a, b, out, options);
  return out;
}

void matmul(const MatrixView& a, const MatrixView& b, const TensorView& out,
            const MatmulOptions& options) {
  const TensorView result = checked_result(a, b, options);
  kMatmul.dtype("out", out, {&result.dtype, 1});
  if (!std::ranges::equal(shape_of(out), shape_of(result))) {
    throw ValueError(cat(kMatmul.about("out"), " must have shape ", format_shape(shape_of(result)),
                         ", not ", format_shape(shape_of(out))));
  }
  if (!out.writable) throw ValueError(kMatmul.about("out") + " is read-only");
  if (overlaps_itself(out)) throw ValueError(kMatmul.about("out") + " has elements that overlap");
  // One call must not overwrite what a later one reads.
  if (reads_from(a, out) || reads_from(b, out) || (options.bias && overlaps(*options.bias, out))) {
    return copy_tensor(matmul(a, b, options), out);
  }
  multiply(a, b, out, options);
}

Tensor quant_matmul(const MatrixView& a, const MatrixView& b, const TensorView& scale,
                    const TensorView& per_token_scale, DType out_dtype) {
  constexpr Checks kQuant("quant_matmul");
  kQuant.dtype("a", a.tensor, kInt8);
  kQuant.dtype("b", b.tensor, kInt8);
  kQuant.factors(a, b);
  kQuant.dtype("scale", scale, kFloats);
  kQuant.dtype("per_token_scale", per_token_scale, kFloats);
  kQuant.out_dtype(out_dtype, kFloats);
  kQuant.rank("a", a.tensor, 2, 2, "an M x K matrix");
  kQuant.rank("b", b.tensor, 2, 2, "a K x N matrix");
  kQuant.inner_sizes(a.tensor, b.tensor);
  const std::array shape{a.tensor.shape[0], b.tensor.shape[1]};
  kQuant.length("scale", scale, shape[1], "column of 'b'");
  kQuant.length("per_token_scale", per_token_scale, shape[0], "row of 'a'");

  Tensor out(shape, out_dtype, false, a.tensor);
  Product{.a = Stack(a),
          .b = Stack(b),
          .out = Stack(out),
          .scale = &scale,
          .token_scale = &per_token_scale}
      .run();
  return out;
}

}  // namespace tilewright::ops
