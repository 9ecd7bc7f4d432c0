#pragma once

#include <concepts>
#include <utility>
#include <vector>

#include "tilewright/buffer.h"

namespace tilewright {

/// One index, or a range of them.
struct Subscript {
  template <std::convertible_to<Expr> T>
  Subscript(const T& index) : start(index) {}
  /// A range. An undefined bound is that end of the dimension.
  Subscript(Expr start, Expr stop)
      : start(std::move(start)), stop(std::move(stop)), is_range(true) {}

  Expr start;
  Expr stop;
  bool is_range = false;
};

inline Subscript slice(Expr start = {}, Expr stop = {}) {
  return {std::move(start), std::move(stop)};
}

/// What a tile operation takes: a whole buffer, a slice, a point (every subscript an index), or a
/// scalar. A point is one element, or the corner of a region where a size is known.
class Operand {
 public:
  Operand(Buffer buffer) : buffer_(std::move(buffer)) {}
  /// Throws CompileError unless there is one integer subscript for each dimension.
  Operand(Buffer buffer, std::vector<Subscript> subscripts);
  Operand(Expr scalar) : scalar_(std::move(scalar)) {}
  template <class T>
  requires std::is_arithmetic_v<T> Operand(T scalar) : scalar_(scalar) {}

  [[nodiscard]] bool is_scalar() const { return scalar_.defined(); }
  [[nodiscard]] bool is_whole() const { return !is_scalar() && subscripts_.empty(); }
  [[nodiscard]] bool is_slice() const;
  [[nodiscard]] bool is_point() const { return !subscripts_.empty() && !is_slice(); }

  [[nodiscard]] const Buffer& buffer() const { return buffer_; }
  [[nodiscard]] DType dtype() const { return is_scalar() ? scalar_.dtype() : buffer_->dtype; }
  /// Both have one entry for each dimension of the buffer.
  [[nodiscard]] Exprs origin() const;
  [[nodiscard]] Exprs extents() const;

  /// The scalar, or the element at the point. Throws CompileError for anything else.
  operator Expr() const;

 private:
  Buffer buffer_;
  std::vector<Subscript> subscripts_;
  Expr scalar_;
};

template <class... Subscripts>
Operand Buffer::operator()(const Subscripts&... subscripts) const {
  return {*this, {Subscript(subscripts)...}};
}

}  // namespace tilewright
