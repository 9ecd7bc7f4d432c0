// mHC on CUDA tensors, against the interpreter, and its machine code.

#include <cmath>
#include <map>
#include <numeric>
#include <random>

#include "cuda/machine_code.h"
#include "tilewright/cuda.h"

namespace tilewright::test {
namespace {

/// The tensors of a layer of four streams, on the host or on the device.
class Layer {
 public:
  Layer(bool on_cuda, std::int64_t tokens, std::int64_t channels) {
    std::mt19937 random;
    const auto add = [&](const char* name, const Shape& shape, DType dtype, double scale = 1) {
      Numbers values(TensorView::dense(nullptr, dtype, shape).elements());
      for (double& value : values) value = std::normal_distribution<>(0, scale)(random);
      const Tensor tensor = tensor_of(shape, dtype, values);
      tensors_[name] = on_cuda ? cuda::to_device(tensor) : tensor;
    };
    for (const char* name : {"x", "grad_y"}) add(name, {tokens, 4, channels}, bfloat16);
    add("h", {tokens, channels}, bfloat16);
    add("h_post", {tokens, 4}, float32);
    add("h_res", {tokens, 4, 4}, float32);
    add("phi", {24, 4 * channels}, float32, 1 / std::sqrt(channels));
    add("alpha", {3}, float32);
    add("bias", {24}, float32);
    options.target = on_cuda ? Target::automatic : Target::interpreter;
  }

  const TensorView& operator[](const char* name) const { return tensors_.at(name).view(); }

  ops::MhcOptions options{.iters = 3};

 private:
  std::map<std::string, Tensor> tensors_;
};

using Operator = std::function<std::vector<Tensor>(const Layer&)>;

/// Twice on the device, since the harness runs threads and blocks in another order each time.
void expect_as_interpreted(std::int64_t tokens, std::int64_t channels, const Operator& run) {
  const std::vector<Tensor> expected = run(Layer(false, tokens, channels));
  const Layer layer(true, tokens, channels);
  const std::vector<Tensor> results = run(layer);
  const std::vector<Tensor> again = run(layer);
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const Numbers wanted = numbers(expected[i]);
    const Numbers found = numbers(cuda::to_host(results[i]));
    EXPECT_EQ(found, numbers(cuda::to_host(again[i]))) << "result " << i;
    const double typical = std::sqrt(
        std::inner_product(wanted.begin(), wanted.end(), wanted.begin(), 0.0) / wanted.size());
    const double step = expected[i].view().dtype == bfloat16 ? 0x1p-7 : 0;
    for (std::size_t j = 0; j < wanted.size(); ++j) {
      ASSERT_NEAR(found.at(j), wanted[j], step * std::abs(wanted[j]) + 2e-5 * typical)
          << "result " << i << ", element " << j;
    }
  }
}

constexpr const char* kWideLoad = "LDG.E.128";

TEST(GpuMhc, PreIsRightForFewTokensAndForMany) {
  const MachineCodeWatch watch({kWideLoad, "STG.E.128"});
  for (const std::int64_t tokens : {3, 69}) {
    expect_as_interpreted(tokens, 136, [](const Layer& in) -> std::vector<Tensor> {
      const ops::MhcPre pre = ops::mhc_pre(in["x"], in["phi"], in["alpha"], in["bias"], in.options);
      return {pre.h_in, pre.h_post, pre.h_res};
    });
  }
}

TEST(GpuMhc, PostAndItsGradientsAreRight) {
  const MachineCodeWatch watch({kWideLoad, "STG.E.128"});
  expect_as_interpreted(3, 1032, [](const Layer& in) -> std::vector<Tensor> {
    const Target target = in.options.target;
    const ops::MhcPostGradients back = ops::mhc_post_backward(in["grad_y"], in["x"], in["h_res"],
                                                              in["h"], in["h_post"], true, target);
    return {ops::mhc_post(in["x"], in["h_res"], in["h"], in["h_post"], target), *back.x, back.h_res,
            back.h_out, back.h_post};
  });
}

TEST(GpuMhc, TheGradientsOfPreAreRightAndTheSameInEveryRun) {
  const MachineCodeWatch watch({kWideLoad});
  for (const std::int64_t tokens : {5, 69}) {
    expect_as_interpreted(tokens, 72, [](const Layer& in) -> std::vector<Tensor> {
      const ops::MhcPreGradients back =
          ops::mhc_pre_backward(in["h"], in["h_post"], in["h_res"], in["x"], in["phi"], in["alpha"],
                                in["bias"], in.options);
      return {back.x, back.phi, back.alpha, back.bias};
    });
  }
}

TEST(GpuMhc, TakesOddWidthsAndStridedCoefficients) {
  expect_as_interpreted(2, 21, [](const Layer& in) -> std::vector<Tensor> {
    TensorView turned = in["h_res"];
    std::swap(turned.strides[1], turned.strides[2]);
    const ops::MhcPostPre both = ops::mhc_post_pre(in["x"], turned, in["h"], in["h_post"],
                                                   in["phi"], in["alpha"], in["bias"], in.options);
    return {both.y, both.pre.h_post, ops::mhc_expand(in["h"], 4, in.options.target)};
  });
}

}  // namespace
}  // namespace tilewright::test
