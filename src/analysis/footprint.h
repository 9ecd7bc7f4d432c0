#pragma once

#include <map>
#include <vector>

#include "analysis/facts.h"
#include "tilewright/program.h"

namespace tilewright {

/// The cells from `low` up to but not including `high`, in every dimension.
struct Box {
  Exprs low;
  Exprs high;

  static Box whole(const Buffer& buffer);
  /// The smallest box around a region that is not empty.
  static Box around(const Region& region);
};

bool covers(const Box& outer, const Box& inner, const Facts& facts);
bool disjoint(const Box& a, const Box& b, const Facts& facts);

/// For each axis, which must move, a bound on its extent that is fit for the shape of a tile.
Exprs extent_bounds(const Region& region, const Facts& facts);

/// What some code does to memory, in terms of the variables defined outside it.
struct Footprint {
  using Boxes = std::map<Buffer, std::vector<Box>>;

  /// Every cell that it may read before writing it lies in one of these. No entry is empty.
  Boxes exposed;
  /// It is sure to write every cell of these that lies inside the buffer.
  Boxes written;
};

Footprint footprint(const Stmt& stmt, const Facts& facts);
Footprint footprint(const Block& block, const Facts& facts);

/// Turns the footprint of some code into that of `stmt` followed by it.
void prepend(const Stmt& stmt, Footprint& rest, const Facts& facts);
void add_exposed(Footprint& footprint, const Footprint::Boxes& reads, const Facts& facts);

}  // namespace tilewright
