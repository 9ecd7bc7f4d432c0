#include "analysis/in_place.h"

#include <algorithm>
#include <utility>

#include "analysis/effects.h"
#include "analysis/facts.h"

namespace tilewright {
namespace {

/// The statement as a store that is skipped only outside its tensor.
const Store* as_sure_store(const Stmt& stmt) {
  const auto* branch = stmt.as<If>();
  if (branch == nullptr) return stmt.as<Store>();
  const bool single = branch->then_body.size() == 1 && branch->else_body.empty();
  const Store* store = single ? branch->then_body[0].as<Store>() : nullptr;
  if (store == nullptr) return nullptr;
  const Facts inside = Facts().assuming(is_inside(store->buffer, store->indices));
  return inside.proves(branch->condition) ? store : nullptr;
}

}  // namespace

std::vector<std::pair<int, int>> in_place_pairs(const Program& program) {
  const std::vector<Buffer> tensors = program.tensors();
  const auto number = [&](const Buffer& tensor) {
    return static_cast<int>(std::ranges::find(tensors, tensor) - tensors.begin());
  };
  std::map<Buffer, int> touches;
  for (const Launch& launch : program.launches) {
    for (const auto& [buffer, count] : count_uses(launch.body)) touches[buffer] += count;
  }

  std::vector<std::pair<int, int>> pairs;
  const auto examine = [&](const Stmt& stmt) {
    const auto* loop = stmt.as<VectorLoop>();
    const Store* last =
        loop == nullptr || loop->body.empty() ? nullptr : as_sure_store(loop->body.back());
    if (last == nullptr || !last->buffer.is_tensor() || touches[last->buffer] != 1) return;
    const std::vector<Access> accesses = element_accesses(loop->body);
    if (std::ranges::count(accesses, last->buffer, &Access::buffer) != 1) return;
    for (const Buffer& read : tensors) {
      const auto elsewhere = [&](const Access& access) {
        return access.buffer == read && (access.writes || !same(access.indices, last->indices));
      };
      if (touches[read] == 1 && std::ranges::count(accesses, read, &Access::buffer) > 0 &&
          std::ranges::none_of(accesses, elsewhere)) {
        pairs.emplace_back(number(read), number(last->buffer));
      }
    }
  };
  for (const Launch& launch : program.launches) walk(launch.body, examine);
  return pairs;
}

}  // namespace tilewright
