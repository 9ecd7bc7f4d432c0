#pragma once

#include "analysis/effects.h"
#include "analysis/facts.h"

namespace tilewright {

/// Whether some index of two accesses to one buffer is a constant in both, and differs.
bool never_meet(const Access& a, const Access& b);

/// Whether the loop holds only scalar statements: no tile operation, signal or print.
bool is_element_loop(const For& loop);

/// Whether the iterations of an element loop may run in lock step, statement by statement, given
/// that the lanes of one store land in order.
bool is_independent(const For& loop);

/// Whether the iterations of an element loop may run in any order: no cell that one of them writes
/// is touched by another.
bool is_order_free(const For& loop, const Facts& facts);

/// Whether iteration i of `second` may run right after iteration i of `first`, instead of after
/// them all. Both are element loops over the same variable and range.
bool can_interleave(const For& first, const For& second);

}  // namespace tilewright
