#pragma once

#include "passes/passes.h"
#include "targets/cpu/isa.h"

namespace tilewright::cpu {

/// The best of the formats that tiles/cpu/gemm.h has for A times B, summed in `sum`. A known number
/// of `columns` may narrow its panel.
PackedFormat packed_format(DType a, DType b, DType sum, const Isa& isa, const Expr& columns = {});

/// The same for a gemm.
PackedFormat packed_format(const TileOp& gemm, const Isa& isa, const Expr& columns = {});

/// Whether tiles/cpu/gemm.h can lay out a matrix so.
bool can_pack(const PackedFormat& format, const Isa& isa);

/// Whether a gemm is better off reading its B, a tensor, than a packed copy of it. If B is blocked,
/// it must be laid out as that copy would be.
bool works_in_place(const TileOp& gemm, const Isa& isa);

/// The functions of tiles/cpu/gemm.h.
enum class GemmForm : std::uint8_t { panels, few_rows, dots, pairs };

/// Whether B, multiplied as `packed`, is laid out for `gemm_pairs`.
bool is_paired(const Region& b, DType packed);

/// For a gemm that has a packed B, or works in place.
GemmForm form_of(const TileOp& gemm, const Isa& isa);

}  // namespace tilewright::cpu
