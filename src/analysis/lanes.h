#pragma once

#include <optional>

#include "analysis/facts.h"
#include "ir/traverse.h"

// How values differ between the iterations of a loop that run in lock step.

namespace tilewright {

/// Whether it uses `var`, if that is defined, or a variable in `varying`.
bool varies_with(const Expr& expr, const Expr& var, const ExprSet& varying);

/// The elements between the lanes of an access, when lanes are consecutive values of `var`.
/// Nothing if they are not evenly spaced, as when the indices use a variable in `varying`. Facts
/// may show that they stay within one block of a blocked layout.
std::optional<Expr> lane_stride(const Buffer& buffer, const Exprs& indices, const Expr& var,
                                const ExprSet& varying, const Facts& facts = {});

/// Buffer::offset, simplified.
Expr offset_of(const Buffer& buffer, const Exprs& indices, const Facts& facts);

/// Whether consecutive values of `var` reach consecutive elements, if no other variable varies.
bool is_contiguous(const Buffer& buffer, const Exprs& indices, const Expr& var);

/// The variables of a loop's body whose values differ between iterations, `var` itself excluded.
ExprSet varying_variables(const Block& body, const Expr& var);

}  // namespace tilewright
