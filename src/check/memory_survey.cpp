#include "check/memory_survey.h"

#include <algorithm>

#include "analysis/facts.h"
#include "check/vector_work.h"
#include "ir/text.h"
#include "ir/tile_ops.h"
#include "ir/traverse.h"

namespace tilewright::checker {
namespace {

/// What one vector instruction takes at a time, and one of the eight blocks in that.
constexpr std::int64_t kRepeatBytes = 256;
constexpr std::int64_t kBlockBytes = 32;

bool repeats(const Axis& axis) { return axis.step == 0 && !axis.extent.equals(1); }

bool covers_buffer(const Region& region) {
  int whole = 0;
  for (const Expr& extent : region.buffer->shape) whole += extent.equals(1) ? 1 : 0;
  for (const Axis& axis : region.axes) {
    if (axis.step == 0 || axis.extent.equals(1)) continue;
    whole += same(axis.extent, region.buffer->shape[axis.dim]) ? 1 : 0;
  }
  return whole == region.buffer.rank();
}

/// Whether the result may be written over this input.
bool gives_way(const TileOp& op, const Region& input) {
  return op.kind == TileOpKind::map &&
         size_of(input.buffer->dtype) >= size_of(op.output.buffer->dtype) &&
         std::none_of(input.axes.begin(), input.axes.end(), repeats);
}

}  // namespace

void MemoryPlan::Survey::run(const Launch& launch, const AscendOptions& options) {
  visit(launch.body, -1, nullptr);
  for (std::size_t i = 0; i < uses_.size(); ++i) {
    Item& item = plan_.items_[i];
    std::stable_sort(uses_[i].begin(), uses_[i].end(),
                     [](const Use& a, const Use& b) { return a.moment < b.moment; });
    mark_values(item, uses_[i]);
    for (const Use& use : uses_[i]) plan_.busy_.emplace(item.space, use.moment);
    item.live_buffered = item.live;
    // Where both kinds of core work, the compiler doubles the Cube's tiles alone.
    const bool eligible = item.space == Space::l1 || !placement_.takes_cube();
    choose_copies(item, uses_[i], options.multi_buffer && eligible);
  }
}

void MemoryPlan::Survey::visit(const Block& block, int parent, const For* loop) {
  std::vector<Location>& moments = plan_.moments_;
  const auto stretch = static_cast<int>(stretches_.size());
  stretches_.push_back({moments.size(), 0, parent, loop});
  for (const Stmt& stmt : block) {
    const auto* op = stmt.as<TileOp>();
    if (stmt.aliasing == Aliasing::begins) owners_[op->output.buffer] = owner(op->inputs[0].buffer);
    if (stmt.aliasing != Aliasing::none) continue;
    const std::size_t now = moments.size();
    moments.insert(moments.end(), 2, stmt.where);
    if (op != nullptr) visit_operation(stmt, stretch);

    const auto touch = [&](const Buffer& buffer, Effect effect) {
      if (const auto space = placement_.scalar_space(buffer)) {
        use(buffer, *space, {effect == Effect::reads ? now : now + 1, stretch, effect});
      }
    };
    for_each_expr(stmt, [&](const Expr& expr) {
      walk(expr, [&](const Expr& part) {
        if (part.is(ExprKind::load)) touch(part->buffer, Effect::reads);
      });
    });
    if (const auto* store = stmt.as<Store>()) touch(store->buffer, Effect::writes);

    const auto* inner = stmt.as<For>();
    const bool loops = inner != nullptr && sizes_(inner->stop - inner->start).value_or(2) > 1;
    for (const Block* child : children(stmt)) visit(*child, stretch, loops ? inner : nullptr);
  }
  stretches_[stretch].end = moments.size();
}

void MemoryPlan::Survey::visit_operation(const Stmt& stmt, int stretch) {
  const TileOp& op = *stmt.as<TileOp>();
  const Route& route = placement_.route(stmt);
  const std::size_t writing = plan_.moments_.size() - 1;
  const bool transfer = is_transfer(op);
  for (std::size_t i = 0; i < op.inputs.size(); ++i) {
    use(op.inputs[i].buffer, route.inputs[i].space,
        {gives_way(op, op.inputs[i]) ? writing - 1 : writing, stretch, Effect::reads, false,
         transfer && op.output.buffer.is_tensor()});
  }
  // An accumulator that is cleared under a condition is taken to be cleared on its first use.
  const Effect effect = op.accumulate.equals(1) || info(op.kind).always_reads_output ? Effect::reads
                        : !reads_output(op) && covers_buffer(op.output) ? Effect::overwrites
                                                                        : Effect::writes;
  const Buffer& output = op.output.buffer;
  const Space home = route.output.space;
  const bool loads = transfer && op.inputs[0].buffer.is_tensor();
  // Sums that the Vector cores work on leave L0C at once.
  const bool passing = home == Space::l0c && placement_.is_wanted_in(Space::ub, stmt, output);
  use(output, home, {writing, stretch, passing ? Effect::overwrites : effect, loads});
  for (const Space other : {Space::ub, Space::l1}) {
    if (other == home || !placement_.is_wanted_in(other, stmt, output)) continue;
    use(output, other, {writing, stretch, effect, loads});
  }
  add_scratch(stmt, route, stretch);
}

void MemoryPlan::Survey::add_scratch(const Stmt& stmt, const Route& route, int stretch) {
  const TileOp& op = *stmt.as<TileOp>();
  const auto add = [&](const std::string& purpose, Space space, Extents shape, int cell_bytes) {
    plan_.items_.push_back({purpose, {}, space, std::move(shape), cell_bytes, stmt.where, true});
    uses_.push_back({{plan_.moments_.size() - 1, stretch, Effect::overwrites}});
  };
  const Extents shape = extents(op.output);
  if (op.kind == TileOpKind::gemm) {
    const DType dtype = op.inputs[0].buffer->dtype;
    const std::int64_t depth =
        slice_depth(shape[0], shape[1], extents(op.inputs[0])[1], dtype, plan_.chip_);
    for (const int side : {0, 1}) {
      if (route.inputs[side].pipe == Pipe::m) continue;
      add("slices of " + op.inputs[side].buffer->name, side == 0 ? Space::l0a : Space::l0b,
          {2, shape[side], depth}, size_of(dtype));
    }
    return;
  }
  if (route.on_cube || shape.empty()) return;

  if (is_transfer(op)) {
    // The copy engines do not convert, so the cells pass through UB in the tensor's dtype.
    const Buffer& from = op.inputs[0].buffer;
    const Buffer& to = op.output.buffer;
    if (from->dtype == to->dtype || from.is_tensor() == to.is_tensor()) return;
    const bool in_place = to.is_tensor() && size_of(to->dtype) <= size_of(from->dtype);
    if (!in_place)
      add("scratch to convert", Space::ub, shape, size_of((from.is_tensor() ? from : to)->dtype));
    return;
  }

  // Work on tensors alone can be done in pieces of any size.
  const auto is_tile = [](const Route::Operand& operand) { return operand.space != Space::global; };
  if (!is_tile(route.output) && std::none_of(route.inputs.begin(), route.inputs.end(), is_tile))
    return;
  const VectorWork work(op);
  if (work.temporaries > 0) {
    add(work.widened ? cat("scratch to widen ", name(*work.widened)) : "scratch for the formula",
        Space::ub, shape, work.temporaries * work.width);
  }
  if (op.kind == TileOpKind::reduce) {
    // A long row is folded in half again and again.
    const bool along_rows = op.output.axes.back().step == 0;
    if (!along_rows || shape.back() * work.width > kRepeatBytes) {
      add("scratch to reduce", Space::ub, shape, std::max(work.width / (along_rows ? 2 : 1), 1));
    }
  }
  for (const Region& input : op.inputs) {
    if (op.kind != TileOpKind::map || input.axes.size() < 2 || !repeats(input.axes.back()))
      continue;
    Extents rows;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (input.axes[axis].step != 0) rows.push_back(shape[axis]);
    }
    if (!rows.empty())
      add("scratch to broadcast " + input.buffer->name, Space::ub, rows, kBlockBytes);
  }
}

Buffer MemoryPlan::Survey::owner(const Buffer& buffer) const {
  const auto found = owners_.find(buffer);
  return found == owners_.end() ? buffer : found->second;
}

void MemoryPlan::Survey::use(const Buffer& buffer, Space space, const Use& use) {
  if (space == Space::global) return;
  const Buffer tile = owner(buffer);
  const auto [entry, fresh] = item_of_.try_emplace({tile, space}, uses_.size());
  if (fresh) {
    const bool halved = space == Space::ub && plan_.divided_;
    plan_.items_.push_back({tile->name, tile, space, extents(Region::whole(tile)),
                            size_of(tile->dtype), tile->where, halved});
    uses_.emplace_back();
  }
  uses_[entry->second].push_back(use);
}

Extents MemoryPlan::Survey::extents(const Region& region) const {
  Extents result;
  for (const Axis& axis : region.axes) {
    std::optional<std::int64_t> extent = sizes_(axis.extent);
    if (!extent && axis.step != 0 && !region.buffer.is_tensor()) {
      extent = sizes_(region.buffer->shape[axis.dim]);
    }
    const std::int64_t bound = Facts().range(axis.extent).high;
    if (bound != INT64_MAX) extent = std::min(extent.value_or(bound), bound);
    result.push_back(std::max<std::int64_t>(extent.value_or(1), 0));
  }
  return result;
}

/// From the first use to the last, and all round any loop that the value has to outlast.
void MemoryPlan::Survey::mark_value(std::span<const Use> uses, std::vector<bool>& live) const {
  const std::size_t first = uses.front().moment;
  const std::size_t last = uses.back().moment;
  std::size_t begin = first;
  std::size_t end = last + 1;
  for (const Use& use : uses) {
    for (int at = use.stretch; at >= 0; at = stretches_[at].parent) {
      const Stretch& around = stretches_[at];
      const bool within = around.holds(first) && around.holds(last);
      if (around.loop == nullptr || (within && uses.front().effect != Effect::reads)) continue;
      begin = std::min(begin, around.begin);
      end = std::max(end, around.end);
    }
  }
  std::fill(live.begin() + begin, live.begin() + end, true);
}

/// A tile with a stated place is memory. Any other is a new value each time it is overwritten.
void MemoryPlan::Survey::mark_values(Item& item, std::span<const Use> uses) const {
  item.live.resize(plan_.moments_.size());
  const bool is_value = item.tile.defined() && item.tile->space == Space::automatic;
  for (std::size_t i = uses.size() - 1; is_value && i > 0; --i) {
    if (uses[i].effect == Effect::overwrites &&
        stretches_[uses[i].stretch].holds(uses.back().moment)) {
      mark_value(uses.subspan(i), item.live);
      uses = uses.first(i);
    }
  }
  mark_value(uses, item.live);
}

void MemoryPlan::Survey::choose_copies(Item& item, std::span<const Use> uses,
                                       bool automatic) const {
  if (item.space != Space::ub && item.space != Space::l1) return;
  for (const Use& use : uses) {
    int at = use.stretch;
    while (at >= 0 && stretches_[at].loop == nullptr) at = stretches_[at].parent;
    if (at < 0 || !(use.loads || use.stores)) continue;
    const Stretch& body = stretches_[at];
    // A tile that carries something from one iteration to the next has to stay one tile.
    const auto first = std::find_if(uses.begin(), uses.end(),
                                    [&](const Use& other) { return body.holds(other.moment); });
    const bool local = body.holds(uses.front().moment) && body.holds(uses.back().moment);
    if (first->effect == Effect::reads || (!local && first->effect != Effect::overwrites)) continue;
    const int stages = use.loads && body.loop->kind == LoopKind::pipelined ? body.loop->stages : 0;
    if (stages < 2 && !automatic) continue;
    item.staged |= stages > 1;
    item.copies = std::max({item.copies, stages, 2});
    std::fill(item.live_buffered.begin() + body.begin, item.live_buffered.begin() + body.end, true);
  }
}

}  // namespace tilewright::checker
