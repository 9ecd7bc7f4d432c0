#pragma once

#include "library/mhc/sinkhorn.h"

namespace tilewright::mhc {

/// The logits of a block's tokens. `row` is one of phi's, and `t` counts from the block's first.
class Gates {
 public:
  using PerToken = std::function<Expr(const Expr& t)>;
  using PerRow = std::function<Expr(const Expr& row, const Expr& t)>;

  Gates(Draft& d, const Run& tokens, const PerRow& projection, const PerToken& inv_rms);

  /// The projection times inv_rms.
  [[nodiscard]] Expr normed(const Expr& row, const Expr& t) const { return normed_(row, t); }
  [[nodiscard]] Expr alpha(const Expr& row) const;
  [[nodiscard]] Expr sigmoid(const Expr& row, const Expr& t) const;
  /// The derivative of the sigmoid.
  [[nodiscard]] Expr slope(const Expr& row, const Expr& t) const;
  [[nodiscard]] Expr h_pre(const Expr& i, const Expr& t) const { return sigmoid(i, t) + d_.eps; }
  /// The weight of stream i in h_in.
  [[nodiscard]] Expr share(const Expr& i, const Expr& t) const;
  [[nodiscard]] Sinkhorn sinkhorn() const;

 private:
  Draft& d_;
  Run tokens_;
  Buffer normed_;
  Buffer logits_;
};

/// A new float32 tile of `width` columns that starts with these channels of one stream of phi,
/// times the norm weight.
Buffer load_phi(Draft& d, const Expr& stream, const Run& channels, std::int64_t width);

}  // namespace tilewright::mhc
