#include "library/mhc/gates.h"

namespace tilewright::mhc {

Gates::Gates(Draft& d, const Run& tokens, const PerRow& projection, const PerToken& inv_rms)
    : d_(d),
      tokens_(tokens),
      normed_(d.floats("normed", {d.rows, d.schedule.tokens})),
      logits_(d.floats("logits", normed_->shape)) {
  d.serial(d.rows, [&](const Expr& row) {
    const Expr scale = d.let("scale", alpha(row));
    const Expr shift = d.let("shift", d.read(Role::bias, row));
    d.parallel(tokens.count, [&](const Expr& t) {
      d.store(normed_(row, t), projection(row, t) * inv_rms(t));
      d.store(logits_(row, t), fma(normed(row, t), scale, shift));
    });
  });
}

Expr Gates::alpha(const Expr& row) const {
  return d_.read(Role::alpha, min(floordiv(row, d_.n), d_.widths.gates - 1));
}

Expr Gates::sigmoid(const Expr& row, const Expr& t) const {
  return call(Op::sigmoid, {logits_(row, t)});
}

Expr Gates::slope(const Expr& row, const Expr& t) const {
  // One minus the sigmoid would cancel for a large logit.
  return sigmoid(row, t) * call(Op::sigmoid, {-Expr(logits_(row, t))});
}

Expr Gates::share(const Expr& i, const Expr& t) const {
  return d_.takes(Role::pre_mix) ? d_.read(Role::pre_mix, tokens_.first + t, i) : h_pre(i, t);
}

Sinkhorn Gates::sinkhorn() const {
  return {d_, tokens_, [&](const Expr& i, const Expr& j, const Expr& t) -> Expr {
            return logits_((2 + i) * d_.n + j, t);
          }};
}

Buffer load_phi(Draft& d, const Expr& stream, const Run& channels, std::int64_t width) {
  Buffer phi = d.floats("phi_tile", {d.rows, width});
  const Operand used = phi(slice(), channels.local());
  d.copy(d.in(Role::phi)(slice(), stream, channels.all()), used);
  if (d.takes(Role::norm_weight)) {
    const Operand weight = d.floats("weight", {width})(channels.local());
    d.copy(d.in(Role::norm_weight)(stream, channels.all()), weight);
    d.apply(Op::mul, {used, weight}, used);
  }
  return phi;
}

}  // namespace tilewright::mhc
