// A GEMM with a long K, from C++: one launch sums slices of K into a workspace, and a second adds
// them up. B is passed transposed, without a copy.

#include <tilewright/tilewright.h>

#include <cmath>
#include <cstdio>
#include <random>

namespace tw = tilewright;
using tw::Buffer;
using tw::Expr;

constexpr int kTile = 64;
constexpr int kSplits = 4;

tw::Kernel split_k() {
  constexpr tw::DType kFloat = tw::DType::float32;
  tw::Builder b("split_k");
  const Expr m = tw::variable("M");
  const Expr n = tw::variable("N");
  const Expr k = tw::variable("K");
  const Buffer lhs = b.tensor("A", {m, k}, kFloat);
  const Buffer rhs = b.tensor("B", {k, n}, kFloat);
  const Buffer out = b.tensor("C", {m, n}, kFloat);
  const Buffer partial = b.workspace("partial", {kSplits, m, n}, kFloat);

  const Expr columns = ceildiv(n, kTile);
  const Expr tiles = ceildiv(m, kTile) * columns;
  const Expr steps = ceildiv(k, kTile * kSplits);
  b.launch(tiles, kSplits, [&](const Expr& tile, const Expr& split) {
    const Expr row = floordiv(tile, columns) * kTile;
    const Expr column = tile % columns * kTile;
    const Buffer left = b.tile("left", {kTile, kTile}, kFloat);
    const Buffer right = b.tile("right", {kTile, kTile}, kFloat);
    const Buffer sum = b.tile("sum", {kTile, kTile}, kFloat);
    b.pipelined(steps, 2, [&](const Expr& step) {
      const Expr depth = (split * steps + step) * kTile;
      b.copy(lhs(row, depth), left);
      b.copy(rhs(depth, column), right);
      b.gemm(left, right, sum);
    });
    b.copy(sum, partial(split, row, column));
  });
  b.launch(tiles, [&](const Expr& tile) {
    const Expr row = floordiv(tile, columns) * kTile;
    const Expr column = tile % columns * kTile;
    const Buffer parts = b.tile("parts", {kSplits, kTile, kTile}, kFloat);
    const Buffer total = b.tile("total", {kTile, kTile}, kFloat);
    b.copy(partial(0, row, column), parts);
    b.reduce(tw::Op::add, parts, total, {0});
    b.copy(total, out(row, column));
  });
  return tw::compile(b.finish(), {.out_idx = {-1}});
}

tw::Tensor random_matrix(std::int64_t rows, std::int64_t columns) {
  static std::mt19937 random;
  tw::Tensor matrix = tw::Tensor::empty({rows, columns}, tw::DType::float32);
  std::normal_distribution<float> normal;
  for (std::int64_t i = 0; i < rows * columns; ++i) matrix.data<float>()[i] = normal(random);
  return matrix;
}

int main() try {
  constexpr std::int64_t kM = 70, kN = 33, kK = 5001;
  const tw::Tensor a = random_matrix(kM, kK);
  const tw::Tensor stored = random_matrix(kN, kK);
  tw::TensorView b = stored;
  std::swap(b.shape[0], b.shape[1]);
  std::swap(b.strides[0], b.strides[1]);

  const tw::Tensor c = split_k()(a, b)[0];

  double worst = 0;
  for (std::int64_t cell = 0; cell < kM * kN; ++cell) {
    const float* row = a.data<float>() + cell / kN * kK;
    const float* column = stored.data<float>() + cell % kN * kK;
    double exact = 0;
    for (std::int64_t i = 0; i < kK; ++i) exact += static_cast<double>(row[i]) * column[i];
    const double error = std::abs(c.data<float>()[cell] - exact);
    if (!(error <= worst)) worst = error;
  }
  std::printf("largest error: %.1e\n", worst);
  return worst < 1e-3 ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
