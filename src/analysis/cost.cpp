#include "analysis/cost.h"

#include <algorithm>

#include "analysis/lanes.h"
#include "ir/scalar_ops.h"

namespace tilewright {
namespace {

/// For a trip count that is known only once the block runs.
constexpr std::int64_t kTypicalTrips = 256;
/// A tensor is seldom in the nearest cache.
constexpr double kMissCost = 2;
constexpr double kRowsPerRead = 8;
constexpr double kGatherCostPerLane = 2;
constexpr double kScatterCostPerLane = 3;

double tensors_of(const Stmt& stmt) {
  if (!children(stmt).empty() || stmt.as<Prefetch>() != nullptr) return 0;
  return static_cast<double>(std::ranges::count_if(buffers_of({stmt}), &Buffer::is_tensor));
}

class BlockCost {
 public:
  BlockCost(const Program& program, int lanes) : lanes_(lanes) {
    for (const Expr& scalar : program.scalars()) scalars_.insert(scalar);
  }

  [[nodiscard]] Expr of(const Block& block, const Facts& facts) const {
    Expr total = constant(DType::float64, 0);
    double own = 0;
    for (const Stmt& stmt : block) {
      own += own_cost(stmt) + kMissCost * tensors_of(stmt);
      if (total->size < kMaxSize) {
        if (const Expr nested = inside(stmt, facts); nested.defined()) total = total + nested;
      }
    }
    return total + own;
  }

 private:
  static constexpr std::int64_t kMaxSize = 256;

  [[nodiscard]] Expr inside(const Stmt& stmt, const Facts& facts) const {
    if (const auto* loop = stmt.as<For>()) {
      return count(loop->stop - loop->start, facts) * of(loop->body, facts.inside(stmt));
    }
    if (const auto* loop = stmt.as<VectorLoop>()) {
      const int width = std::max(lanes_, loop->narrow_lanes);
      return (count(loop->stop, facts) / width + 1) * of(loop->steady, facts.inside(stmt));
    }
    if (const auto* op = stmt.as<TileOp>()) {
      Expr cells = constant(DType::float64, 0) + 1.0 / lanes_;
      for (const Axis& axis : op->output.axes) cells = cells * count(axis.extent, facts);
      if (op->kind != TileOpKind::gemm) return cells;
      // Two multiplications a cycle, on whole words; and B costs as much as a few more rows.
      const DType dtype = op->inputs[1].buffer->dtype;
      const double per_word = dtype == DType::float16 ? 1 : 4.0 / size_of(dtype);
      return (cells + count(op->output.axes[1].extent, facts) * (kRowsPerRead / lanes_)) *
             count(op->inputs[0].axes[1].extent, facts) / (2 * per_word);
    }
    const std::vector<const Block*> blocks = children(stmt);
    return blocks.empty() ? Expr() : of(*blocks[0], facts);
  }

  /// As in the first block and iteration, where that can be told from the scalars.
  [[nodiscard]] Expr count(const Expr& extent, const Facts& facts) const {
    bool known = true;
    const Expr first = rewrite(facts.simplify(extent), [&](const Expr& node) {
      if (!node.is(ExprKind::variable) || scalars_.contains(node)) return node;
      known = known && is_integer(node.dtype()) && facts.range(node).low == 0;
      return constant(node.dtype(), 0);
    });
    const std::int64_t most = facts.range(extent).high;
    const Expr guess = most == INT64_MAX ? kTypicalTrips : std::min<std::int64_t>(most, 1024);
    return cast(max(known && first->size < kMaxSize ? first : guess, 1), DType::float64);
  }

  int lanes_;
  ExprSet scalars_;
};

}  // namespace

double own_cost(const Stmt& stmt, const Expr& var, const ExprSet& varying, int lanes,
                const Facts& facts) {
  const auto access = [&](const Buffer& buffer, const Exprs& indices, double per_lane) {
    if (!var.defined()) return 1.0;
    const std::optional<Expr> stride = lane_stride(buffer, indices, var, varying, facts);
    if (stride && (stride->equals(1) || (stride->equals(0) && per_lane == kGatherCostPerLane))) {
      return 1.0;
    }
    // A small stride takes whole vectors and a shuffle for each.
    const std::int64_t step = stride ? stride->as_int().value_or(0) : 0;
    const bool shuffled = step == -1 || (2 <= step && step <= lanes / 2);
    return shuffled ? 2.0 * static_cast<double>(std::abs(step)) : per_lane * lanes;
  };
  double total = stmt.as<Accumulate>() != nullptr || stmt.as<Check>() != nullptr ? 1 : 0;
  const std::function<void(const Expr&)> add = [&](const Expr& expr) {
    if (expr.is(ExprKind::load)) total += access(expr->buffer, expr->operands, kGatherCostPerLane);
    // Index arithmetic folds into addresses and masks.
    const bool index = expr.is(ExprKind::call) && !expr->reads && !expr->wraps() &&
                       expr->operands.back().dtype() == DType::int64;
    if (expr.is(ExprKind::call) && !index) total += info(expr->op).cost;
    for (const Expr& operand : expr->operands) {
      if (operand->reads || (!index && !expr.is(ExprKind::load))) add(operand);
    }
  };
  if (const auto* store = stmt.as<Store>()) {
    total += access(store->buffer, store->indices, kScatterCostPerLane);
  }
  for_each_expr(stmt, add);
  return total;
}

VectorLoop& slowest_beside(VectorLoop& loop, Block& block) {
  const auto cost_of = [](const VectorLoop& candidate) {
    double total = 0;
    walk(candidate.steady, [&](const Stmt& stmt) { total += own_cost(stmt); });
    return total;
  };
  VectorLoop* slowest = &loop;
  for (Stmt& stmt : block) {
    auto* other = stmt.as<VectorLoop>();
    if (other != nullptr && same(other->stop, loop.stop) && cost_of(*other) > cost_of(*slowest)) {
      slowest = other;
    }
  }
  return *slowest;
}

Expr block_cost(const Program& program, const Launch& launch, int lanes) {
  return BlockCost(program, lanes).of(launch.body, Facts(program, launch));
}

}  // namespace tilewright
