// Manifold-constrained hyper-connections. docs/mhc.md states the mathematics.
//
// Shapes are given with n streams, from 1 to 8, of C channels, and m = 2n + n*n. "..." stands for
// any leading dimensions, the same in all tensors of a call. Any strides will do.
//
// Streams (x, y, h_in, h_out) are bfloat16, float16 or float32, all alike. Parameters and
// coefficients are float32 or of the streams' dtype, and coefficients are returned as float32.
// A gradient has the shape and dtype of its tensor. No result depends on the number of threads.
//
// A wrong argument throws TypeError or ValueError, with its name.
#pragma once

#include <cstdint>
#include <optional>

#include "tilewright/kernel.h"

namespace tilewright::ops {

/// An operator ignores the numbers that it has no use for.
struct MhcOptions {
  std::int64_t iters = 20;
  double eps = 1e-6;
  double norm_eps = 1e-6;
  /// For pre and head: (n*C) or (n, C). It scales x in the projection alone.
  std::optional<TensorView> norm_weight;
  /// For pre: (..., n). It takes the place of h_pre in h_in.
  std::optional<TensorView> pre_mix;
  Target target = Target::automatic;
};

/// What a backward pass needs of its forward pass, in float32: (..., rows of phi) and (..., 1).
template <class T>
struct MhcSaved {
  T hc_before_norm;
  T inv_rms;
};

struct MhcPre {
  Tensor h_in;    ///< (..., C)
  Tensor h_post;  ///< (..., n)
  Tensor h_res;   ///< (..., n, n), from a source stream to a destination stream
  Tensor h_pre;   ///< (..., n)
  MhcSaved<Tensor> saved;
};

struct MhcHead {
  Tensor h_in;
  MhcSaved<Tensor> saved;
};

struct MhcPostPre {
  Tensor y;
  MhcPre pre;
};

/// x is (..., n, C), phi (m, n*C), alpha (3) and bias (m).
MhcPre mhc_pre(const TensorView& x, const TensorView& phi, const TensorView& alpha,
               const TensorView& bias, const MhcOptions& options = {});

/// As `mhc_pre`, with its first n rows alone: phi is (n, n*C), alpha (1) and bias (n).
MhcHead mhc_head(const TensorView& x, const TensorView& phi, const TensorView& alpha,
                 const TensorView& bias, const MhcOptions& options = {});

/// y[j] = h_post[j] * h_out + the sum over i of h_res[i, j] * x[i].
Tensor mhc_post(const TensorView& x, const TensorView& h_res, const TensorView& h_out,
                const TensorView& h_post, Target target = Target::automatic);

/// The bits of `mhc_post`, and of `mhc_pre` on its result, in one pass.
MhcPostPre mhc_post_pre(const TensorView& x, const TensorView& h_res, const TensorView& h_out,
                        const TensorView& h_post, const TensorView& phi, const TensorView& alpha,
                        const TensorView& bias, const MhcOptions& options = {});

/// n copies: (..., C) gives (..., n, C).
Tensor mhc_expand(const TensorView& h, std::int64_t n = 4, Target target = Target::automatic);

/// `logits` is (..., n, n), in any dtype of the streams. The result is float32.
Tensor sinkhorn(const TensorView& logits, const MhcOptions& options = {});

/// More that `mhc_pre_backward` can use.
struct MhcBackwardInputs {
  /// Without it, the projection is computed again.
  std::optional<MhcSaved<TensorView>> saved;
  std::optional<TensorView> grad_h_pre;
  /// Both or neither: the gradient of x then includes what reaches it through `mhc_post`.
  std::optional<TensorView> grad_y;
  std::optional<TensorView> h_res;
};

struct MhcPreGradients {
  Tensor x;
  Tensor phi;
  Tensor alpha;
  Tensor bias;
  std::optional<Tensor> norm_weight;
  std::optional<Tensor> pre_mix;
};

struct MhcPostGradients {
  std::optional<Tensor> x;
  Tensor h_res;
  Tensor h_out;
  Tensor h_post;
};

MhcPreGradients mhc_pre_backward(const TensorView& grad_h_in, const TensorView& grad_h_post,
                                 const TensorView& grad_h_res, const TensorView& x,
                                 const TensorView& phi, const TensorView& alpha,
                                 const TensorView& bias, const MhcOptions& options = {},
                                 const MhcBackwardInputs& more = {});

MhcPreGradients mhc_head_backward(const TensorView& grad_h_in, const TensorView& x,
                                  const TensorView& phi, const TensorView& alpha,
                                  const TensorView& bias, const MhcOptions& options = {},
                                  const std::optional<MhcSaved<TensorView>>& saved = {});

/// The gradient of x is best left to `mhc_pre_backward`, where both ran on the same x.
MhcPostGradients mhc_post_backward(const TensorView& grad_y, const TensorView& x,
                                   const TensorView& h_res, const TensorView& h_out,
                                   const TensorView& h_post, bool with_x = true,
                                   Target target = Target::automatic);

Tensor mhc_expand_backward(const TensorView& grad_y, Target target = Target::automatic);

Tensor sinkhorn_backward(const TensorView& grad_h_res, const TensorView& logits,
                         const MhcOptions& options = {});

}  // namespace tilewright::ops
