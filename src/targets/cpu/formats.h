#pragma once

#include "passes/passes.h"
#include "targets/cpu/isa.h"

namespace tilewright::cpu {

/// The best of the formats that tiles/cpu/gemm.h has for A times B, summed in `sum`. A known number
/// of `columns` may narrow its panel.
PackedFormat packed_format(DType a, DType b, DType sum, const Isa& isa, const Expr& columns = {});

}  // namespace tilewright::cpu
