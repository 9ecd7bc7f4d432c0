#include "targets/cpu/formats.h"

#include <algorithm>

namespace tilewright::cpu {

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
  return {sum, 1, panel};
}

}  // namespace tilewright::cpu
