#include "tilewright/program.h"

#include <array>

namespace tilewright {

Region Region::whole(const Buffer& buffer) {
  Region region{buffer, Exprs(buffer.rank(), to_index(0))};
  for (int dim = 0; dim < buffer.rank(); ++dim) region.axes.push_back({buffer->shape[dim], dim});
  return region;
}

Exprs Region::extents() const {
  Exprs result;
  for (const Axis& axis : axes) result.push_back(axis.extent);
  return result;
}

Expr Region::stride(const Axis& axis) const {
  return axis.step == 0 ? to_index(0) : buffer->layout[axis.dim].stride * axis.step;
}

Exprs Region::indices(const Exprs& position) const {
  Exprs result = origin;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    if (axes[i].step != 0) result[axes[i].dim] = result[axes[i].dim] + position[i] * axes[i].step;
  }
  return result;
}

std::string_view name(SignalKind kind) {
  constexpr std::array<std::string_view, 7> kNames{"set_flag",        "wait_flag",  "pipe_barrier",
                                                   "block_set",       "block_wait", "block_barrier",
                                                   "subblock_barrier"};
  return kNames[static_cast<int>(kind)];
}

std::vector<Buffer> Program::tensors() const {
  std::vector<Buffer> result;
  for (const Parameter& parameter : parameters) {
    if (parameter.buffer.defined()) result.push_back(parameter.buffer);
  }
  result.insert(result.end(), workspaces.begin(), workspaces.end());
  return result;
}

Exprs Program::scalars() const {
  Exprs result;
  for (const Parameter& parameter : parameters) {
    if (!parameter.buffer.defined()) result.push_back(parameter.scalar);
  }
  result.insert(result.end(), symbols.begin(), symbols.end());
  return result;
}

}  // namespace tilewright
