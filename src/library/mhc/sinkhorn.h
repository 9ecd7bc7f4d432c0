#pragma once

#include "library/mhc/draft.h"

namespace tilewright::mhc {

/// Sinkhorn's iteration on the n x n matrices of a block's tokens. Its tiles are
/// (row, column, token): tokens come last, so that they fill vectors whatever n is.
class Sinkhorn {
 public:
  /// The element in a row and a column, for a token of the block.
  using Cells = std::function<Expr(const Expr&, const Expr&, const Expr&)>;

  /// Takes the softmax of each row of `logits`.
  Sinkhorn(Draft& d, Run tokens, const Cells& logits);

  /// Stores the result in h_res.
  void forward();
  /// The exact gradient of the logits, from that of h_res. It replays the iteration.
  Buffer backward();

 private:
  enum class Along : std::uint8_t { rows, columns };
  /// A row or a column of one token's matrix.
  struct Line;

  void each_line(Along along, const std::function<void(const Line&)>& body);
  /// Runs the first `count` iterations, and records them if there is a history.
  void iterate(const Expr& count);
  void normalize(Along along, const Expr& iteration);
  void normalize_backward(Along along, const Expr& iteration, const Buffer& gradient);
  [[nodiscard]] Expr slot(Along along, const Expr& iteration) const;

  Draft& d_;
  Run tokens_;
  Buffer softmax_;
  Buffer matrix_;
  /// For each of the latest steps, the matrix after it and the sums that it divided by.
  Buffer past_matrices_;
  Buffer past_sums_;
};

}  // namespace tilewright::mhc
