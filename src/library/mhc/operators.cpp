// Which tensors each operator takes and gives, and which program it runs.

#include "ir/text.h"
#include "library/mhc/call.h"
#include "library/mhc/programs.h"

namespace tilewright::ops {
namespace {

using mhc::Call;
using mhc::grad;
using mhc::Role;

constexpr mhc::Widths kHead{.gates = 1};

/// The start of a call of pre or the head, in either direction.
Call projecting(const char* name, const TensorView& x, const TensorView& phi,
                const TensorView& alpha, const TensorView& bias, const MhcOptions& options,
                mhc::Widths widths = {}) {
  Call call(name, options, Role::x, x, widths);
  if (widths == kHead && options.pre_mix) call.refuse("pre_mix", "has no meaning for the head");
  call.take(Role::phi, phi).take(Role::alpha, alpha).take(Role::bias, bias);
  call.take_if(Role::norm_weight, options.norm_weight).take_if(Role::pre_mix, options.pre_mix);
  return call;
}

MhcSaved<Tensor> run_forward(Call& call) {
  call.give({Role::hc_before_norm, Role::inv_rms});
  call.run(mhc::write_pre);
  return {call.result(Role::hc_before_norm), call.result(Role::inv_rms)};
}

MhcPre run_pre(Call& call) {
  MhcSaved<Tensor> saved =
      run_forward(call.give({Role::h_in, Role::h_post, Role::h_res, Role::h_pre}));
  return {call.result(Role::h_in), call.result(Role::h_post), call.result(Role::h_res),
          call.result(Role::h_pre), std::move(saved)};
}

/// `forward` is the call as it was before it took any gradient.
MhcPreGradients run_backward(Call& call, Call forward,
                             const std::optional<MhcSaved<TensorView>>& saved) {
  const MhcSaved<Tensor> computed = saved ? MhcSaved<Tensor>{} : run_forward(forward);
  call.take(Role::hc_before_norm, saved ? saved->hc_before_norm : computed.hc_before_norm.view());
  call.take(Role::inv_rms, saved ? saved->inv_rms : computed.inv_rms.view());
  call.give_gradients(
      {Role::x, Role::phi, Role::alpha, Role::bias, Role::norm_weight, Role::pre_mix});
  call.run(mhc::write_pre_backward);
  return {call.result(grad(Role::x)),
          call.result(grad(Role::phi)),
          call.result(grad(Role::alpha)),
          call.result(grad(Role::bias)),
          call.result_if(grad(Role::norm_weight)),
          call.result_if(grad(Role::pre_mix))};
}

Call& take_mixing(Call& call, const TensorView& h_res, const TensorView& h_out,
                  const TensorView& h_post) {
  return call.take(Role::h_res, h_res).take(Role::h_out, h_out).take(Role::h_post, h_post);
}

Tensor run_for(Role output, Call& call, void (*write)(mhc::Draft&)) {
  call.give({output}).run(write);
  return call.result(output);
}

}  // namespace

MhcPre mhc_pre(const TensorView& x, const TensorView& phi, const TensorView& alpha,
               const TensorView& bias, const MhcOptions& options) {
  Call call = projecting("mhc_pre", x, phi, alpha, bias, options);
  return run_pre(call);
}

MhcHead mhc_head(const TensorView& x, const TensorView& phi, const TensorView& alpha,
                 const TensorView& bias, const MhcOptions& options) {
  Call call = projecting("mhc_head", x, phi, alpha, bias, options, kHead);
  MhcSaved<Tensor> saved = run_forward(call.give({Role::h_in}));
  return {call.result(Role::h_in), std::move(saved)};
}

Tensor mhc_post(const TensorView& x, const TensorView& h_res, const TensorView& h_out,
                const TensorView& h_post, Target target) {
  const MhcOptions options{.target = target};
  Call call("mhc_post", options, Role::x, x);
  return run_for(Role::y, take_mixing(call, h_res, h_out, h_post), mhc::write_post);
}

MhcPostPre mhc_post_pre(const TensorView& x, const TensorView& h_res, const TensorView& h_out,
                        const TensorView& h_post, const TensorView& phi, const TensorView& alpha,
                        const TensorView& bias, const MhcOptions& options) {
  Call call = projecting("mhc_post_pre", x, phi, alpha, bias, options);
  MhcPre pre = run_pre(take_mixing(call, h_res, h_out, h_post).give({Role::y}));
  return {call.result(Role::y), std::move(pre)};
}

Tensor mhc_expand(const TensorView& h, std::int64_t n, Target target) {
  if (n < 1 || n > mhc::kMaxStreams) {
    throw ValueError(
        cat("mhc_expand: argument 'n' must be from 1 to ", mhc::kMaxStreams, ", not ", n));
  }
  const MhcOptions options{.target = target};
  Call call("mhc_expand", options, Role::h, h, {.streams = static_cast<int>(n)});
  return run_for(Role::y, call, mhc::write_expand);
}

Tensor sinkhorn(const TensorView& logits, const MhcOptions& options) {
  Call call("sinkhorn", options, Role::logits, logits);
  return run_for(Role::h_res, call, mhc::write_sinkhorn);
}

MhcPreGradients mhc_pre_backward(const TensorView& grad_h_in, const TensorView& grad_h_post,
                                 const TensorView& grad_h_res, const TensorView& x,
                                 const TensorView& phi, const TensorView& alpha,
                                 const TensorView& bias, const MhcOptions& options,
                                 const MhcBackwardInputs& more) {
  const Call forward = projecting("mhc_pre_backward", x, phi, alpha, bias, options);
  Call call = forward;
  if (more.grad_y.has_value() != more.h_res.has_value()) {
    call.refuse("grad_y", "and argument 'h_res' must be given together");
  }
  call.take(grad(Role::h_in), grad_h_in).take(grad(Role::h_post), grad_h_post);
  call.take(grad(Role::h_res), grad_h_res).take_if(grad(Role::h_pre), more.grad_h_pre);
  call.take_if(grad(Role::y), more.grad_y).take_if(Role::h_res, more.h_res);
  return run_backward(call, forward, more.saved);
}

MhcPreGradients mhc_head_backward(const TensorView& grad_h_in, const TensorView& x,
                                  const TensorView& phi, const TensorView& alpha,
                                  const TensorView& bias, const MhcOptions& options,
                                  const std::optional<MhcSaved<TensorView>>& saved) {
  const Call forward = projecting("mhc_head_backward", x, phi, alpha, bias, options, kHead);
  Call call = forward;
  return run_backward(call.take(grad(Role::h_in), grad_h_in), forward, saved);
}

MhcPostGradients mhc_post_backward(const TensorView& grad_y, const TensorView& x,
                                   const TensorView& h_res, const TensorView& h_out,
                                   const TensorView& h_post, bool with_x, Target target) {
  const MhcOptions options{.target = target};
  Call call("mhc_post_backward", options, Role::x, x);
  take_mixing(call, h_res, h_out, h_post).take(grad(Role::y), grad_y);
  if (with_x) call.give_gradients({Role::x});
  call.give_gradients({Role::h_res, Role::h_out, Role::h_post}).run(mhc::write_post_backward);
  return {call.result_if(grad(Role::x)), call.result(grad(Role::h_res)),
          call.result(grad(Role::h_out)), call.result(grad(Role::h_post))};
}

Tensor mhc_expand_backward(const TensorView& grad_y, Target target) {
  const MhcOptions options{.target = target};
  Call call("mhc_expand_backward", options, grad(Role::y), grad_y);
  return run_for(grad(Role::h), call, mhc::write_expand_backward);
}

Tensor sinkhorn_backward(const TensorView& grad_h_res, const TensorView& logits,
                         const MhcOptions& options) {
  Call call("sinkhorn_backward", options, Role::logits, logits);
  call.take(grad(Role::h_res), grad_h_res).give_gradients({Role::logits});
  call.run(mhc::write_sinkhorn_backward);
  return call.result(grad(Role::logits));
}

}  // namespace tilewright::ops
