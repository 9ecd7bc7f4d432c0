#include <array>

#include "ir/text.h"
#include "library/gemm/ops/checks.h"
#include "library/gemm/ops/product.h"
#include "tilewright/cuda.h"

namespace tilewright::ops {
namespace {

constexpr Checks kGrouped("grouped_matmul");
constexpr DType kOffsets[] = {DType::int32, DType::int64};

/// The offsets, if they cut no more than `rows` rows into runs.
std::vector<std::int64_t> checked_ends(const TensorView& offsets, std::int64_t rows) {
  kGrouped.dtype("offsets", offsets, kOffsets);
  kGrouped.rank("offsets", offsets, 1, 1, "a vector");
  if (offsets.device == Device::cuda) return checked_ends(cuda::to_host(offsets), rows);
  std::vector<std::int64_t> ends(offsets.shape[0]);
  const std::int64_t step = offsets.strides[0] * size_of(offsets.dtype);
  for (std::int64_t i = 0, last = 0; i < std::ssize(ends); last = ends[i++]) {
    ends[i] = read_element(static_cast<const char*>(offsets.data) + i * step, offsets.dtype);
    if (ends[i] < last) {
      throw ValueError(cat(kGrouped.about("offsets"), " holds cumulative row ends, so it must not ",
                           "be negative or decrease, but element ", i, " is ", ends[i],
                           i > 0 ? cat(" after ", last) : ""));
    }
    if (ends[i] > rows) {
      throw ValueError(cat(kGrouped.about("offsets"), " must not pass the ", rows,
                           " rows of 'a', but element ", i, " is ", ends[i]));
    }
  }
  return ends;
}

void run_free_shapes(std::vector<Product> products) {
  std::erase_if(products, [](const Product& p) { return p.out.rows() * p.out.columns() == 0; });
  std::vector<gemm::SelectedKernel> kernels;
  kernels.reserve(products.size());
  for (const Product& product : products) kernels.push_back(product.select());
  run_all(products, kernels);
}

TensorView some_rows(TensorView matrix, std::int64_t first, std::int64_t end) {
  matrix.data = static_cast<char*>(matrix.data) + first * matrix.strides[0] * size_of(matrix.dtype);
  matrix.shape[0] = end - first;
  return matrix;
}

TensorView transposed(TensorView matrix) {
  std::swap(matrix.shape[0], matrix.shape[1]);
  std::swap(matrix.strides[0], matrix.strides[1]);
  return matrix;
}

}  // namespace

Tensor grouped_matmul(const MatrixView& a, const MatrixView& b, const TensorView& offsets) {
  kGrouped.factors(a, b);
  kGrouped.rank("a", a.tensor, 2, 2, "an M x K matrix");
  kGrouped.rank("b", b.tensor, 3, 3, "G x K x N, a matrix for each group");
  kGrouped.inner_sizes(a.tensor, b.tensor);
  const std::array shape{a.tensor.shape[0], b.tensor.shape[2]};
  const std::int64_t groups = b.tensor.shape[0];
  kGrouped.length("offsets", offsets, groups, "matrix of 'b' and no leading zero");
  kGrouped.dtype("offsets", offsets, kOffsets);
  // On a CPU the kernel reads a copy, so one serves every dtype and stride. Checking offsets on a
  // device would mean waiting for it, so there the kernel clamps them.
  std::vector<std::int64_t> ends;
  TensorView checked = offsets;
  if (offsets.device == Device::cpu) {
    ends = checked_ends(offsets, shape[0]);
    checked = TensorView::dense(ends.data(), DType::int64, {&groups, 1});
  }

  Tensor out(shape, result_type(a.tensor.dtype), groups == 0, a.tensor);
  if (groups == 0) return out;
  Product product{.a = Stack(a),
                  .b = Stack(b),
                  .out = Stack(out),
                  .form = gemm::Form::grouped_rows,
                  .offsets = &checked};
  product.b.repeat(groups, b.tensor.strides[0]);
  product.run();
  return out;
}

std::vector<Tensor> grouped_matmul(std::span<const MatrixView> a, std::span<const MatrixView> b) {
  if (a.size() != b.size()) {
    throw ValueError(cat(kGrouped.about("b"), " must hold as many matrices as 'a', which is ",
                         a.size(), ", not ", b.size()));
  }
  std::vector<Tensor> outs;
  std::vector<Product> products;
  outs.reserve(a.size());
  products.reserve(a.size());
  for (std::size_t i = 0; i < a.size(); ++i) {
    const std::string a_name = "a[" + std::to_string(i) + ']';
    const std::string b_name = 'b' + a_name.substr(1);
    kGrouped.factors(a[i], b[i], a_name, b_name);
    kGrouped.rank(a_name, a[i].tensor, 2, 2, "a matrix");
    kGrouped.rank(b_name, b[i].tensor, 2, 2, "a matrix");
    kGrouped.inner_sizes(a[i].tensor, b[i].tensor, a_name, b_name);
    const Tensor& out = outs.emplace_back(std::array{a[i].tensor.shape[0], b[i].tensor.shape[1]},
                                          result_type(a[i].tensor.dtype), false, a[i].tensor);
    products.push_back({Stack(a[i]), Stack(b[i]), Stack(out), gemm::Form::grouped_free});
  }
  run_free_shapes(std::move(products));
  return outs;
}

Tensor grouped_outer(const TensorView& a, const TensorView& c, const TensorView& offsets) {
  constexpr Checks kOuter("grouped_outer");
  kOuter.factors(a, c, "a", "c");
  kOuter.rank("a", a, 2, 2, "an M x K matrix");
  kOuter.rank("c", c, 2, 2, "an M x N matrix");
  kOuter.inner_sizes(transposed(a), c, "a transposed", "c");
  const std::vector<std::int64_t> ends = checked_ends(offsets, a.shape[0]);

  Tensor out(std::array<std::int64_t, 3>{std::ssize(ends), a.shape[1], c.shape[1]},
             result_type(a.dtype), false, a);
  std::vector<Product> products;
  for (std::int64_t i = 0, first = 0; i < std::ssize(ends); first = ends[i++]) {
    products.push_back({Stack(transposed(some_rows(a, first, ends[i]))),
                        Stack(some_rows(c, first, ends[i])),
                        Stack(out).shifted(i * out.view().strides[0]), gemm::Form::grouped_free});
  }
  run_free_shapes(std::move(products));
  return out;
}

}  // namespace tilewright::ops
