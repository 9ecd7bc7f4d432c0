// The operators that are bound by memory. A block is one token, and passes over it once.

#include "library/mhc/programs.h"

namespace tilewright::mhc {

using enum Role;

Mixer::Mixer(Draft& d, const Expr& token)
    : d_(&d),
      token_(token),
      h_post_(d.each_stream([&](int j) { return d.read(h_post, token, j); })) {
  for (int j = 0; j < d.n; ++j) {
    sources_.push_back(d.each_stream([&](int i) { return d.read(h_res, token, i, j); }));
  }
}

Exprs Mixer::operator()(const Exprs& x, const Expr& h_out) const {
  return d_->each_stream([&](int j) {
    return cast(weighted_sum(sources_[j], x, h_post_[j] * h_out), d_->out(y)->dtype);
  });
}

Exprs Mixer::at(const Expr& channel) const {
  const Exprs streams = d_->each_stream([&](int i) { return d_->read(x, token_, i, channel); });
  return (*this)(streams, d_->let("h_out", d_->read(h_out, token_, channel)));
}

void write_post(Draft& d) {
  d.launch(d.tokens, [&](const Expr& t) {
    const Mixer mixer(d, t);
    d.parallel(d.channels, [&](const Expr& c) {
      const Exprs mixed = mixer.at(c);
      for (int j = 0; j < d.n; ++j) d.store(d.out(y)(t, j, c), mixed[j]);
    });
  });
}

void write_post_backward(Draft& d) {
  const int n = d.n;
  d.launch(d.tokens, [&](const Expr& t) {
    // h_out is one more source beside the streams of x, and h_post is its row of h_res.
    std::vector<Exprs> weights;
    for (int i = 0; i <= n; ++i) {
      weights.push_back(d.each_stream(
          [&](int j) { return i < n ? d.read(h_res, t, i, j) : d.read(h_post, t, j); }));
    }
    const Buffer dots = d.sum_over_channels((n + 1) * n, [&](const Expr& c) {
      const Exprs arriving = d.each_stream([&](int j) { return d.read(grad(y), t, j, c); });
      Exprs products;
      for (int i = 0; i <= n; ++i) {
        const Expr source = d.let("source", i < n ? d.read(x, t, i, c) : d.read(h_out, t, c));
        for (const Expr& gradient : arriving) products.push_back(source * gradient);
        const Expr leaving = weighted_sum(weights[i], arriving);
        if (i == n) d.store(d.out(grad(h_out))(t, c), leaving);
        if (i < n && d.gives(grad(x))) d.store(d.out(grad(x))(t, i, c), leaving);
      }
      return products;
    });
    d.parallel(n, n, [&](const Expr& i, const Expr& j) {
      d.store(d.out(grad(h_res))(t, i, j), dots(i * n + j));
    });
    d.copy(dots(slice(n * n)), d.out(grad(h_post))(t, slice()));
  });
}

void write_expand(Draft& d) {
  d.launch(d.tokens, [&](const Expr& t) {
    d.serial(d.n, [&](const Expr& j) { d.copy(d.in(h)(t, slice()), d.out(y)(t, j, slice())); });
  });
}

void write_expand_backward(Draft& d) {
  d.launch(d.tokens, [&](const Expr& t) {
    d.parallel(d.channels, [&](const Expr& c) {
      Expr sum = d.read(grad(y), t, 0, c);
      for (int j = 1; j < d.n; ++j) sum = sum + d.read(grad(y), t, j, c);
      d.store(d.out(grad(h))(t, c), sum);
    });
  });
}

}  // namespace tilewright::mhc
