#pragma once

#include <set>
#include <vector>

#include "ir/traverse.h"

namespace tilewright {

/// A load or a store of one element.
struct Access {
  Buffer buffer;
  Exprs indices;
  bool writes = false;
};

/// The element accesses of some code, in order. Tile operations have none.
std::vector<Access> element_accesses(const Block& block);

/// How many statements touch each buffer. A vector loop counts as one.
std::map<Buffer, int> count_uses(const Block& block);

/// What a statement touches, in whole buffers and variables.
struct Effects {
  Effects() = default;
  explicit Effects(const Stmt& stmt);
  explicit Effects(const Block& block);

  void add(const Effects& other);

  std::set<Buffer> reads;
  std::set<Buffer> writes;
  ExprSet uses;
  /// Every variable bound in it, at any depth.
  ExprSet defines;
  /// It signals or prints.
  bool ordered = false;
  /// It is a Check, which guards what follows.
  bool guards = false;
};

/// Whether `second`, which follows `first`, may run before it instead.
bool can_overtake(const Effects& second, const Effects& first);

/// Whether the expression has one value throughout code with these effects.
bool is_invariant(const Expr& expr, const Effects& effects);
bool is_invariant(const Region& region, const Effects& effects);

/// The condition that an element, or every cell of a region that is not empty, is in its buffer.
Expr is_inside(const Buffer& buffer, const Exprs& indices);
Expr is_inside(const Region& region);

}  // namespace tilewright
