#include "check/tile_times.h"

#include <algorithm>

namespace tilewright::checker {
namespace {

/// Enough for any slots that an author keeps by hand.
constexpr std::size_t kMostParts = 16;

}  // namespace

TileTimes::Part::Part(const interpreter::Window& window) : rank(window.origin.size()) {
  std::copy(window.origin.begin(), window.origin.end(), low.begin());
  high = low;
  for (std::size_t axis = 0; axis < window.extents.size(); ++axis) {
    if (!window.moves(axis)) continue;
    const Axis& along = window.region->axes[axis];
    (along.step > 0 ? high : low)[along.dim] += (window.extents[axis] - 1) * along.step;
  }
}

bool TileTimes::Part::meets(const Part& other) const {
  for (std::size_t dim = 0; dim < rank && rank == other.rank; ++dim) {
    if (high[dim] < other.low[dim] || other.high[dim] < low[dim]) return false;
  }
  return true;
}

void TileTimes::reset(int copies) {
  parts_.clear();
  idle_ = 0;
  spares_.assign(copies - 1, 0);
}

double TileTimes::readable(const interpreter::Window& window) const {
  const Part wanted(window);
  double time = 0;
  for (const Part& part : parts_) {
    if (part.meets(wanted)) time = std::max(time, part.written);
  }
  return time;
}

double TileTimes::writable(const interpreter::Window& window, bool replaces) {
  const Part wanted(window);
  double time = idle_;
  double last_read = 0;
  for (const Part& part : parts_) {
    if (!part.meets(wanted)) continue;
    time = std::max({time, part.written, part.read});
    last_read = std::max(last_read, part.read);
  }
  if (spares_.empty() || !replaces || last_read == 0) return time;
  for (const Part& part : parts_) time = std::max({time, part.written, part.read});
  parts_.clear();
  spares_.push_back(time);
  idle_ = spares_.front();
  spares_.erase(spares_.begin());
  return idle_;
}

void TileTimes::read(const interpreter::Window& window, double end) {
  double& read = part(window).read;
  read = std::max(read, end);
}

void TileTimes::write(const interpreter::Window& window, double end) { part(window).written = end; }

TileTimes::Part& TileTimes::part(const interpreter::Window& window) {
  const Part wanted(window);
  for (Part& part : parts_) {
    if (part.low == wanted.low && part.high == wanted.high) return part;
  }
  if (parts_.size() == kMostParts) {
    // The two oldest become one.
    Part& kept = parts_[1];
    for (std::size_t dim = 0; dim < kMaxRank; ++dim) {
      kept.low[dim] = std::min(kept.low[dim], parts_[0].low[dim]);
      kept.high[dim] = std::max(kept.high[dim], parts_[0].high[dim]);
    }
    kept.written = std::max(kept.written, parts_[0].written);
    kept.read = std::max(kept.read, parts_[0].read);
    parts_.erase(parts_.begin());
  }
  return parts_.emplace_back(wanted);
}

}  // namespace tilewright::checker
