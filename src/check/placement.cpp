#include "check/placement.h"

#include <algorithm>
#include <array>

#include "analysis/effects.h"
#include "ir/traverse.h"

namespace tilewright::checker {
namespace {

using enum Space;

constexpr std::array<std::string_view, kPipes> kPipeNames{"S",    "V",    "M",  "MTE1",
                                                          "MTE2", "MTE3", "FIX"};

bool is_cube_space(Space space) { return space != global && space != ub; }

Pipe pipe_between(Space from, Space to) {
  if (from == global) return Pipe::mte2;
  if (from == l0c) return Pipe::fix;
  if (to == global || (from == ub && to == l1)) return Pipe::mte3;
  return from == ub ? Pipe::v : Pipe::mte1;
}

}  // namespace

std::string_view name(Pipe pipe) { return kPipeNames[static_cast<int>(pipe)]; }

std::optional<Pipe> parse_pipe(std::string_view name) {
  constexpr std::string_view kPrefix = "PIPE_";
  if (!name.starts_with(kPrefix)) return std::nullopt;
  const auto found = std::find(kPipeNames.begin(), kPipeNames.end(), name.substr(kPrefix.size()));
  if (found == kPipeNames.end()) return std::nullopt;
  return static_cast<Pipe>(found - kPipeNames.begin());
}

bool is_transfer(const TileOp& op) {
  using enum TileOpKind;
  if (op.inputs.size() != 1) return false;
  // Only a copy is clipped, so this is one that applies ReLU on the way.
  if (op.kind == map) return op.output.clipped || op.inputs[0].clipped;
  return op.kind == copy || op.kind == pack || op.kind == reshape ||
         (op.kind == atomic_add && op.output.buffer.is_tensor());
}

bool is_fill(const TileOp& op) {
  return op.kind == TileOpKind::map && op.inputs.empty() &&
         !contains(op.value, [](const Expr& part) { return part.is(ExprKind::position); });
}

Placement::Placement(const Launch& launch) : mixed_(is_mixed(launch)) {
  survey(launch.body, {});
  walk(launch.body, [&](const Stmt& stmt) { note_uses(stmt); });
  walk(launch.body, [&](const Stmt& stmt) {
    if (stmt.as<TileOp>() == nullptr) return;
    const Route& route = routes_[&stmt] = find_route(stmt);
    if (stmt.aliasing == Aliasing::none) (route.on_cube ? uses_cube_ : uses_vector_) = true;
  });
}

void Placement::survey(const Block& block, Context context) {
  for (const Stmt& stmt : block) {
    Context inner = contexts_[&stmt] = context;
    if (const auto* scope = stmt.as<Scope>()) {
      if (scope->kind == ScopeKind::pipe) {
        inner.pipe = parse_pipe(scope->pipe);
      } else {
        inner.scope = scope->kind;
      }
    }
    for (const Block* child : children(stmt)) survey(*child, inner);
  }
}

void Placement::note_uses(const Stmt& stmt) {
  if (stmt.aliasing != Aliasing::none || !children(stmt).empty()) return;
  const auto* op = stmt.as<TileOp>();
  if (op == nullptr) {
    if (stmt.as<Print>() != nullptr) return;
    for (const Access& access : element_accesses({stmt}))
      homes_[seen_by(stmt, access.buffer)].insert(ub);
    return;
  }
  operands_.insert(op->output.buffer);
  for (const Region& input : op->inputs) operands_.insert(input.buffer);
  if (op->kind == TileOpKind::gemm) {
    for (const Region& input : op->inputs) homes_[seen_by(stmt, input.buffer)].insert(l1);
    homes_[seen_by(stmt, op->output.buffer)].insert(l0c);
  } else if (!is_transfer(*op) && !is_fill(*op)) {
    for (const Region& input : op->inputs) homes_[seen_by(stmt, input.buffer)].insert(ub);
    homes_[seen_by(stmt, op->output.buffer)].insert(ub);
  }
}

Space Placement::choose(const Stmt& stmt, const Buffer& buffer,
                        std::initializer_list<Space> wanted) const {
  if (buffer->space != automatic) return buffer->space;
  if (const auto homes = homes_.find(seen_by(stmt, buffer)); homes != homes_.end()) {
    for (const Space space : wanted) {
      if (homes->second.contains(space)) return space;
    }
  }
  return *std::rbegin(wanted);
}

bool Placement::is_wanted_in(Space space, const Stmt& stmt, const Buffer& tile) const {
  return tile->space == automatic && choose(stmt, tile, {space, automatic}) == space;
}

std::optional<Space> Placement::scalar_space(const Buffer& buffer) const {
  if (buffer->space != automatic) return buffer->space;
  if (buffer.storage_size().equals(1) && !operands_.contains(buffer)) return std::nullopt;
  return ub;
}

Route Placement::find_route(const Stmt& stmt) const {
  const TileOp& op = *stmt.as<TileOp>();
  const Buffer& output = op.output.buffer;
  // For a tile that is only ever copied.
  const Space plain = scope(stmt) == ScopeKind::cube ? l1 : ub;
  Route route{};
  if (op.kind == TileOpKind::gemm) {
    for (const Region& input : op.inputs) {
      const Space space = choose(stmt, input.buffer, {l1});
      route.inputs.push_back(
          {space, space == l0a || space == l0b ? Pipe::m : pipe_between(space, l0a)});
    }
    route.output = {choose(stmt, output, {l0c}), output.is_tensor() ? Pipe::fix : Pipe::m};
    route.pipe = Pipe::m;
  } else if (is_transfer(op)) {
    const Space from = choose(stmt, op.inputs[0].buffer, {ub, l0c, l1, plain});
    const Space to = choose(stmt, output, {ub, l1, plain});
    route.pipe = pipe_between(from, to);
    route.inputs = {{from, route.pipe}};
    route.output = {to, from == global && to == global ? Pipe::mte3 : route.pipe};
  } else {
    for (const Region& input : op.inputs) {
      const Space space = choose(stmt, input.buffer, {ub});
      route.inputs.push_back({space, space == global ? Pipe::mte2 : Pipe::v});
    }
    const Space to =
        is_fill(op) ? choose(stmt, output, {ub, l0c, l1, plain}) : choose(stmt, output, {ub});
    route.pipe = !is_fill(op) || !is_cube_space(to) ? Pipe::v : to == l0c ? Pipe::m : Pipe::mte2;
    route.output = {to, to == global ? Pipe::mte3 : route.pipe};
  }
  const auto in_cube = [](const Route::Operand& operand) { return is_cube_space(operand.space); };
  if (route.pipe == Pipe::v) return route;
  route.on_cube =
      route.pipe == Pipe::m ||
      in_cube(route.inputs.empty() || route.inputs[0].space == global ? route.output
                                                                      : route.inputs[0]);
  return route;
}

}  // namespace tilewright::checker
