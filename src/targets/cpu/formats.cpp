#include "targets/cpu/formats.h"

#include <algorithm>

#include "analysis/facts.h"

namespace tilewright::cpu {
namespace {

/// tw::gemm_detail::kFewRows
constexpr std::int64_t kFewRows = 64;
/// In shorter rows, adding up the lanes of each dot product costs more than packing.
constexpr std::int64_t kLongRowBytes = 2048;

std::int64_t most(const Axis& axis) { return Facts().range(axis.extent).high; }

}  // namespace

PackedFormat packed_format(DType a, DType b, DType sum, const Isa& isa, const Expr& columns) {
  const bool x86 = isa.family != Family::neon && isa.family != Family::portable;
  const std::int64_t lanes = isa.lanes();
  const std::int64_t registers = isa.family == Family::avx512 || isa.family == Family::neon ? 4 : 2;
  std::int64_t panel = registers * lanes * 4 / size_of(sum);
  if (columns.defined() && columns.as_int()) {
    panel = std::clamp(*ceildiv(columns, lanes).as_int() * lanes, lanes, panel);
  }

  if (sum == DType::float32 && a == DType::bfloat16 && b == a && isa.bf16_dot) return {a, 2, panel};
  if (sum == DType::int32 && a == DType::int8 && b == a && isa.int8_dot) return {a, 4, panel};
  if (sum == DType::int32 && x86 && promote(promote(a, b), DType::int16) == DType::int16) {
    return {DType::int16, 2, panel};
  }
  const std::int64_t halves = columns.defined() ? ceildiv(columns, 8).as_int().value_or(0) : 0;
  if (sum == DType::float32 && lanes == 16 && (halves == 1 || halves == 3))
    return {sum, 2, 8 * halves};
  return {sum, 1, panel};
}

PackedFormat packed_format(const TileOp& gemm, const Isa& isa, const Expr& columns) {
  return packed_format(gemm.inputs[0].buffer->dtype, gemm.inputs[1].buffer->dtype,
                       compute_type(gemm.output.buffer->dtype), isa, columns);
}

bool can_pack(const PackedFormat& format, const Isa& isa) {
  const DType dtype = format.dtype;
  const PackedFormat own = packed_format(dtype, dtype, compute_type(dtype), isa, format.panel);
  return own.dtype == dtype && own.group == format.group && own.panel == format.panel;
}

bool works_in_place(const TileOp& gemm, const Isa& isa) {
  const Region& a = gemm.inputs[0];
  const Region& b = gemm.inputs[1];
  const DType dtype = b.buffer->dtype;
  const bool few_rows = most(a.axes[0]) <= kFewRows;
  if (size_of(gemm.output.buffer->dtype) != 4 || size_of(dtype) > 4 || dtype == DType::boolean) {
    return false;
  }
  if (b.buffer.is_blocked()) return few_rows || dtype == packed_format(gemm, isa).dtype;
  if (b.stride(b.axes[1]).equals(1)) return few_rows && most(b.axes[1]) > kFewRows;
  const bool along_k = a.stride(a.axes[1]).equals(1) && b.stride(b.axes[0]).equals(1) &&
                       a.buffer->dtype == dtype && !a.clipped && !b.clipped;
  return along_k && (few_rows || most(b.axes[1]) < kFewRows) &&
         most(a.axes[1]) >= kLongRowBytes / size_of(dtype);
}

bool is_paired(const Region& b, DType packed) {
  return packed == DType::float32 && b.buffer->layout[b.axes[0].dim].block == 2;
}

GemmForm form_of(const TileOp& gemm, const Isa& isa) {
  const Region& b = gemm.inputs[1];
  if (is_paired(b, packed_format(gemm, isa).dtype)) return GemmForm::pairs;
  if (!b.buffer.is_tensor()) return GemmForm::panels;
  if (!b.buffer.is_blocked()) {
    return b.stride(b.axes[1]).equals(1) ? GemmForm::few_rows : GemmForm::dots;
  }
  const bool converts = b.buffer->dtype != packed_format(gemm, isa).dtype;
  return converts || most(gemm.output.axes[0]) <= kFewRows ? GemmForm::few_rows : GemmForm::panels;
}

}  // namespace tilewright::cpu
