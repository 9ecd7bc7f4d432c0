#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "tilewright/error.h"
#include "tilewright/expr.h"

namespace tilewright {

inline constexpr int kMaxRank = 8;

/// Where a buffer lives. `global` holds tensors; the rest hold a block's tiles.
enum class Space : std::uint8_t { global, automatic, ub, l1, l0a, l0b, l0c };

std::string_view name(Space space);

/// Index i of one dimension adds (i / block) * stride + (i % block) * inner_stride elements.
struct Stride {
  Expr stride;
  std::int64_t block = 1;
  std::int64_t inner_stride = 0;
};
using Layout = std::vector<Stride>;

Layout row_major(const Exprs& shape);
/// A K x N matrix as panels of `panel` columns, with `group` consecutive rows interleaved.
Layout packed_layout(const Exprs& shape, std::int64_t group, std::int64_t panel);
/// The Ascend fractal layouts of a matrix.
Layout zn_layout(const Exprs& shape, DType dtype);
Layout nz_layout(const Exprs& shape, DType dtype);

struct BufferNode {
  std::string name;
  DType dtype = DType::float32;
  Exprs shape;
  Space space = Space::automatic;
  Layout layout;
  Location where;
};

class Operand;

/// A tensor or a tile. Copies of a Buffer name the same memory, and order by creation.
class Buffer {
 public:
  Buffer() = default;
  /// A new buffer; an empty layout means row-major.
  explicit Buffer(BufferNode node);

  [[nodiscard]] bool defined() const { return node_ != nullptr; }
  const BufferNode* operator->() const { return node_.get(); }
  const BufferNode& operator*() const { return *node_; }
  [[nodiscard]] int rank() const { return static_cast<int>(node_->shape.size()); }
  [[nodiscard]] bool is_tensor() const { return node_->space == Space::global; }
  [[nodiscard]] bool is_blocked() const;

  /// In elements from the start of the buffer.
  [[nodiscard]] Expr offset(const Exprs& indices) const;
  /// The elements that its layout spans, padding included.
  [[nodiscard]] Expr storage_size() const;

  /// A point or a slice; each subscript is an index or a `slice`.
  template <class... Subscripts>
  Operand operator()(const Subscripts&... subscripts) const;

  friend bool operator==(const Buffer& a, const Buffer& b) { return a.id_ == b.id_; }
  friend bool operator<(const Buffer& a, const Buffer& b) { return a.id_ < b.id_; }
  [[nodiscard]] std::uint64_t id() const { return id_; }

 private:
  std::shared_ptr<const BufferNode> node_;
  std::uint64_t id_ = 0;
};

struct ExprNode {
  ExprKind kind = ExprKind::constant;
  DType dtype = DType::int64;
  Op op = Op::add;
  bool literal = false;  ///< a constant whose dtype is still open
  bool reads = false;    ///< it or an operand is a load
  /// About how many bits an integer needs, taking indices and sizes to be of ordinary size.
  int width = 0;
  /// A constant's value, a variable's identity, or the number of an input or an axis.
  Bits value = 0;
  std::string name;
  Buffer buffer;
  Exprs operands;  ///< of a call, or the indices of a load
  std::size_t hash = 0;
  std::int64_t size = 1;  ///< nodes, counted as a tree

  /// Whether int64 arithmetic may have overflowed, as in hashes or on loaded int64 data.
  [[nodiscard]] bool wraps() const { return dtype == DType::int64 && width > 62; }
};

}  // namespace tilewright
