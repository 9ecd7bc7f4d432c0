// The mHC programs. Each computes those of its outputs that the draft gives.
#pragma once

#include "library/mhc/draft.h"

namespace tilewright::mhc {

/// Pre or the head; and post before it, if the draft takes h_out.
void write_pre(Draft& d);
void write_pre_backward(Draft& d);

void write_post(Draft& d);
void write_post_backward(Draft& d);
void write_expand(Draft& d);
void write_expand_backward(Draft& d);
void write_sinkhorn(Draft& d);
void write_sinkhorn_backward(Draft& d);

/// Post's coefficients for one token.
class Mixer {
 public:
  Mixer(Draft& d, const Expr& token);

  /// One channel of each stream of y, rounded to its dtype.
  [[nodiscard]] Exprs operator()(const Exprs& x, const Expr& h_out) const;
  /// The same, read from the tensors.
  [[nodiscard]] Exprs at(const Expr& channel) const;

 private:
  Draft* d_;
  Expr token_;
  Exprs h_post_;
  /// The columns of h_res.
  std::vector<Exprs> sources_;
};

}  // namespace tilewright::mhc
