// python/tilewright/ops/_mhc.py gives these their defaults and their documentation.

#include "tilewright/mhc.h"

#include "operator_call.h"

namespace tilewright::python {
namespace {

using Object = nb::handle;

template <class Number>
Number number(Object object, const char* name) {
  Number value{};
  if (nb::try_cast(object, value)) return value;
  throw TypeError(std::string("argument '") + name + "' must be " +
                  (std::is_integral_v<Number> ? "an integer" : "a number") + ", not " +
                  class_name(object));
}

ops::MhcOptions iteration(Object iters, Object eps) {
  return {.iters = number<std::int64_t>(iters, "iters"), .eps = number<double>(eps, "eps")};
}

class MhcCall : public OperatorCall {
 public:
  struct Projection {
    TensorView x;
    TensorView phi;
    TensorView alpha;
    TensorView bias;
    ops::MhcOptions options;
  };

  struct Mixing {
    TensorView h_res;
    TensorView h_out;
    TensorView h_post;
  };

  /// From (x, phi, alpha, bias, norm_weight, pre_mix, iters, eps, norm_eps).
  Projection read_projection(const nb::tuple& in) {
    if (in.size() != 9) throw TypeError("a projection has nine arguments");
    Projection result{read(in[0], "x"), read(in[1], "phi"), read(in[2], "alpha"),
                      read(in[3], "bias"), iteration(in[6], in[7])};
    result.options.norm_eps = number<double>(in[8], "norm_eps");
    result.options.norm_weight = read_optional(in[4], "norm_weight");
    result.options.pre_mix = read_optional(in[5], "pre_mix");
    return result;
  }

  Mixing read_mixing(Object h_res, Object h_out, Object h_post) {
    return {read(h_res, "h_res"), read(h_out, "h_out"), read(h_post, "h_post")};
  }

  std::optional<ops::MhcSaved<TensorView>> read_saved(Object hc_before_norm, Object inv_rms) {
    if (hc_before_norm.is_none() && inv_rms.is_none()) return std::nullopt;
    return {{read(hc_before_norm, "hc_before_norm"), read(inv_rms, "inv_rms")}};
  }

  /// A tuple of those that are present.
  [[nodiscard]] nb::tuple wrap_all(std::initializer_list<const Tensor*> tensors) const {
    nb::list all;
    for (const Tensor* tensor : tensors) {
      if (tensor != nullptr) all.append(wrap(*tensor));
    }
    return nb::tuple(all);
  }
};

const Tensor* only_if(bool wanted, const Tensor& tensor) { return wanted ? &tensor : nullptr; }
const Tensor* if_any(const std::optional<Tensor>& tensor) { return tensor ? &*tensor : nullptr; }

nb::tuple wrap_gradients(const MhcCall& call, const ops::MhcPreGradients& of) {
  return call.wrap_all(
      {&of.x, &of.phi, &of.alpha, &of.bias, if_any(of.norm_weight), if_any(of.pre_mix)});
}

nb::tuple pre(const nb::tuple& projection, bool with_h_pre, bool with_saved) {
  MhcCall call;
  const auto in = call.read_projection(projection);
  const auto out =
      MhcCall::run([&] { return ops::mhc_pre(in.x, in.phi, in.alpha, in.bias, in.options); });
  return call.wrap_all({&out.h_in, &out.h_post, &out.h_res, only_if(with_h_pre, out.h_pre),
                        only_if(with_saved, out.saved.hc_before_norm),
                        only_if(with_saved, out.saved.inv_rms)});
}

nb::tuple head(const nb::tuple& projection, bool with_saved) {
  MhcCall call;
  const auto in = call.read_projection(projection);
  const auto out =
      MhcCall::run([&] { return ops::mhc_head(in.x, in.phi, in.alpha, in.bias, in.options); });
  return call.wrap_all({&out.h_in, only_if(with_saved, out.saved.hc_before_norm),
                        only_if(with_saved, out.saved.inv_rms)});
}

nb::object post(Object x, Object h_res, Object h_out, Object h_post) {
  MhcCall call;
  const TensorView streams = call.read(x, "x");
  const auto mix = call.read_mixing(h_res, h_out, h_post);
  return call.wrap(
      MhcCall::run([&] { return ops::mhc_post(streams, mix.h_res, mix.h_out, mix.h_post); }));
}

nb::tuple post_pre(const nb::tuple& projection, Object h_res, Object h_out, Object h_post,
                   bool with_h_pre) {
  MhcCall call;
  const auto in = call.read_projection(projection);
  const auto mix = call.read_mixing(h_res, h_out, h_post);
  const auto out = MhcCall::run([&] {
    return ops::mhc_post_pre(in.x, mix.h_res, mix.h_out, mix.h_post, in.phi, in.alpha, in.bias,
                             in.options);
  });
  return call.wrap_all(
      {&out.y, &out.pre.h_in, &out.pre.h_post, &out.pre.h_res, only_if(with_h_pre, out.pre.h_pre)});
}

nb::object expand(Object h, Object n) {
  MhcCall call;
  const TensorView view = call.read(h, "h");
  const auto streams = number<std::int64_t>(n, "n");
  return call.wrap(MhcCall::run([&] { return ops::mhc_expand(view, streams); }));
}

nb::object sinkhorn(Object logits, Object iters, Object eps) {
  MhcCall call;
  const TensorView view = call.read(logits, "logits");
  const ops::MhcOptions options = iteration(iters, eps);
  return call.wrap(MhcCall::run([&] { return ops::sinkhorn(view, options); }));
}

nb::tuple pre_backward(const nb::tuple& projection, Object hc_before_norm, Object inv_rms,
                       Object grad_h_in, Object grad_h_post, Object grad_h_res, Object grad_h_pre,
                       Object grad_y, Object h_res) {
  MhcCall call;
  const auto in = call.read_projection(projection);
  const TensorView of_h_in = call.read(grad_h_in, "grad_h_in");
  const TensorView of_h_post = call.read(grad_h_post, "grad_h_post");
  const TensorView of_h_res = call.read(grad_h_res, "grad_h_res");
  const ops::MhcBackwardInputs more{
      call.read_saved(hc_before_norm, inv_rms), call.read_optional(grad_h_pre, "grad_h_pre"),
      call.read_optional(grad_y, "grad_y"), call.read_optional(h_res, "h_res")};
  const auto work = [&] {
    return ops::mhc_pre_backward(of_h_in, of_h_post, of_h_res, in.x, in.phi, in.alpha, in.bias,
                                 in.options, more);
  };
  return wrap_gradients(call, MhcCall::run(work));
}

nb::tuple head_backward(const nb::tuple& projection, Object hc_before_norm, Object inv_rms,
                        Object grad_h_in) {
  MhcCall call;
  const auto in = call.read_projection(projection);
  const auto saved = call.read_saved(hc_before_norm, inv_rms);
  const TensorView of_h_in = call.read(grad_h_in, "grad_h_in");
  const auto work = [&] {
    return ops::mhc_head_backward(of_h_in, in.x, in.phi, in.alpha, in.bias, in.options, saved);
  };
  return wrap_gradients(call, MhcCall::run(work));
}

nb::tuple post_backward(Object grad_y, Object x, Object h_res, Object h_out, Object h_post,
                        bool with_x) {
  MhcCall call;
  const TensorView of_y = call.read(grad_y, "grad_y");
  const TensorView streams = call.read(x, "x");
  const auto mix = call.read_mixing(h_res, h_out, h_post);
  const auto of = MhcCall::run([&] {
    return ops::mhc_post_backward(of_y, streams, mix.h_res, mix.h_out, mix.h_post, with_x);
  });
  return call.wrap_all({if_any(of.x), &of.h_res, &of.h_out, &of.h_post});
}

nb::object expand_backward(Object grad_y) {
  MhcCall call;
  const TensorView view = call.read(grad_y, "grad_y");
  return call.wrap(MhcCall::run([&] { return ops::mhc_expand_backward(view); }));
}

nb::object sinkhorn_backward(Object grad_h_res, Object logits, Object iters, Object eps) {
  MhcCall call;
  const TensorView of_h_res = call.read(grad_h_res, "grad_h_res");
  const TensorView view = call.read(logits, "logits");
  const ops::MhcOptions options = iteration(iters, eps);
  return call.wrap(MhcCall::run([&] { return ops::sinkhorn_backward(of_h_res, view, options); }));
}

/// Lets None through to each parameter, so that the error for one names it.
template <class Result, class... Parameters>
void define(nb::module_& module, const char* name, Result (*function)(Parameters...)) {
  module.def(name, function, ((void)sizeof(Parameters), nb::arg().none())...);
}

}  // namespace

void bind_mhc(nb::module_& module) {
  define(module, "mhc_pre", pre);
  define(module, "mhc_head", head);
  define(module, "mhc_post", post);
  define(module, "mhc_post_pre", post_pre);
  define(module, "mhc_expand", expand);
  define(module, "sinkhorn", sinkhorn);
  define(module, "mhc_pre_backward", pre_backward);
  define(module, "mhc_head_backward", head_backward);
  define(module, "mhc_post_backward", post_backward);
  define(module, "mhc_expand_backward", expand_backward);
  define(module, "sinkhorn_backward", sinkhorn_backward);
}

}  // namespace tilewright::python
