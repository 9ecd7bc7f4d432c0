#include <algorithm>

#include "analysis/effects.h"
#include "analysis/footprint.h"
#include "passes/passes.h"
#include "targets/cuda/passes.h"

namespace tilewright::cuda {
namespace {

constexpr std::int64_t kMaxStages = 8;
/// Left for reductions between warps, and for rounding.
constexpr std::int64_t kSpareBytes = 3 << 10;

std::int64_t fixed_bytes(const Buffer& tile) {
  return tile.storage_size().as_int().value_or(0) * size_of(tile->dtype);
}

class Pipeliner {
 public:
  Pipeliner(const Block& body, const Launch& launch, std::int64_t shared_bytes)
      : uses_(count_uses(body)),
        written_(Effects(launch.body).writes),
        room_(shared_bytes - kSpareBytes) {
    walk(body, [&](const Stmt& stmt) {
      const auto* op = stmt.as<TileOp>();
      if (op == nullptr || op->kind != TileOpKind::gemm) return;
      for (const Region& input : op->inputs) {
        if (!input.buffer.is_tensor() && operands_.insert(input.buffer).second) {
          room_ -= fixed_bytes(input.buffer);
        }
      }
    });
  }

  void rewrite(Stmt stmt, const Facts& facts, Block& out) {
    auto* loop = stmt.as<For>();
    if (loop != nullptr && loop->kind == LoopKind::pipelined && loop->stages > 1) {
      const std::vector<std::size_t> copies = early_copies(*loop, facts.inside(stmt));
      if (const std::int64_t stages = reserve(*loop, copies); stages > 1) {
        stage(*loop, copies, stages, stmt.where, out);
      }
    }
    out.push_back(std::move(stmt));
  }

 private:
  /// The places in the loop's body of the copies that may run some iterations early.
  [[nodiscard]] std::vector<std::size_t> early_copies(const For& loop, const Facts& facts) const {
    std::vector<std::size_t> places;
    const Effects body(loop.body);
    const std::map<Buffer, int> uses = count_uses(loop.body);
    const Footprint::Boxes exposed = footprint(loop.body, facts).exposed;
    for (std::size_t i = 0; i < loop.body.size(); ++i) {
      const auto* op = loop.body[i].as<TileOp>();
      if (op == nullptr || op->kind != TileOpKind::copy || !op->value.is(ExprKind::element))
        continue;
      const Region& source = op->inputs[0];
      const Buffer& tile = op->output.buffer;
      const auto writes_tile = [&](const Stmt& other) {
        return Effects(other).writes.contains(tile);
      };
      // A check in the loop would come too late for it.
      const bool safe = (source.clipped || facts.proves(is_inside(source))) &&
                        facts.proves(is_inside(op->output));
      const auto is_defined_inside = [&](const Expr& var) { return body.defines.contains(var); };
      if (source.buffer.is_tensor() && !written_.contains(source.buffer) && safe &&
          !tile.is_tensor() && fixed_bytes(tile) > 0 && !tile.is_blocked() &&
          tile.rank() < kMaxRank && uses_.contains(tile) && uses.at(tile) == uses_.at(tile) &&
          !exposed.contains(tile) && std::ranges::count_if(loop.body, writes_tile) == 1 &&
          std::ranges::none_of(Effects(loop.body[i]).uses, is_defined_inside)) {
        places.push_back(i);
      }
    }
    return places;
  }

  /// Returns the stages that fit, and takes their room.
  std::int64_t reserve(const For& loop, const std::vector<std::size_t>& copies) {
    std::int64_t bytes = 0;
    std::int64_t room = room_;
    for (const std::size_t place : copies) {
      const Buffer& tile = loop.body[place].as<TileOp>()->output.buffer;
      bytes += fixed_bytes(tile);
      if (operands_.contains(tile)) room += fixed_bytes(tile);
    }
    if (bytes == 0) return 0;
    const std::int64_t stages = std::min({std::int64_t{loop.stages}, kMaxStages, room / bytes,
                                          loop.stop.as_int().value_or(kMaxStages)});
    if (stages > 1) room_ = room - stages * bytes;
    return stages;
  }

  static void stage(For& loop, const std::vector<std::size_t>& copies, std::int64_t stages,
                    Location where, Block& out) {
    for (const std::size_t place : copies) {
      const Buffer tile = loop.body[place].as<TileOp>()->output.buffer;
      add_slots(loop.body, tile, stages, loop.var % stages);
    }
    Block fetches;
    for (auto place = copies.rbegin(); place != copies.rend(); ++place) {
      fetches.insert(fetches.begin(), std::move(loop.body[*place]));
      loop.body.erase(loop.body.begin() + *place);
    }
    const auto fetch = [&](const Expr& iteration) {
      Block copy = fetches;
      substitute(copy, {{loop.var, iteration}});
      const Stmt scope{Scope{ScopeKind::pipe, "copy", std::move(copy)}, where};
      return Block{{If{iteration < loop.stop, {scope}}, where},
                   thread_signal(SignalKind::set_flag, where)};
    };
    // An earlier run of the loop may still be reading the slots.
    out.push_back(thread_signal(SignalKind::pipe_barrier, where));
    const Expr early = variable("stage");
    out.push_back(
        {For{early, to_index(0), to_index(stages - 1), LoopKind::serial, fetch(early)}, where});

    // The barrier publishes this iteration's slot, and frees that of the one before.
    Block head = fetch(loop.var + (stages - 1));
    head.insert(head.begin(), {thread_signal(SignalKind::wait_flag, where, stages - 2),
                               thread_signal(SignalKind::pipe_barrier, where)});
    loop.body.insert(loop.body.begin(), head.begin(), head.end());
  }

  /// Replaces a tile by one slot of a new tile.
  static void add_slots(Block& body, const Buffer& tile, std::int64_t count, const Expr& slot) {
    BufferNode node = *tile;
    node.shape.insert(node.shape.begin(), count);
    node.layout.clear();
    const Buffer slots(std::move(node));
    const auto in_slot = [&](Exprs indices) {
      indices.insert(indices.begin(), slot);
      return indices;
    };
    for_each_block(body, [&](Block& block) {
      for (Stmt& stmt : block) {
        for_each_expr(stmt, [&](Expr& expr) {
          expr = tilewright::rewrite(expr, [&](const Expr& part) {
            const bool moves = part.is(ExprKind::load) && part->buffer == tile;
            return moves ? load(slots, in_slot(part->operands)) : part;
          });
        });
        for_each_region(stmt, [&](Region& region) {
          if (!(region.buffer == tile)) return;
          region.buffer = slots;
          region.origin = in_slot(region.origin);
          for (Axis& axis : region.axes) ++axis.dim;
        });
      }
    });
  }

  std::map<Buffer, int> uses_;
  std::set<Buffer> written_;
  std::set<Buffer> operands_;
  std::int64_t room_;
};

}  // namespace

void pipeline_loops(Block& body, const Facts& facts, const Launch& launch,
                    std::int64_t shared_bytes) {
  Pipeliner pipeliner(body, launch, shared_bytes);
  rewrite_statements(body, facts, [&](Stmt stmt, const Facts& known, Block& out) {
    pipeliner.rewrite(std::move(stmt), known, out);
  });
}

}  // namespace tilewright::cuda
