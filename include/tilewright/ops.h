// Matrix products on tensors. docs/gemm.md has the dtypes, and what is fast.
//
// Every function is safe to call from several threads, and throws TypeError or ValueError, with
// the parameter's name, for a wrong argument.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tilewright/gemm.h"
#include "tilewright/tensor.h"

namespace tilewright::ops {

using gemm::Activation;
using gemm::Order;

/// Takes "relu", "silu", "gelu" and "gelu_tanh".
Activation parse_activation(std::string_view name);

/// A blocked order, with what another machine must know to tell whether it can read it.
struct Format {
  Order order = Order::packed;
  /// For `packed`: the rows that are interleaved, and the columns of a panel.
  int rows = 0;
  int columns = 0;

  friend bool operator==(const Format&, const Format&) = default;
};

/// "zN", "nZ", or such as "packed 2x64". A bare "packed" has no rows and columns.
std::string to_string(const Format& format);
Format parse_format(std::string_view text);

/// How this machine lays a blocked order out. Rows and columns are padded to multiples of these.
struct Blocks {
  Format format;
  std::int64_t rows = 1;
  std::int64_t columns = 1;
};

Blocks blocks_of(DType dtype, Order order);

/// A matrix, or a stack of them, in a blocked order.
struct Packed {
  /// One dimension.
  Tensor data;
  std::vector<std::int64_t> shape;
  Format format;
};

/// An operand of a product, on someone else's memory.
struct MatrixView {
  MatrixView(const TensorView& strided) : tensor(strided) {}
  MatrixView(const Tensor& dense) : tensor(dense.view()) {}
  MatrixView(const Packed& packed) : MatrixView(packed.data, packed.shape, packed.format) {}
  /// The parts of a Packed.
  MatrixView(const TensorView& data, std::span<const std::int64_t> shape, const Format& format);

  /// With a format, only the stride from one matrix to the next has a meaning.
  TensorView tensor;
  std::optional<Format> format;
  /// With a format: the elements that one matrix takes, padding included.
  std::int64_t stored = 0;
};

/// A copy of a matrix, or of a stack of them, in the order `packed`, `zn` or `nz`.
Packed pack(const TensorView& b, Order order = Order::packed);
/// The row-major tensor that was packed.
Tensor unpack(const MatrixView& packed);

struct MatmulOptions {
  /// One element for each column.
  std::optional<TensorView> bias;
  Activation activation = Activation::none;
  /// By default that of the operands, or int32 for int8.
  std::optional<DType> out_dtype;
};

/// activation(a b + bias), with the rules of NumPy's matmul for vectors and stacks.
Tensor matmul(const MatrixView& a, const MatrixView& b, const MatmulOptions& options = {});
/// The same, written to `out`, which may overlap the inputs.
void matmul(const MatrixView& a, const MatrixView& b, const TensorView& out,
            const MatmulOptions& options);

/// Rows [offsets[g - 1], offsets[g]) of a, M x K, times b[g], K x N. Later rows give zeros.
Tensor grouped_matmul(const MatrixView& a, const MatrixView& b, const TensorView& offsets);
/// a[g] b[g], for matrices of any sizes.
std::vector<Tensor> grouped_matmul(std::span<const MatrixView> a, std::span<const MatrixView> b);
/// For each group, its rows of a, transposed, times its rows of c: G x K x N. With the gradient of
/// `grouped_matmul`'s result as c, this is the gradient of its b.
Tensor grouped_outer(const TensorView& a, const TensorView& c, const TensorView& offsets);

/// (a b)[i, j] * scale[j] * per_token_scale[i], for int8 matrices.
Tensor quant_matmul(const MatrixView& a, const MatrixView& b, const TensorView& scale,
                    const TensorView& per_token_scale, DType out_dtype = DType::float16);

}  // namespace tilewright::ops
