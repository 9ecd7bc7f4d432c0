#include "library/mhc/call.h"

#include <algorithm>
#include <cfloat>
#include <utility>

#include "ir/scalar_code.h"
#include "ir/text.h"
#include "library/copy_tensor.h"
#include "library/kernel_table.h"
#include "runtime/views.h"

namespace tilewright::mhc {
namespace {

/// The one stride that steps through the first `count` dimensions of a view, if there is one.
std::optional<std::int64_t> joint_stride(const TensorView& view, int count) {
  std::optional<std::int64_t> innermost;
  std::int64_t passed = 1;
  for (int dim = count - 1; dim >= 0; --dim) {
    if (view.shape[dim] == 1) continue;
    if (!innermost) innermost = view.strides[dim];
    if (view.strides[dim] != saturating_mul(*innermost, passed)) return std::nullopt;
    passed = saturating_mul(passed, view.shape[dim]);
  }
  return innermost.value_or(1);
}

Target target_of(Target asked, const TensorView& first) {
  return asked == Target::automatic && first.device == Device::cuda ? Target::cuda : asked;
}

bool is_stream_type(DType dtype) {
  return dtype == DType::bfloat16 || dtype == DType::float16 || dtype == DType::float32;
}

}  // namespace

Call::Call(const char* name, const ops::MhcOptions& options, Role role, const TensorView& first,
           Widths widths)
    : name_(name),
      options_(options),
      first_role_(role),
      first_(first),
      variant_{.target = target_of(options.target, first), .widths = widths} {
  if (options.iters < 1 || options.iters > INT32_MAX) {
    refuse("iters", cat("must be from 1 to ", INT32_MAX, ", not ", options.iters));
  }
  for (const auto& [argument, value] :
       {std::pair("eps", options.eps), std::pair("norm_eps", options.norm_eps)}) {
    if (!(value >= 0 && value <= FLT_MAX)) {
      refuse(argument, cat("must be finite and not negative, not ", value));
    }
  }
  if (!is_stream_type(first.dtype)) {
    refuse<TypeError>(mhc::name(role), cat("must have dtype bfloat16, float16 or float32, not ",
                                           tilewright::name(first.dtype)));
  }

  const std::vector<Dim>& dims = info(role).shape;
  const auto refuse_shape = [&] {
    const auto symbol = [](Dim dim) {
      return dim == Dim::tokens ? "..." : dim == Dim::streams ? "n" : "C";
    };
    refuse(mhc::name(role),
           cat("must have shape (", join(dims, symbol), "), with 1 to ", kMaxStreams,
               " streams and at least one channel, not ", format_shape(shape_of(first))));
  };
  leading_ = first.rank + 1 - static_cast<int>(dims.size());
  if (leading_ < 0) refuse_shape();
  for (int dim = 0; dim < leading_; ++dim) tokens_ = saturating_mul(tokens_, first.shape[dim]);
  if (dims.back() == Dim::channels) channels_ = first.shape[first.rank - 1];
  const std::int64_t streams = widths.streams > 0 ? widths.streams : first.shape[leading_];
  if (streams < 1 || streams > kMaxStreams || channels_ < 1) refuse_shape();
  variant_.widths.streams = static_cast<int>(streams);
  take(role, first);
}

Call::Shape Call::shape_in_program(Role role) const {
  Shape shape;
  for (const Dim dim : info(role).shape) shape.add(variant_.widths.extent(dim, tokens_, channels_));
  return shape;
}

Call::Shape Call::shape_in_call(Role role) const {
  Shape shape;
  for (const Dim dim : info(role).shape) {
    if (dim == Dim::tokens) {
      for (int i = 0; i < leading_; ++i) shape.add(first_.shape[i]);
    } else if (dim == Dim::channels && info(role).holds == Holds::parameter) {
      shape.extents[shape.rank - 1] = saturating_mul(variant_.widths.streams, channels_);
    } else {
      shape.add(variant_.widths.extent(dim, tokens_, channels_));
    }
  }
  return shape;
}

Call& Call::take(Role role, const TensorView& view) {
  const Holds holds = info(role).holds;
  const DType first_choice = holds == Holds::stream ? first_.dtype : DType::float32;
  const DType second_choice = holds == Holds::saved ? DType::float32 : first_.dtype;
  if (view.dtype != first_choice && view.dtype != second_choice) {
    using tilewright::name;
    refuse<TypeError>(
        mhc::name(role),
        cat("must have dtype ", name(first_choice),
            first_choice == second_choice ? "" : cat(" or ", name(second_choice)), " where '",
            mhc::name(first_role_), "' is ", name(first_.dtype), ", not ", name(view.dtype)));
  }
  const auto has = [&](std::span<const std::int64_t> shape) {
    return std::ranges::equal(shape, shape_of(view));
  };
  if (!has(shape_in_call(role)) && !(role == Role::norm_weight && has(shape_in_program(role)))) {
    refuse(name(role),
           cat("must have shape ", format_shape(shape_in_call(role)), " where '", name(first_role_),
               "' has ", format_shape(shape_of(first_)), ", not ", format_shape(shape_of(view))));
  }
  if (view.device == Device::other) refuse(name(role), "must be on the CPU or a CUDA device");
  variant_.inputs[index(role)] = view.dtype;
  inputs_[index(role)] = &view;
  return *this;
}

Call& Call::give(std::initializer_list<Role> roles) {
  for (const Role role : roles) {
    const bool is_stream = info(role).holds == Holds::stream;
    variant_.outputs[index(role)] = is_stream ? first_.dtype : DType::float32;
  }
  return *this;
}

Call& Call::give_gradients(std::initializer_list<Role> roles) {
  for (const Role role : roles) variant_.outputs[index(grad(role))] = variant_.inputs[index(role)];
  return *this;
}

TensorView Call::for_program(Role role, const TensorView& view) {
  TensorView result = TensorView::dense(view.data, view.dtype, shape_in_program(role));
  result.device = view.device;
  result.queue = view.queue;
  if (joint_stride(view, view.rank) == 1 || view.elements() == 0) return result;

  // Each pattern of strides is one more kernel to compile, which only streams are worth.
  const std::optional<std::int64_t> between_tokens = joint_stride(view, leading_);
  if (info(role).holds == Holds::stream && between_tokens && view.strides[view.rank - 1] == 1) {
    result.strides[0] = *between_tokens;
    result.strides[1] = view.strides[leading_];
    return result;
  }
  const Tensor& dense = copies_.emplace_back(shape_of(view), view.dtype, false, view);
  copy_tensor(view, dense, options_.target);
  result.data = dense.view().data;
  return result;
}

void Call::run(void (*write)(Draft&)) {
  static KernelTable<Variant> kernels;
  variant_.write = write;
  std::vector<Argument> arguments;
  arguments.reserve(kValueRoles);
  arguments.insert(arguments.end(), {options_.iters, options_.eps, options_.norm_eps});
  for (int i = 0; i < kRoles; ++i) {
    if (inputs_[i] != nullptr)
      arguments.emplace_back(for_program(static_cast<Role>(i), *inputs_[i]));
  }
  results_ = kernels.get(variant_, [&] { return build(name_, variant_); }).run(arguments);
}

Tensor Call::result(Role role) const {
  const auto earlier =
      std::count_if(variant_.outputs.begin(), variant_.outputs.begin() + index(role),
                    [](const std::optional<DType>& dtype) { return dtype.has_value(); });
  const TensorView* like = inputs_[index(value_of(role))];
  return results_[earlier].reshaped(like != nullptr ? shape_of(*like) : shape_in_call(role));
}

std::optional<Tensor> Call::result_if(Role role) const {
  return variant_.outputs[index(role)] ? std::optional(result(role)) : std::nullopt;
}

}  // namespace tilewright::mhc
