#include "tilewright/tensor.h"

#include <algorithm>

#include "ir/scalar_code.h"
#include "ir/text.h"
#include "runtime/cuda_driver.h"
#include "runtime/memory.h"
#include "runtime/views.h"

namespace tilewright {
namespace {

constexpr TensorView kOnHost;

}  // namespace

TensorView TensorView::dense(void* data, DType dtype, std::span<const std::int64_t> shape) {
  if (shape.size() > kMaxRank) {
    throw ValueError(cat("a tensor has at most ", kMaxRank, " dimensions, not ", shape.size()));
  }
  TensorView view{.data = data, .dtype = dtype, .rank = static_cast<int>(shape.size())};
  std::int64_t stride = 1;
  for (int dim = view.rank - 1; dim >= 0; --dim) {
    view.shape[dim] = shape[dim];
    view.strides[dim] = stride;
    stride = saturating_mul(stride, std::max<std::int64_t>(shape[dim], 1));
  }
  return view;
}

std::int64_t TensorView::elements() const {
  std::int64_t count = 1;
  for (int dim = 0; dim < rank; ++dim) count = saturating_mul(count, shape[dim]);
  return count;
}

Tensor::Tensor(std::span<const std::int64_t> shape, DType dtype, bool zeroed)
    : Tensor(shape, dtype, zeroed, kOnHost) {}

Tensor::Tensor(std::span<const std::int64_t> shape, DType dtype, bool zeroed,
               const TensorView& beside)
    : view_(TensorView::dense(nullptr, dtype, shape)) {
  const std::int64_t bytes = saturating_mul(view_.elements(), size_of(dtype));
  if (std::any_of(shape.begin(), shape.end(), [](std::int64_t extent) { return extent < 0; })) {
    throw ValueError(cat("the shape ", format_shape(shape), " has a negative extent"));
  }
  if (bytes >= kBeyondAnyMemory) {
    throw ValueError(cat("the shape ", format_shape(shape), " is too large to allocate"));
  }
  if (beside.device == Device::cuda) {
    view_.device = Device::cuda;
    view_.queue = beside.queue;
    const cuda::Session session(view_.queue);
    memory_ = view_.queue.allocate ? view_.queue.allocate(view_) : session.allocate(bytes);
    if (zeroed) session.zero(memory_.get(), bytes);
  } else {
    memory_ = allocate(bytes, zeroed ? Contents::zero : Contents::arbitrary);
  }
  view_.data = memory_.get();
}

Tensor Tensor::reshaped(std::span<const std::int64_t> shape) const {
  Tensor result = *this;
  result.view_ = TensorView::dense(view_.data, view_.dtype, shape);
  result.view_.device = view_.device;
  result.view_.queue = view_.queue;
  if (result.view_.elements() != view_.elements() ||
      std::ranges::any_of(shape, [](std::int64_t extent) { return extent < 0; })) {
    throw ValueError(
        cat("cannot reshape ", format_shape(shape_of(view_)), " to ", format_shape(shape)));
  }
  return result;
}

}  // namespace tilewright
