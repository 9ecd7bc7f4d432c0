// Values are compared with a reference in double, and gradients with its central differences.

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <random>

#include "support/testing.h"

namespace tilewright::test {
namespace {

using Values = std::map<std::string, Numbers>;

double dot(const Numbers& a, const Numbers& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

Numbers sinkhorn_reference(Numbers m, int n, const ops::MhcOptions& options) {
  const auto normalize = [&](int line_step, int cell_step, double eps) {
    for (int line = 0; line < n; ++line) {
      double sum = eps;
      for (int k = 0; k < n; ++k) sum += m[line * line_step + k * cell_step];
      for (int k = 0; k < n; ++k) m[line * line_step + k * cell_step] /= sum;
    }
  };
  for (double& cell : m) cell = std::exp(cell);
  normalize(n, 1, 0);
  for (double& cell : m) cell += options.eps;
  for (int step = 1; step < 2 * options.iters; ++step) {
    step % 2 == 1 ? normalize(1, n, options.eps) : normalize(n, 1, options.eps);
  }
  return m;
}

/// Random tensors by name, and what the operators should make of them.
class Layer {
 public:
  Layer(Target target, std::int64_t tokens, int n, std::int64_t channels, DType dtype = float32)
      : options{.iters = 23, .eps = 1e-2, .norm_eps = 0.1, .target = target},
        tokens_(tokens),
        n_(n),
        channels_(channels) {
    add("x", {tokens, n, channels}, dtype);
    add("h_out", {tokens, channels}, dtype);
    add("grad_y", {tokens, n, channels}, dtype);
    add("grad_h_in", {tokens, channels}, dtype);
    add("grad_h_post", {tokens, n});
    add("grad_h_res", {tokens, n, n});
    add_parameters(n * (n + 2), 3);
  }

  void add(const std::string& name, const Shape& shape, DType dtype = float32, double scale = 1) {
    Numbers values(TensorView::dense(nullptr, dtype, shape).elements());
    for (double& value : values) value = scale * normal_(random_);
    tensors_[name] = tensor_of(shape, dtype, values);
    values_[name] = numbers(tensors_[name]);
  }

  void add_parameters(int rows, int gates) {
    add("phi", {rows, n_ * channels_}, float32, 2 / std::sqrt(n_ * channels_));
    add("alpha", {gates});
    add("bias", {rows});
  }

  const TensorView& operator[](const std::string& name) const { return tensors_.at(name).view(); }

  [[nodiscard]] ops::MhcPre pre(const TensorView& x) const {
    return ops::mhc_pre(x, (*this)["phi"], (*this)["alpha"], (*this)["bias"], options);
  }

  [[nodiscard]] ops::MhcPreGradients pre_backward(const TensorView& grad_h_post,
                                                  const TensorView& grad_h_res,
                                                  const ops::MhcBackwardInputs& more = {}) const {
    const Layer& in = *this;
    return ops::mhc_pre_backward(in["grad_h_in"], grad_h_post, grad_h_res, in["x"], in["phi"],
                                 in["alpha"], in["bias"], options, more);
  }

  void expect_value(const std::string& name, const TensorView& actual) {
    if (expected_.empty()) expected_ = reference(values_);
    const Numbers& expected = expected_.at(name);
    const Numbers found = numbers(actual);
    ASSERT_EQ(found.size(), expected.size()) << name;
    const double typical = std::sqrt(dot(expected, expected) / static_cast<double>(found.size()));
    for (std::size_t i = 0; i < found.size(); ++i) {
      ASSERT_NEAR(found[i], expected[i], rounding(actual) * std::abs(expected[i]) + 1e-5 * typical)
          << name << ' ' << i;
    }
  }

  /// Along a random direction, for the sum of `outputs` times their "grad_" tensors.
  void expect_gradient(const std::string& name, const TensorView& actual,
                       const std::vector<std::string>& outputs) {
    constexpr double kStep = 1e-6;
    const Numbers found = numbers(actual);
    ASSERT_EQ(found.size(), values_.at(name).size()) << name;
    Numbers direction(found.size());
    for (double& part : direction) part = normal_(random_);
    const auto loss = [&](double step) {
      Values moved = values_;
      for (std::size_t i = 0; i < found.size(); ++i) moved[name][i] += step * direction[i];
      const Values results = reference(moved);
      double sum = 0;
      for (const auto& output : outputs) sum += dot(results.at(output), moved["grad_" + output]);
      return sum;
    };
    const double allowed = (2 * rounding(actual) + 1e-4) * std::sqrt(dot(found, found)) + 1e-7;
    EXPECT_NEAR(dot(found, direction), (loss(kStep) - loss(-kStep)) / (2 * kStep), allowed) << name;
  }

  void expect_gradients(const ops::MhcPreGradients& of, const std::vector<std::string>& outputs) {
    expect_gradient("x", of.x, outputs);
    expect_gradient("phi", of.phi, outputs);
    expect_gradient("alpha", of.alpha, outputs);
    expect_gradient("bias", of.bias, outputs);
  }

  /// Pre and then post, forward and backward.
  void expect_whole_step() {
    const Layer& in = *this;
    const ops::MhcPre out = pre(in["x"]);
    expect_value("h_in", out.h_in);
    expect_value("h_post", out.h_post);
    expect_value("h_res", out.h_res);
    expect_value("y", ops::mhc_post(in["x"], out.h_res, in["h_out"], out.h_post, options.target));

    const ops::MhcPostGradients of = ops::mhc_post_backward(
        in["grad_y"], in["x"], out.h_res, in["h_out"], out.h_post, false, options.target);
    expect_gradient("h_out", of.h_out, {"y"});
    const ops::MhcBackwardInputs more{.saved = {{out.saved.hc_before_norm, out.saved.inv_rms}},
                                      .grad_y = in["grad_y"],
                                      .h_res = out.h_res};
    expect_gradients(pre_backward(of.h_post, of.h_res, more), {"h_in", "y"});
  }

  ops::MhcOptions options;

 private:
  static double rounding(const TensorView& view) { return view.dtype == bfloat16 ? 0x1p-8 : 0; }

  /// The logits of one token's streams.
  [[nodiscard]] Numbers logits(const Values& in, const double* x) const {
    const std::int64_t width = n_ * channels_;
    Numbers v(x, x + width);
    const double scale = 1 / std::sqrt(dot(v, v) / static_cast<double>(width) + options.norm_eps);
    if (in.contains("norm_weight")) {
      std::ranges::transform(v, in.at("norm_weight"), v.begin(), std::multiplies());
    }
    Numbers z = in.at("bias");
    for (int k = 0; k < std::ssize(z); ++k) {
      const double* row = &in.at("phi")[k * width];
      const double u = std::inner_product(row, row + width, v.data(), 0.0);
      z[k] += u * scale * in.at("alpha")[std::min(k / n_, 2)];
    }
    return z;
  }

  [[nodiscard]] Values reference(const Values& in) const {
    Values out;
    for (std::int64_t t = 0; t < tokens_; ++t) {
      const double* x = &in.at("x")[t * n_ * channels_];
      const auto append_mix = [&](Numbers& to, const double* weights, int step) {
        for (std::int64_t c = 0; c < channels_; ++c) {
          double& sum = to.emplace_back();
          for (std::int64_t i = 0; i < n_; ++i) sum += weights[i * step] * x[i * channels_ + c];
        }
      };
      const Numbers z = logits(in, x);
      for (int i = 0; i < n_; ++i) out["h_pre"].push_back(1 / (1 + std::exp(-z[i])) + options.eps);
      const Numbers& shares = in.contains("pre_mix") ? in.at("pre_mix") : out["h_pre"];
      append_mix(out["h_in"], &shares[t * n_], 1);
      if (std::ssize(z) == n_) continue;

      const Numbers h_res = sinkhorn_reference({z.begin() + 2 * n_, z.end()}, n_, options);
      std::ranges::copy(h_res, std::back_inserter(out["h_res"]));
      for (int j = 0; j < n_; ++j) {
        const double gate = out["h_post"].emplace_back(2 / (1 + std::exp(-z[n_ + j])));
        append_mix(out["y"], &h_res[j], n_);
        double* y = &out["y"][(t * n_ + j) * channels_];
        const double* h_out = &in.at("h_out")[t * channels_];
        for (std::int64_t c = 0; c < channels_; ++c) y[c] += gate * h_out[c];
      }
    }
    return out;
  }

  std::int64_t tokens_;
  int n_;
  std::int64_t channels_;
  std::mt19937 random_;
  std::normal_distribution<double> normal_;
  std::map<std::string, Tensor> tensors_;
  Values values_;
  Values expected_;
};

constexpr Target kInterpreter = Target::interpreter;

TEST(Mhc, AStepIsRightForEachNumberOfStreams) {
  for (int n = 1; n <= 8; ++n) {
    SCOPED_TRACE(n);
    Layer(kInterpreter, 3, n, 5).expect_whole_step();
  }
}

TEST_ON_EACH_TARGET(MhcTiles);

TEST_P(MhcTiles, AStepIsRightWhereTokensAndChannelsEndWithinATile) {
  Layer(GetParam(), 67, GetParam() == kInterpreter ? 1 : 4, 531, bfloat16).expect_whole_step();
}

void check_norm_weight_and_pre_mix(std::int64_t tokens) {
  Layer in(kInterpreter, tokens, 2, 7);
  in.add("norm_weight", {2, 7});
  in.add("pre_mix", {tokens, 2});
  in.add("grad_h_pre", {tokens, 2});
  in.options.norm_weight = in["norm_weight"];
  in.options.pre_mix = in["pre_mix"];
  const ops::MhcPre out = in.pre(in["x"]);
  in.expect_value("h_in", out.h_in);
  in.expect_value("h_pre", out.h_pre);

  const ops::MhcPreGradients of =
      in.pre_backward(in["grad_h_post"], in["grad_h_res"], {.grad_h_pre = in["grad_h_pre"]});
  const std::vector<std::string> outputs{"h_in", "h_post", "h_res", "h_pre"};
  in.expect_gradients(of, outputs);
  in.expect_gradient("norm_weight", of.norm_weight.value(), outputs);
  in.expect_gradient("pre_mix", of.pre_mix.value(), outputs);
}

TEST(Mhc, TheNormWeightAndPreMixHaveTheirGradients) {
  for (const std::int64_t tokens : {35, 65}) check_norm_weight_and_pre_mix(tokens);
}

TEST(Mhc, TheHeadIsPreWithItsFirstRowsAlone) {
  Layer in(kInterpreter, 4, 3, 9);
  in.add_parameters(3, 1);
  in.expect_value("h_in",
                  ops::mhc_head(in["x"], in["phi"], in["alpha"], in["bias"], in.options).h_in);
  in.expect_gradients(ops::mhc_head_backward(in["grad_h_in"], in["x"], in["phi"], in["alpha"],
                                             in["bias"], in.options),
                      {"h_in"});
}

TEST(Mhc, PostThenPreHasTheBitsOfBoth) {
  for (const std::int64_t tokens : {2, 65}) {
    const Layer in(kInterpreter, tokens, 2, 19, float16);
    const TensorView& h_res = in["grad_h_res"];
    const TensorView& h_post = in["grad_h_post"];
    const auto [y, pre] = ops::mhc_post_pre(in["x"], h_res, in["h_out"], h_post, in["phi"],
                                            in["alpha"], in["bias"], in.options);
    EXPECT_EQ(numbers(y),
              numbers(ops::mhc_post(in["x"], h_res, in["h_out"], h_post, kInterpreter)));
    EXPECT_EQ(numbers(pre.h_in), numbers(in.pre(y).h_in));
    EXPECT_EQ(numbers(pre.h_res), numbers(in.pre(y).h_res));
  }
}

TEST(Mhc, ExpandCopiesAndItsBackwardSums) {
  EXPECT_EQ(numbers(ops::mhc_expand(counting({2, 2}), 2, kInterpreter)),
            (Numbers{0, 1, 0, 1, 2, 3, 2, 3}));
  EXPECT_EQ(numbers(ops::mhc_expand_backward(counting({3, 2}), kInterpreter)), (Numbers{6, 9}));
}

TEST(Mhc, SinkhornByItselfFollowsTheReferenceInBothDirections) {
  const ops::MhcOptions options{.iters = 45, .eps = 1e-2, .target = kInterpreter};
  const Numbers logits{3, -2, 0.5, 1, 7, -4, 0, 2, 1};
  const Tensor tensor = tensor_of({3, 3}, float32, logits);
  const Tensor weights = random_whole({3, 3}, float32, 1);
  const Numbers found = numbers(ops::sinkhorn(tensor, options));
  const Numbers gradient = numbers(ops::sinkhorn_backward(weights, tensor, options));
  const Numbers expected = sinkhorn_reference(logits, 3, options);
  for (std::size_t i = 0; i < logits.size(); ++i) {
    Numbers moved = logits;
    moved[i] += 1e-7;
    const double rise = dot(sinkhorn_reference(moved, 3, options), numbers(weights)) -
                        dot(expected, numbers(weights));
    EXPECT_NEAR(found[i], expected[i], 1e-6);
    EXPECT_NEAR(gradient[i], rise / 1e-7, 1e-5);
  }
}

TEST(Mhc, ATensorOnAnotherDeviceIsRefusedByName) {
  const Layer in(kInterpreter, 1, 2, 3);
  TensorView phi = in["phi"];
  phi.device = Device::other;
  EXPECT_TRUE(throws<ValueError>([&] { ops::mhc_pre(in["x"], phi, in["alpha"], in["bias"]); },
                                 {"mhc_pre", "'phi'", "CPU"}));
}

}  // namespace
}  // namespace tilewright::test
