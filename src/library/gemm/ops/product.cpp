#include "library/gemm/ops/product.h"

#include <array>
#include <cstdlib>

#include "library/gemm/operation.h"
#include "runtime/parallel.h"

namespace tilewright::ops {
namespace {

std::optional<DType> dtype_of(const TensorView* view) {
  return view == nullptr ? std::nullopt : std::optional(view->dtype);
}

/// Roughly. With few rows, reading B takes longer than multiplying by it.
double cycles(const Product& product) {
  constexpr double kRowsThatHideReading = 8;
  constexpr double kMultiplyAddsPerCycle = 32;
  constexpr double kCall = 1000;
  const double cells = static_cast<double>(product.b.rows()) * product.b.columns();
  return kCall + (product.a.rows() + kRowsThatHideReading) * cells / kMultiplyAddsPerCycle;
}

/// With few rows, a CPU reads a column-major B in place only if A lies along k too. Otherwise it
/// copies B, so a much smaller A is better copied first.
bool gains_from_rows(const Product& product, const gemm::Entry& entry) {
  constexpr double kLargeB = 1 << 19, kMuchSmaller = 4;
  if (!has_few_rows(entry.schedule.strategy) || entry.operation.b.order != Order::column) {
    return false;
  }
  const TensorView a = product.a.operand();
  const double columns = static_cast<double>(product.b.count()) * product.b.columns();
  return a.device == Device::cpu && (product.a.format() || a.strides[2] != 1) &&
         columns * product.b.rows() >= kLargeB && product.b.rows() > 1 &&
         kMuchSmaller * product.a.count() * product.a.rows() <= columns;
}

void run_on_rows(Product product, gemm::Entry entry) {
  const Stack a = product.a;
  const Tensor rows(std::array{a.count(), a.rows(), a.columns()}, a.dtype(), false);
  product.a = Stack(rows);
  product.a.repeat(a.count(), a.rows() * a.columns());
  convert(a, product.a);
  entry.operation.a.order = Order::row;
  product.run({entry, &gemm::kernel(entry, gemm::this_cpu())});
}

}  // namespace

Stack::Stack(const MatrixView& view)
    : view_(view.tensor), format_(view.format), stored_(view.stored) {
  const TensorView& tensor = view.tensor;
  view_.rank = 3;
  view_.shape = {1, tensor.shape[tensor.rank - 2], tensor.shape[tensor.rank - 1]};
  view_.strides = {0, tensor.strides[tensor.rank - 2], tensor.strides[tensor.rank - 1]};
}

Stack Stack::shifted(std::int64_t elements) const {
  Stack moved = *this;
  moved.view_.data = static_cast<char*>(view_.data) + elements * size_of(view_.dtype);
  return moved;
}

void Stack::repeat(std::int64_t count, std::int64_t stride) {
  view_.shape[0] = count;
  view_.strides[0] = stride;
}

bool Stack::can_extend(std::int64_t stride) const {
  return !format_ && (rows() == 1 || stride == rows() * view_.strides[1]);
}

void Stack::extend(std::int64_t count, std::int64_t stride) {
  if (rows() == 1) view_.strides[1] = stride;
  view_.shape[1] *= count;
}

Order Stack::order() const {
  if (format_) return format_->order;
  // The stride of a unit dimension means nothing.
  const std::int64_t down = std::abs(view_.strides[1]);
  const std::int64_t across = std::abs(view_.strides[2]);
  const bool by_columns =
      rows() > 1 && columns() > 1 && across != 1 && (down == 1 || (down != 0 && down < across));
  return by_columns ? Order::column : Order::row;
}

TensorView Stack::operand() const {
  if (!format_) return view_;
  TensorView run = view_;
  run.rank = 1;
  run.shape[0] = count() * stored_;
  run.strides[0] = 1;
  return run;
}

gemm::Problem Product::problem() const {
  // A single column is summed along its length, however it was made.
  const Order b_order = b.columns() == 1 && !b.format() ? Order::column : b.order();
  return {{.form = form,
           .a = {a.dtype(), a.order()},
           .b = {b.dtype(), b_order},
           .out = out.dtype(),
           .activation = activation,
           .bias = dtype_of(bias),
           .scale = dtype_of(scale),
           .token_scale = dtype_of(token_scale),
           .offsets = dtype_of(offsets)},
          {a.rows(), b.columns(), b.rows()},
          b.count()};
}

gemm::SelectedKernel Product::select() const {
  return gemm::select_kernel(problem(), b.format().value_or(Format{}), out.device());
}

void Product::run(const gemm::SelectedKernel& selected) const {
  if (gains_from_rows(*this, selected.entry)) return run_on_rows(*this, selected.entry);
  const auto or_none = [](const TensorView* view) {
    return view == nullptr ? TensorView{} : *view;
  };
  const gemm::Operands operands{a.operand(),     b.operand(),    out.operand(),
                                or_none(bias),   or_none(scale), or_none(token_scale),
                                or_none(offsets)};
  const gemm::Extents size{a.rows(), b.columns(), b.rows()};
  selected.kernel->run(gemm::arguments(selected.entry, size, b.count(), operands));
}

void Product::run() const {
  if (out.count() > 0 && out.rows() > 0 && out.columns() > 0) run(select());
}

void run_all(std::span<const Product> products, std::span<const gemm::SelectedKernel> kernels) {
  double total = 0;
  for (const Product& product : products) total += cycles(product);
  // No thread then waits for another for more than a quarter of its own share.
  const double largest_dealt = total / (4.0 * available_threads());
  std::vector<std::size_t> small;
  double dealt = 0;
  for (std::size_t i = 0; i < products.size(); ++i) {
    const double own = cycles(products[i]);
    if (products[i].out.device() != gemm::kCpu || (own > largest_dealt && own >= kParallelCycles)) {
      products[i].run(kernels[i]);
    } else {
      small.push_back(i);
      dealt += own;
    }
  }
  const std::int64_t count = std::ssize(small);
  parallel_for(count, workers_for(count, dealt / std::max<std::int64_t>(count, 1)),
               [&](std::int64_t first, std::int64_t last) {
                 for (; first < last; ++first) products[small[first]].run(kernels[small[first]]);
               });
}

}  // namespace tilewright::ops
