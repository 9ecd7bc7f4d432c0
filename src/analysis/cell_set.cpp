#include "analysis/cell_set.h"

#include <algorithm>

#include "ir/scalar_code.h"

namespace tilewright {
namespace {

/// Leaving boxes out only makes the set smaller, which callers take as "not known".
constexpr std::size_t kMaxBoxes = std::size_t{1} << 18;

/// Space, cut wherever a box begins or ends, so that each piece is wholly in or out of every box.
class Pieces {
 public:
  Pieces(int rank, const std::vector<CellSet::Cells>& boxes) : cuts_(rank) {
    for (int dim = 0; dim < rank; ++dim) {
      std::vector<std::int64_t>& cuts = cuts_[dim];
      for (const CellSet::Cells& box : boxes)
        cuts.insert(cuts.end(), {box.low[dim], box.high[dim]});
      std::sort(cuts.begin(), cuts.end());
      cuts.erase(std::unique(cuts.begin(), cuts.end()), cuts.end());
      count_ = saturating_mul(count_, std::ssize(cuts) - 1);
    }
  }

  [[nodiscard]] std::int64_t count() const { return count_; }

  /// Calls `visit(number, cells)` for each piece of the box.
  template <class Visit>
  void for_each(const CellSet::Cells& box, const Visit& visit, std::size_t dim = 0,
                std::int64_t number = 0, std::int64_t cells = 1) const {
    if (dim == cuts_.size()) return visit(number, cells);
    const std::vector<std::int64_t>& cuts = cuts_[dim];
    auto i = std::lower_bound(cuts.begin(), cuts.end(), box.low[dim]) - cuts.begin();
    for (; cuts[i] < box.high[dim]; ++i) {
      for_each(box, visit, dim + 1, number * (std::ssize(cuts) - 1) + i,
               cells * (cuts[i + 1] - cuts[i]));
    }
  }

 private:
  std::vector<std::vector<std::int64_t>> cuts_;
  std::int64_t count_ = 1;
};

}  // namespace

/// Grows `box` to take in `other`, if together they make a box.
bool CellSet::absorb(Cells& box, const Cells& other) const {
  int differing = -1;
  for (int dim = 0; dim < rank_; ++dim) {
    if (box.low[dim] == other.low[dim] && box.high[dim] == other.high[dim]) continue;
    if (differing >= 0 || box.low[dim] > other.high[dim] || other.low[dim] > box.high[dim]) {
      return false;
    }
    differing = dim;
  }
  if (differing >= 0) {
    box.low[differing] = std::min(box.low[differing], other.low[differing]);
    box.high[differing] = std::max(box.high[differing], other.high[differing]);
  }
  return true;
}

void CellSet::add(Cells box) {
  // The tiles of a grid, taken in order, collapse into one box this way.
  while (!boxes_.empty() && absorb(box, boxes_.back())) boxes_.pop_back();
  if (boxes_.size() < kMaxBoxes) boxes_.push_back(box);
}

std::optional<std::int64_t> CellSet::size(std::int64_t budget) const {
  if (boxes_.empty()) return 0;
  const Pieces pieces(rank_, boxes_);
  if (pieces.count() > budget) return std::nullopt;
  std::vector<bool> seen(pieces.count());
  std::int64_t total = 0;
  for (const Cells& box : boxes_) {
    if (budget < 0) return std::nullopt;
    pieces.for_each(box, [&](std::int64_t piece, std::int64_t cells) {
      --budget;
      if (!seen[piece]) total += cells;
      seen[piece] = true;
    });
  }
  return total;
}

}  // namespace tilewright
