#pragma once

#include <string>
#include <utility>
#include <vector>

#include "tilewright/operand.h"
#include "tilewright/program.h"

// The shape rules that tile operations share. All throw CompileError with no line.

namespace tilewright {

/// One axis for each dimension of the buffer.
Region region_of(const Operand& operand);
/// The region of `size`, lined up with the trailing dimensions, at the operand's origin.
Region region_at(const Operand& operand, Exprs size);
/// Without the axes whose extent is the constant 1.
Region squeezed(Region region);
/// Drops unit axes, leading ones first, until `rank` axes or no unit axes are left.
Region squeezed_to(Region region, std::size_t rank);
/// Running backwards along one axis.
Region flipped(Region region, int axis);
/// The `extent` cells from `start` along one axis, `step` apart.
Region narrowed(Region region, int axis, const Expr& start, const Expr& extent,
                std::int64_t step = 1);
void set_extents(Region& region, const Exprs& extents);

/// Whether the extents can be equal when the kernel runs.
bool may_equal(const Expr& a, const Expr& b);
/// Pairs up the axes of an operation's regions. Where two extents may differ when the kernel runs,
/// it works on the smaller; but two whole dimensions must be equal, which takes a check.
class Pairing {
 public:
  /// Gives two axes whose extents may be equal the same extent.
  void join(Region& a, std::size_t a_axis, Region& b, std::size_t b_axis);
  /// Gives both regions the same axes, dropping unit ones if need be. False if they cannot agree.
  bool try_pair(Region& a, Region& b);
  void pair(Region& src, Region& dst);
  /// Gives every input the axes of `dst`.
  void broadcast(std::vector<Region>& inputs, Region& dst);

  /// The checks that have come up since the last call.
  std::vector<Check> take_checks() { return std::exchange(checks_, {}); }

 private:
  bool pair_in_order(Region& a, Region& b);

  std::vector<Check> checks_;
};

/// The smaller of two extents.
Expr common_extent(const Expr& a, const Expr& b);

/// The operation that copies cells in row-major order between regions with as many of them.
TileOp reshaped(const Region& src, const Region& dst);

/// False if the region is sure to leave its buffer.
bool may_fit(const Region& region);
void require_inside(const Region& region);
/// In [0, rank).
int normalize_axis(int axis, const Region& region);
/// As "A (64, 32)".
std::string describe(const Region& region);

}  // namespace tilewright
