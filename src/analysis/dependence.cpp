#include "analysis/dependence.h"

#include <algorithm>

#include "analysis/effects.h"
#include "analysis/linear.h"

namespace tilewright {
namespace {

/// Decides whether two accesses in different iterations of a loop can touch the same element.
class Crossing {
 public:
  Crossing(const For& loop, Effects body)
      : var_(loop.var),
        trips_(Linear::of(loop.stop - loop.start).expr().as_int()),
        body_(std::move(body)) {}

  [[nodiscard]] bool possible(const Access& a, const Access& b) const {
    if (!(a.buffer == b.buffer) || (!a.writes && !b.writes)) return false;
    for (std::size_t dim = 0; dim < a.indices.size(); ++dim) {
      if (separates(a.indices[dim], b.indices[dim])) return false;
    }
    return true;
  }

 private:
  [[nodiscard]] bool separates(const Expr& a, const Expr& b) const {
    if (!is_invariant(a, body_) || !is_invariant(b, body_)) return false;
    const auto stride = constant_stride_in(a, var_);
    const auto gap = same(a, b) ? 0 : Linear::of(a - b).expr().as_int();
    if (!stride || !gap || *stride == INT64_MIN || *gap == INT64_MIN) return false;
    if (*stride == 0) return *gap != 0;
    return *gap == 0 || *gap % *stride != 0 || (trips_ && std::abs(*gap / *stride) >= *trips_);
  }

  Expr var_;
  std::optional<std::int64_t> trips_;
  Effects body_;
};

}  // namespace

bool never_meet(const Access& a, const Access& b) {
  return !std::ranges::equal(a.indices, b.indices, [](const Expr& i, const Expr& j) {
    return !i.as_int() || !j.as_int() || same(i, j);
  });
}

bool is_element_loop(const For& loop) {
  return !contains(loop.body, [](const Stmt& stmt) {
    return stmt.as<TileOp>() || stmt.as<Signal>() || stmt.as<Print>() || stmt.as<Scope>();
  });
}

bool is_independent(const For& loop) {
  const Crossing crossing(loop, Effects(loop.body));
  const std::vector<Access> accesses = element_accesses(loop.body);
  // Inside an inner loop, a store meets itself in another order.
  const bool stores_once = !contains<For>(loop.body) && !contains<VectorLoop>(loop.body);
  for (std::size_t i = 0; i < accesses.size(); ++i) {
    for (std::size_t j = stores_once ? i + 1 : i; j < accesses.size(); ++j) {
      if (crossing.possible(accesses[i], accesses[j])) return false;
    }
  }
  return true;
}

bool can_interleave(const For& first, const For& second) {
  Effects both(first.body);
  both.add(Effects(second.body));
  const Crossing crossing(first, std::move(both));
  const std::vector<Access> later = element_accesses(second.body);
  for (const Access& a : element_accesses(first.body)) {
    const auto crosses = [&](const Access& b) { return crossing.possible(a, b); };
    if (std::any_of(later.begin(), later.end(), crosses)) return false;
  }
  return true;
}

}  // namespace tilewright
