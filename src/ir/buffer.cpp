#include "tilewright/buffer.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "ir/text.h"

namespace tilewright {
namespace {

constexpr std::int64_t kFractalRows = 16;
constexpr std::int64_t kFractalBytes = 32;

Expr round_up(const Expr& value, std::int64_t step) { return ceildiv(value, step) * step; }

void require_matrix(const Exprs& shape) {
  if (shape.size() != 2) {
    throw CompileError(cat("a blocked layout needs a matrix, not ", to_string(shape)));
  }
}

}  // namespace

std::string_view name(Space space) {
  constexpr std::array<std::string_view, 7> kNames{"global", "automatic", "ub", "l1",
                                                   "l0a",    "l0b",       "l0c"};
  return kNames[static_cast<int>(space)];
}

Layout row_major(const Exprs& shape) {
  Layout layout(shape.size());
  Expr stride = to_index(1);
  for (std::size_t dim = shape.size(); dim-- > 0;) {
    layout[dim].stride = stride;
    stride = stride * shape[dim];
  }
  return layout;
}

Layout packed_layout(const Exprs& shape, std::int64_t group, std::int64_t panel) {
  require_matrix(shape);
  return {{to_index(panel * group), group, 1}, {round_up(shape[0], group) * panel, panel, group}};
}

Layout zn_layout(const Exprs& shape, DType dtype) {
  require_matrix(shape);
  const std::int64_t width = kFractalBytes / size_of(dtype);
  return {{to_index(width)}, {round_up(shape[0], kFractalRows) * width, width, 1}};
}

Layout nz_layout(const Exprs& shape, DType dtype) {
  require_matrix(shape);
  const Layout transposed = zn_layout({shape[1], shape[0]}, dtype);
  return {transposed[1], transposed[0]};
}

Buffer::Buffer(BufferNode node) {
  static std::atomic<std::uint64_t> count = 0;
  for (Expr& extent : node.shape) extent = to_index(extent);
  if (node.layout.empty()) node.layout = row_major(node.shape);
  for (Stride& stride : node.layout) stride.stride = to_index(stride.stride);
  node_ = std::make_shared<const BufferNode>(std::move(node));
  id_ = ++count;
}

bool Buffer::is_blocked() const {
  return std::any_of(node_->layout.begin(), node_->layout.end(),
                     [](const Stride& stride) { return stride.block > 1; });
}

Expr Buffer::offset(const Exprs& indices) const {
  Expr total = to_index(0);
  for (int dim = 0; dim < rank(); ++dim) {
    const auto& [stride, block, inner_stride] = node_->layout[dim];
    total = total + floordiv(indices[dim], block) * stride;
    if (block > 1) total = total + indices[dim] % block * inner_stride;
  }
  return total;
}

Expr Buffer::storage_size() const {
  // The outermost dimension spans all the others, and their padding.
  Expr size = to_index(1);
  Expr filled = true;
  for (int dim = 0; dim < rank(); ++dim) {
    const Stride& step = node_->layout[dim];
    size = max(size, ceildiv(node_->shape[dim], step.block) * step.stride);
    filled = filled && node_->shape[dim] > 0;
  }
  return select(filled, size, 0);
}

}  // namespace tilewright
