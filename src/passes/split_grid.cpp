#include "ir/traverse.h"
#include "passes/passes.h"

namespace tilewright {
namespace {

constexpr std::size_t kMaxGridRank = 5;

/// The first `n` such that the body computes `block % n`.
Expr period_of(const Expr& block, const Block& body) {
  Expr period;
  walk(body, [&](const Stmt& stmt) {
    for_each_expr(stmt, [&](const Expr& expr) {
      walk(expr, [&](const Expr& node) {
        if (!period.defined() && node.is(Op::floormod) && same(node->operands[0], block)) {
          period = node->operands[1];
        }
      });
    });
  });
  return period;
}

bool split_last(const Program& program, Launch& launch) {
  const Expr block = launch.blocks.back();
  const Expr extent = launch.grid.back();
  const Expr written = period_of(block, launch.body);
  if (!written.defined() || written->reads) return false;

  const Facts facts(program, launch);
  const Expr period = Facts().simplify(written);
  const Expr count = Facts().simplify(
      period.as_int() ? floordiv(extent, period) : substitute(extent, {{period, to_index(1)}}));
  if (!same(Facts().simplify(count * period), extent) || period.equals(1) ||
      !facts.proves(period >= 0)) {
    return false;
  }
  const Expr low = variable(block->name + "_low");
  const Expr high = variable(block->name + "_high");
  substitute(
      launch.body,
      {{block % written, low}, {floordiv(block, written), high}, {block, high * period + low}});
  launch.blocks.back() = low;
  launch.grid.back() = period;
  launch.blocks.push_back(high);
  launch.grid.push_back(count);
  return true;
}

}  // namespace

void split_grid(const Program& program, Launch& launch) {
  while (launch.grid.size() < kMaxGridRank && split_last(program, launch)) {
  }
}

}  // namespace tilewright
