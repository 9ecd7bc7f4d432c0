// Matrices in blocked orders, and the conversions to them and back.

#include <algorithm>
#include <charconv>

#include "ir/scalar_code.h"
#include "ir/text.h"
#include "library/gemm/ops/checks.h"
#include "library/gemm/ops/product.h"
#include "runtime/views.h"

namespace tilewright::ops {
namespace {

constexpr std::string_view kPacked = "packed";

std::int64_t stored_size(const gemm::Matrix& matrix, std::int64_t rows, std::int64_t columns) {
  return gemm::blocked_layout(matrix, rows, columns)[0].stride.as_int().value();
}

Stack whole_stack(const MatrixView& view) {
  Stack stack(view);
  if (view.tensor.rank == 3) stack.repeat(view.tensor.shape[0], view.tensor.strides[0]);
  return stack;
}

}  // namespace

void convert(const Stack& from, const Stack& to) {
  if (from.count() == 0 || from.rows() == 0 || from.columns() == 0) return;
  TensorView source = from.operand();
  if (from.order() == Order::column) {
    std::swap(source.shape[1], source.shape[2]);
    std::swap(source.strides[1], source.strides[2]);
  }
  gemm::converter(from.dtype(), from.order(), to.order())(from.count(), from.rows(), from.columns(),
                                                          source, to.operand());
}

std::string to_string(const Format& format) {
  if (format.order != Order::packed) return std::string(gemm::name(format.order));
  return format.rows == 0 ? cat(kPacked) : cat(kPacked, ' ', format.rows, 'x', format.columns);
}

Format parse_format(std::string_view text) {
  for (const Order order : {Order::zn, Order::nz}) {
    if (text == gemm::name(order)) return {order};
  }
  if (text == kPacked) return {};
  if (text.starts_with(kPacked) && text[kPacked.size()] == ' ') {
    Format format;
    const char* end = text.data() + text.size();
    const char* next = std::from_chars(text.data() + kPacked.size() + 1, end, format.rows).ptr;
    if (next != end && *next == 'x' && std::from_chars(next + 1, end, format.columns).ptr == end) {
      return format;
    }
  }
  throw ValueError(cat("argument 'layout' must be 'packed', 'zN' or 'nZ', not '", text, "'"));
}

Blocks blocks_of(DType dtype, Order order) {
  const gemm::Matrix matrix{dtype, order};
  const std::int64_t block = stored_size(matrix, 1, 1);
  // With as many rows as a block has cells, only the columns are padded.
  const std::int64_t columns = stored_size(matrix, block, 1) / block;
  return {gemm::format_of(matrix), block / columns, columns};
}

MatrixView::MatrixView(const TensorView& data, std::span<const std::int64_t> shape,
                       const Format& format)
    : tensor(data), format(format) {
  if (shape.size() < 2 || shape.size() > 3 || std::ranges::min(shape) < 0) {
    throw ValueError(cat("a packed tensor must be a matrix or a stack of them, not of shape ",
                         format_shape(shape)));
  }
  // The kernels check that each matrix has the size that its layout takes.
  const std::int64_t count = std::max<std::int64_t>(shape.size() == 3 ? shape[0] : 1, 1);
  if (data.rank != 1 || (data.shape[0] > 1 && data.strides[0] != 1) || data.shape[0] % count != 0) {
    throw ValueError(cat("the data of a packed tensor of shape ", format_shape(shape),
                         " must be one contiguous run of whole matrices, but has shape ",
                         format_shape(shape_of(data))));
  }
  stored = data.shape[0] / count;
  tensor.rank = static_cast<int>(shape.size());
  std::ranges::copy(shape, tensor.shape.begin());
  tensor.strides = {stored};
}

Packed pack(const TensorView& b, Order order) {
  constexpr Checks kPack("pack");
  kPack.dtype("b", b, kInputs);
  kPack.rank("b", b, 2, 3, "K x N, or G x K x N");
  const Stack from = whole_stack(b);
  const gemm::Matrix matrix{b.dtype, order};
  const std::int64_t each = stored_size(matrix, from.rows(), from.columns());
  Packed packed{Tensor(std::array{saturating_mul(from.count(), each)}, b.dtype, true, b),
                {shape_of(b).begin(), shape_of(b).end()},
                gemm::format_of(matrix)};
  convert(from, whole_stack(packed));
  return packed;
}

Tensor unpack(const MatrixView& packed) {
  constexpr Checks kUnpack("unpack");
  if (!packed.format) throw TypeError(kUnpack.about("packed") + " must be a result of pack");
  kUnpack.dtype("packed", packed.tensor, kInputs);
  gemm::check_format(kUnpack.about("packed"), *packed.format, packed.tensor.dtype);
  Tensor out(shape_of(packed.tensor), packed.tensor.dtype, false, packed.tensor);
  convert(whole_stack(packed), whole_stack(out));
  return out;
}

}  // namespace tilewright::ops
