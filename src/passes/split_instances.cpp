#include <algorithm>

#include "ir/traverse.h"
#include "passes/passes.h"

namespace tilewright {
namespace {

bool orders_pipes(const Stmt& stmt) {
  const auto* signal = stmt.as<Signal>();
  return signal != nullptr &&
         (signal->kind == SignalKind::set_flag || signal->kind == SignalKind::wait_flag ||
          signal->kind == SignalKind::pipe_barrier);
}

/// What an instance runs that skips the scopes of one kind.
Block without(Block body, ScopeKind skipped) {
  for_each_block(body, [&](Block& block) {
    Block flat;
    for (Stmt& stmt : block) {
      if (auto* scope = stmt.as<Scope>()) {
        if (scope->kind != skipped) std::ranges::move(scope->body, std::back_inserter(flat));
      } else if (!orders_pipes(stmt)) {
        flat.push_back(std::move(stmt));
      }
    }
    block = std::move(flat);
  });
  return body;
}

}  // namespace

void split_instances(Launch& launch) {
  Block cube = without(launch.body, ScopeKind::vector);
  if (!is_mixed(launch)) {
    launch.body = std::move(cube);
    return;
  }
  substitute(cube, {{launch.sub_block, to_index(0)}});
  Block vector = without(std::move(launch.body), ScopeKind::cube);
  launch.body = {{Scope{ScopeKind::cube, "", std::move(cube)}, launch.where},
                 {Scope{ScopeKind::vector, "", std::move(vector)}, launch.where}};
}

std::vector<Block*> instance_bodies(Launch& launch) {
  if (!is_mixed(launch)) return {&launch.body};
  return {&launch.body[0].as<Scope>()->body, &launch.body[1].as<Scope>()->body};
}

}  // namespace tilewright
