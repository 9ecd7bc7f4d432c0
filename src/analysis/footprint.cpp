#include "analysis/footprint.h"

#include <algorithm>

#include "analysis/linear.h"
#include "ir/tile_ops.h"
#include "ir/traverse.h"

namespace tilewright {
namespace {

/// More boxes for one buffer are not worth comparing with each other.
constexpr std::size_t kMaxBoxes = 8;
constexpr std::int64_t kLargestBound = INT16_MAX;

Box at_point(const Exprs& indices) {
  Box box{indices, indices};
  for (Expr& high : box.high) high = high + 1;
  return box;
}

bool depends(const Box& box, std::size_t dim, const std::function<bool(const Expr&)>& matches) {
  return contains(box.low[dim], matches) || contains(box.high[dim], matches);
}

/// Gives up on the dimensions whose bounds hold a matching node.
void forget(Footprint& footprint, const std::function<bool(const Expr&)>& matches) {
  for (auto& [buffer, boxes] : footprint.exposed) {
    for (Box& box : boxes) {
      for (int dim = 0; dim < buffer.rank(); ++dim) {
        if (!depends(box, dim, matches)) continue;
        box.low[dim] = to_index(0);
        box.high[dim] = buffer->shape[dim];
      }
    }
  }
  for (auto& [buffer, boxes] : footprint.written) {
    std::erase_if(boxes, [&](const Box& box) {
      for (std::size_t dim = 0; dim < box.low.size(); ++dim) {
        if (depends(box, dim, matches)) return true;
      }
      return false;
    });
  }
}

bool any_covers(const Footprint::Boxes& all, const Buffer& buffer, const Box& box,
                const Facts& facts) {
  const auto found = all.find(buffer);
  if (found == all.end()) return false;
  return std::any_of(found->second.begin(), found->second.end(), [&](const Box& outer) {
    return covers(outer, Box::whole(buffer), facts) || covers(outer, box, facts);
  });
}

/// Takes off an end of `box` that `written` spans, so that parts which add up can cover it.
void trim(Box& box, const Box& written, const Facts& facts) {
  for (std::size_t dim = 0; dim < box.low.size(); ++dim) {
    if (!written.low[dim].as_int() || !written.high[dim].as_int()) continue;
    Box start = box;
    Box end = box;
    start.high[dim] = written.high[dim];
    end.low[dim] = written.low[dim];
    if ((box.low[dim] < written.high[dim]).equals(1) && covers(written, start, facts)) {
      box.low[dim] = written.high[dim];
    } else if ((written.low[dim] < box.high[dim]).equals(1) && covers(written, end, facts)) {
      box.high[dim] = written.low[dim];
    }
  }
}

void add_written(Footprint& footprint, const Buffer& buffer, const Box& box, const Facts& facts) {
  if (any_covers(footprint.written, buffer, box, facts)) return;
  std::vector<Box>& boxes = footprint.written[buffer];
  std::erase_if(boxes, [&](const Box& old) { return covers(box, old, facts); });
  if (boxes.size() < kMaxBoxes) boxes.push_back(box);
}

/// The bound at the iteration where it is least, or greatest. Undefined if it is not linear.
Expr extreme(const Expr& bound, const For& loop, bool greatest) {
  const auto stride = constant_stride_in(bound, loop.var);
  if (!stride) return {};
  const Expr at = (*stride > 0) == greatest ? loop.stop - 1 : loop.start;
  return Linear::of(substitute(bound, {{loop.var, at}})).expr();
}

Box swept(Box box, const For& loop) {
  for (std::size_t dim = 0; dim < box.low.size(); ++dim) {
    const Expr low = extreme(box.low[dim], loop, false);
    const Expr high = extreme(box.high[dim], loop, true);
    if (!low.defined() || !high.defined()) continue;
    box.low[dim] = low;
    box.high[dim] = high;
  }
  return box;
}

/// Whether the box's positions in all iterations add up to `swept`, with no gaps.
bool tiles_evenly(const Box& box, const For& loop, const Facts& facts) {
  int moving = 0;
  for (std::size_t dim = 0; dim < box.low.size(); ++dim) {
    if (!uses(box.low[dim], loop.var) && !uses(box.high[dim], loop.var)) continue;
    const auto stride = constant_stride_in(box.low[dim], loop.var);
    if (!stride || !facts.equal(box.high[dim] - box.low[dim], std::abs(*stride))) return false;
    ++moving;
  }
  return moving == 1 || (moving == 0 && facts.proves(loop.start < loop.stop));
}

Footprint of_loop(const For& header, const Block& body, const Facts& facts) {
  Footprint result = footprint(body, facts.with_range(header.var, header.start, header.stop));
  for (auto& [buffer, boxes] : result.written) {
    std::erase_if(boxes, [&](const Box& box) { return !tiles_evenly(box, header, facts); });
  }
  for (Footprint::Boxes* all : {&result.exposed, &result.written}) {
    for (auto& [buffer, boxes] : *all) {
      for (Box& box : boxes) box = swept(box, header);
    }
  }
  forget(result, [&](const Expr& node) { return same(node, header.var); });
  return result;
}

Footprint of_branch(const Stmt& stmt, const If& branch, const Facts& facts) {
  Footprint result = footprint(branch.then_body, facts.inside(stmt, 0));
  const Footprint other = footprint(branch.else_body, facts.inside(stmt, 1));
  for (auto& entry : result.written) {
    std::erase_if(entry.second, [&](const Box& box) {
      return !any_covers(other.written, entry.first, box, facts);
    });
  }
  add_exposed(result, other.exposed, facts);
  return result;
}

bool has_gaps(const Region& region) {
  return std::any_of(region.axes.begin(), region.axes.end(),
                     [](const Axis& axis) { return std::abs(axis.step) > 1; });
}

/// A broadcast axis with no cells empties the region, but not the box around it.
bool fills_its_box(const TileOp& op, const Facts& facts) {
  const auto filled = [&](const Axis& axis) {
    return axis.step != 0 || op.kind == TileOpKind::reduce || facts.proves(axis.extent > 0);
  };
  return !has_gaps(op.output) && std::all_of(op.output.axes.begin(), op.output.axes.end(), filled);
}

}  // namespace

Box Box::whole(const Buffer& buffer) { return {Exprs(buffer.rank(), to_index(0)), buffer->shape}; }

Box Box::around(const Region& region) {
  Box box = at_point(region.origin);
  for (const Axis& axis : region.axes) {
    if (axis.step == 0) continue;
    Expr& end = axis.step > 0 ? box.high[axis.dim] : box.low[axis.dim];
    end = Linear::of(end + (axis.extent - 1) * axis.step).expr();
  }
  return box;
}

bool covers(const Box& outer, const Box& inner, const Facts& facts) {
  const auto at_most = [&](const Expr& a, const Expr& b) {
    return same(a, b) || facts.proves(a <= b);
  };
  for (std::size_t dim = 0; dim < outer.low.size(); ++dim) {
    if (!at_most(outer.low[dim], inner.low[dim]) || !at_most(inner.high[dim], outer.high[dim])) {
      return false;
    }
  }
  return true;
}

bool disjoint(const Box& a, const Box& b, const Facts& facts) {
  for (std::size_t dim = 0; dim < a.low.size(); ++dim) {
    if (facts.proves(a.high[dim] <= b.low[dim] || b.high[dim] <= a.low[dim])) return true;
  }
  return false;
}

Exprs extent_bounds(const Region& region, const Facts& facts) {
  Exprs bounds;
  for (const Axis& axis : region.axes) {
    const std::int64_t most = std::max<std::int64_t>(facts.range(axis.extent).high, 0);
    const Expr& whole = region.buffer->shape[axis.dim];
    // A bound that is merely the range of a dtype says nothing.
    const bool known = most < kLargestBound && (region.clipped || !whole.as_int());
    bounds.push_back(known ? to_index(most) : whole.as_int() ? min(whole, most) : whole);
  }
  return bounds;
}

void add_exposed(Footprint& footprint, const Footprint::Boxes& reads, const Facts& facts) {
  for (const auto& [buffer, boxes] : reads) {
    for (const Box& box : boxes) {
      if (any_covers(footprint.exposed, buffer, box, facts)) continue;
      std::vector<Box>& known = footprint.exposed[buffer];
      std::erase_if(known, [&](const Box& old) { return covers(box, old, facts); });
      known.push_back(box);
      if (known.size() > kMaxBoxes) known = {Box::whole(buffer)};
    }
  }
}

void prepend(const Stmt& stmt, Footprint& rest, const Facts& facts) {
  const Exprs defined = defined_variables(stmt);
  if (!defined.empty()) {
    const ExprSet gone(defined.begin(), defined.end());
    forget(rest, [&](const Expr& node) { return gone.contains(node); });
  }
  const Footprint first = footprint(stmt, facts);
  for (const auto& [buffer, boxes] : first.written) {
    for (const Box& box : boxes) add_written(rest, buffer, box, facts);
    const auto read = rest.exposed.find(buffer);
    if (read == rest.exposed.end()) continue;
    std::erase_if(read->second, [&](const Box& box) {
      return any_covers(first.written, read->first, box, facts);
    });
    for (Box& box : read->second) {
      for (const Box& written : boxes) trim(box, written, facts);
    }
    if (read->second.empty()) rest.exposed.erase(read);
  }
  add_exposed(rest, first.exposed, facts);
}

Footprint footprint(const Stmt& stmt, const Facts& facts) {
  Footprint result;
  Footprint::Boxes reads;
  const auto read_region = [&](const Region& r) { reads[r.buffer].push_back(Box::around(r)); };
  if (const auto* loop = stmt.as<For>()) {
    result = of_loop(*loop, loop->body, facts);
  } else if (const auto* vector = stmt.as<VectorLoop>()) {
    result = of_loop({vector->var, to_index(0), vector->stop}, vector->body, facts);
  } else if (const auto* branch = stmt.as<If>()) {
    result = of_branch(stmt, *branch, facts);
  } else if (const auto* op = stmt.as<TileOp>()) {
    for_each_read(*op, read_region);
    if (fills_its_box(*op, facts)) result.written[op->output.buffer] = {Box::around(op->output)};
  } else if (const auto* store = stmt.as<Store>()) {
    result.written[store->buffer] = {at_point(store->indices)};
  } else if (const auto* print = stmt.as<Print>()) {
    read_region(print->region);
  } else {
    for (const Block* body : children(stmt)) result = footprint(*body, facts);
  }
  for_each_expr(stmt, [&](const Expr& expr) {
    if (!expr->reads) return;
    walk(expr, [&](const Expr& node) {
      if (node.is(ExprKind::load)) reads[node->buffer].push_back(at_point(node->operands));
    });
  });
  // An index that is itself loaded means different things at different times.
  Footprint own{std::move(reads), std::move(result.written)};
  forget(own, [](const Expr& node) { return node.is(ExprKind::load); });
  result.written = std::move(own.written);
  add_exposed(result, own.exposed, facts);
  return result;
}

Footprint footprint(const Block& block, const Facts& facts) {
  Footprint result;
  for (auto stmt = block.rbegin(); stmt != block.rend(); ++stmt) prepend(*stmt, result, facts);
  return result;
}

}  // namespace tilewright
