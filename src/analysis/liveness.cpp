#include "analysis/liveness.h"

#include <algorithm>

#include "analysis/dependence.h"

namespace tilewright {

Liveness Liveness::inside(const Stmt& stmt, const Facts& facts) const {
  Liveness result = *this;
  // The next iteration may read what this one writes, unless they are independent.
  const auto* loop = stmt.as<For>();
  if (loop != nullptr && !(is_element_loop(*loop) && is_independent(*loop))) {
    add_exposed(result.rest_, footprint(stmt, facts).exposed, facts);
  }
  return result;
}

void Liveness::add(const Buffer& buffer, const Box& box, const Facts& facts) {
  add_exposed(rest_, {{buffer, {box}}}, facts);
}

const std::vector<Box>& Liveness::of(const Buffer& buffer) const {
  static const std::vector<Box> kNone;
  const auto found = rest_.exposed.find(buffer);
  return found == rest_.exposed.end() ? kNone : found->second;
}

bool Liveness::overlaps(const Buffer& buffer, const Box& box, const Facts& facts) const {
  const std::vector<Box>& live = of(buffer);
  return buffer.is_tensor() || std::any_of(live.begin(), live.end(), [&](const Box& other) {
           return !disjoint(box, other, facts);
         });
}

}  // namespace tilewright
