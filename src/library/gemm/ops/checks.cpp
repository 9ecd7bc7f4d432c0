#include "library/gemm/ops/checks.h"

#include <algorithm>

#include "ir/text.h"
#include "runtime/views.h"

namespace tilewright::ops {
namespace {

std::string alternatives(std::span<const DType> dtypes) {
  const auto text = [](DType dtype) { return std::string(name(dtype)); };
  if (dtypes.size() == 1) return text(dtypes[0]);
  return join(dtypes.first(dtypes.size() - 1), text) + " or " + text(dtypes.back());
}

bool holds(std::span<const DType> dtypes, DType dtype) {
  return std::ranges::find(dtypes, dtype) != dtypes.end();
}

std::string shape_text(const TensorView& view) { return format_shape(shape_of(view)); }

}  // namespace

std::string Checks::about(std::string_view name) const {
  return cat(function_, ": argument '", name, "'");
}

void Checks::dtype(std::string_view name, const TensorView& view,
                   std::span<const DType> allowed) const {
  if (!holds(allowed, view.dtype)) {
    throw TypeError(cat(about(name), " must have dtype ", alternatives(allowed), ", not ",
                        tilewright::name(view.dtype)));
  }
  if (view.device == Device::other)
    throw ValueError(about(name) + " must be on the CPU or a CUDA device");
}

void Checks::factors(const MatrixView& a, const MatrixView& b, std::string_view a_name,
                     std::string_view b_name) const {
  dtype(a_name, a.tensor, kInputs);
  dtype(b_name, b.tensor, kInputs);
  if (a.tensor.dtype != b.tensor.dtype) {
    throw TypeError(cat(about(b_name), " must have the dtype of '", a_name, "', which is ",
                        name(a.tensor.dtype), ", not ", name(b.tensor.dtype)));
  }
  if (a.format && a.format->order == Order::packed) {
    throw ValueError(about(a_name) + " is packed, which is a layout for the right operand only");
  }
}

void Checks::rank(std::string_view name, const TensorView& view, int least, int most,
                  const char* wanted) const {
  if (least <= view.rank && view.rank <= most) return;
  throw ValueError(cat(about(name), " must be ", wanted, ", but has shape ", shape_text(view)));
}

void Checks::length(std::string_view name, const TensorView& view, std::int64_t length,
                    const char* each) const {
  if (view.rank == 1 && view.shape[0] == length) return;
  throw ValueError(cat(about(name), " must have shape (", length, ",), an element for each ", each,
                       ", not ", shape_text(view)));
}

void Checks::inner_sizes(const TensorView& a, const TensorView& b, std::string_view a_name,
                         std::string_view b_name) const {
  const std::int64_t columns = a.shape[a.rank - 1];
  const std::int64_t rows = b.shape[std::max(b.rank - 2, 0)];
  if (columns == rows) return;
  const bool transposed = b.rank > 1 && b.shape[b.rank - 1] == columns;
  throw ValueError(cat(about(b_name), " of shape ", shape_text(b), " has ", rows, " rows, but '",
                       a_name, "' of shape ", shape_text(a), " has ", columns, " columns",
                       transposed ? "; if it is N x K, use its transpose" : ""));
}

void Checks::out_dtype(DType dtype, std::span<const DType> allowed) const {
  if (holds(allowed, dtype)) return;
  throw TypeError(
      cat(about("out_dtype"), " must be ", alternatives(allowed), " here, not ", name(dtype)));
}

}  // namespace tilewright::ops
