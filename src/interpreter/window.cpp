#include "interpreter/window.h"

#include "ir/scalar_code.h"

namespace tilewright::interpreter {

std::int64_t Array::cells() const {
  std::int64_t count = 1;
  for (const Dimension& dimension : dimensions) {
    count = saturating_mul(count, std::max<std::int64_t>(dimension.extent, 0));
  }
  return count;
}

Array Array::numbered() const {
  Array result{buffer, dimensions};
  std::int64_t stride = 1;
  for (auto dim = result.dimensions.rbegin(); dim != result.dimensions.rend(); ++dim) {
    *dim = {dim->extent, stride};
    stride = saturating_mul(stride, dim->extent);
  }
  return result;
}

std::int64_t Window::cells() const {
  std::int64_t count = 1;
  for (const std::int64_t extent : extents) count = saturating_mul(count, extent);
  return count;
}

Inside::Inside(const Window& window, const Array& array) {
  // The origin of a clipped window may be anything at all.
  using Wide = __int128;
  std::array<bool, kMaxRank> moved{};
  for (std::size_t axis = 0; axis < window.extents.size(); ++axis) {
    last[axis] = window.extents[axis];
    if (window.moves(axis)) {
      const auto& [extent, dim, step] = window.region->axes[axis];
      const std::int64_t size = array.dimensions[dim].extent;
      moved[dim] = true;
      // Seen from the end that the axis starts at.
      const Wide start = step > 0 ? Wide{window.origin[dim]} : Wide{size} - 1 - window.origin[dim];
      const Wide pace = step > 0 ? step : -step;
      const auto reaching = [&, length = last[axis]](Wide index) {
        if (index <= start) return std::int64_t{0};
        const Wide steps = pace == 1 ? index - start : (index - start + pace - 1) / pace;
        return static_cast<std::int64_t>(std::min<Wide>(steps, length));
      };
      first[axis] = reaching(0);
      last[axis] = std::max(first[axis], reaching(size));
    }
    cells = saturating_mul(cells, last[axis] - first[axis]);
  }
  for (std::size_t dim = 0; dim < array.dimensions.size(); ++dim) {
    if (!moved[dim] && !array.dimensions[dim].holds(window.origin[dim])) cells = 0;
  }
}

}  // namespace tilewright::interpreter
