#pragma once

#include "analysis/facts.h"
#include "ir/traverse.h"

// Rough instruction counts: good enough to choose between loops, or to decide on threads.

namespace tilewright {

/// The cost of a statement itself, without its children. With a defined `var`, for `lanes`
/// consecutive values of it at once.
double own_cost(const Stmt& stmt, const Expr& var = {}, const ExprSet& varying = {}, int lanes = 1,
                const Facts& facts = {});

/// Of the vector loops directly in `block` that are as long as `loop`, the one that computes the
/// most, and so has the most time to spare for memory.
VectorLoop& slowest_beside(VectorLoop& loop, Block& block);

/// The cost of one block of a launch, as a float64 expression of the program's scalars.
Expr block_cost(const Program& program, const Launch& launch, int lanes);

}  // namespace tilewright
