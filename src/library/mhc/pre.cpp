// Pre and the head, forward. A block projects its tokens, turns the projection into coefficients,
// and collapses the streams while they are still in a cache.

#include "library/mhc/gates.h"
#include "library/mhc/programs.h"

namespace tilewright::mhc {
namespace {

using enum Role;

Expr steps(const Draft& d) { return ceildiv(d.channels, d.schedule.depth); }

Run channels_of(const Draft& d, const Expr& step) {
  return nth_run(step, d.schedule.depth, d.channels);
}

/// For each token, its products with the rows of phi and the sum of its squares.
struct Sums {
  Buffer products;
  Buffer squares;

  Sums(Draft& d, DType dtype)
      : products(d.tile("products", {d.schedule.tokens, d.rows}, dtype)),
        squares(d.tile("squares", {d.schedule.tokens}, dtype)) {}

  void add(Draft& d, const Run& tokens, const Operand& more_products,
           const Operand& more_squares) const {
    const Operand used = products(tokens.local(), slice());
    d.apply(Op::add, {used, more_products}, used);
    d.apply(Op::add, {squares(tokens.local()), more_squares}, squares(tokens.local()));
  }
};

/// Stores these channels of y, and returns a tile of each of its streams.
std::vector<Operand> post_tiles(Draft& d, const Run& tokens, const Run& channels) {
  std::vector<Buffer> sources;
  std::vector<Buffer> mixed;
  for (int i = 0; i <= d.n; ++i) {
    sources.push_back(d.floats("source", {d.schedule.tokens, d.schedule.depth}));
    d.copy(i < d.n ? d.in(x)(tokens.all(), i, channels.all())
                   : d.in(h_out)(tokens.all(), channels.all()),
           sources[i](tokens.local(), channels.local()));
    if (i < d.n) mixed.push_back(d.tile("mixed", sources[i]->shape, d.out(y)->dtype));
  }
  d.parallel(tokens.count, [&](const Expr& t) {
    const Mixer mixer(d, tokens.first + t);
    d.parallel(channels.count, [&](const Expr& c) {
      const Exprs values =
          mixer(d.each_stream([&](int i) -> Expr { return sources[i](t, c); }), sources[d.n](t, c));
      for (int j = 0; j < d.n; ++j) d.store(mixed[j](t, c), values[j]);
    });
  });
  std::vector<Operand> tiles;
  for (int j = 0; j < d.n; ++j) {
    tiles.push_back(mixed[j](tokens.local(), channels.local()));
    d.copy(tiles[j], d.out(y)(tokens.all(), j, channels.all()));
  }
  return tiles;
}

/// Multiplies a tile of one stream by phi, into a tile of products.
using Multiply = std::function<void(int stream, const Operand& tile, const Operand& products)>;

/// The sums over some channels of all streams, in float32.
Sums project(Draft& d, const Run& tokens, const Run& channels, const Multiply& multiply) {
  Sums sums(d, DType::float32);
  const Operand staged =
      d.floats("staged", {d.schedule.tokens, d.schedule.depth})(tokens.local(), channels.local());
  const std::vector<Operand> after_post =
      d.gives(y) ? post_tiles(d, tokens, channels) : std::vector<Operand>{};
  for (int i = 0; i < d.n; ++i) {
    d.copy(d.gives(y) ? after_post[i] : d.in(x)(tokens.all(), i, channels.all()), staged);
    d.reduce(Op::add, staged, sums.squares(tokens.local()), {1}, i > 0,
             [](const Expr& value) { return value * value; });
    multiply(i, staged, sums.products(tokens.local(), slice()));
  }
  return sums;
}

void collapse(Draft& d, const Run& tokens, const Gates& gates) {
  const Buffer shares = d.floats("shares", {d.n, d.schedule.tokens});
  d.parallel(d.n, tokens.count,
             [&](const Expr& i, const Expr& t) { d.store(shares(i, t), gates.share(i, t)); });
  d.serial(tokens.count, [&](const Expr& t) {
    const Expr token = tokens.first + t;
    const Exprs weights = d.each_stream([&](int i) -> Expr { return shares(i, t); });
    // y has gone past the caches, so it is quicker to compute it again.
    const auto mixer = d.gives(y) ? std::optional(Mixer(d, token)) : std::nullopt;
    d.parallel(d.channels, [&](const Expr& c) {
      const Exprs streams =
          mixer ? mixer->at(c) : d.each_stream([&](int i) { return d.read(x, token, i, c); });
      d.store(d.out(h_in)(token, c), weighted_sum(weights, streams));
    });
  });
}

/// All that follows the projection.
void finish(Draft& d, const Run& tokens, const Sums& totals) {
  const Buffer scale = d.floats("inv_rms", {d.schedule.tokens});
  d.map({totals.squares(tokens.local())}, scale(tokens.local()), [&](const Exprs& squares) {
    const Expr mean = squares[0] / cast(d.channels * d.n, DType::float64);
    return 1.0 / call(Op::sqrt, {mean + d.norm_eps});
  });
  d.copy(scale(tokens.local()), d.out(inv_rms)(tokens.all(), 0));
  const Buffer projection = d.floats("projection", totals.products->shape);
  d.copy(totals.products(tokens.local(), slice()), projection(tokens.local(), slice()));
  d.copy(projection(tokens.local(), slice()), d.out(hc_before_norm)(tokens.all(), slice()));
  if (!d.gives(h_in)) return;

  const Gates gates(
      d, tokens, [&](const Expr& row, const Expr& t) -> Expr { return projection(t, row); },
      [&](const Expr& t) -> Expr { return scale(t); });
  collapse(d, tokens, gates);
  if (!d.gives(h_res)) return;
  d.parallel(d.n, tokens.count, [&](const Expr& i, const Expr& t) {
    d.store(d.out(h_pre)(tokens.first + t, i), gates.h_pre(i, t));
    d.store(d.out(h_post)(tokens.first + t, i), 2 * gates.sigmoid(d.n + i, t));
  });
  gates.sinkhorn().forward();
}

/// The transpose of phi as (stream, channel, row), laid out for the products.
Buffer packed_phi(Draft& d) {
  const Schedule& schedule = d.schedule;
  Layout layout = packed_layout({d.channels, d.rows}, schedule.group, schedule.panel);
  layout.insert(layout.begin(), {ceildiv(d.rows, schedule.panel) * layout[1].stride});
  Buffer packed =
      d.workspace("packed_phi", {d.if_many(d.n), d.channels, d.rows}, DType::float32, layout);
  d.launch(steps(d), d.if_many(d.n), [&](const Expr& step, const Expr& i) {
    const Run channels = channels_of(d, step);
    d.transpose(load_phi(d, i, channels, schedule.depth)(slice(), channels.local()),
                packed(i, channels.all(), slice()), {1, 0});
  });
  return packed;
}

/// The Sums of each step, for so few tokens that packing phi would not pay.
struct StepSums {
  Buffer products;
  Buffer squares;
};

StepSums project_few(Draft& d) {
  const Expr count = d.if_few(steps(d));
  StepSums all{d.workspace("all_products", {count, d.tokens, d.rows}, DType::float32),
               d.workspace("all_squares", {count, d.tokens}, DType::float32)};
  d.launch(ceildiv(d.tokens, d.schedule.tokens), count, [&](const Expr& block, const Expr& step) {
    const Run tokens = nth_run(block, d.schedule.tokens, d.tokens);
    const Run channels = channels_of(d, step);
    const Sums sums =
        project(d, tokens, channels, [&](int i, const Operand& tile, const Operand& result) {
          d.gemm(tile, load_phi(d, i, channels, d.schedule.depth)(slice(), channels.local()),
                 result, {.clear = i == 0, .transpose_b = true});
        });
    d.copy(sums.products(tokens.local(), slice()), all.products(step, tokens.all(), slice()));
    d.copy(sums.squares(tokens.local()), all.squares(step, tokens.all()));
  });
  return all;
}

}  // namespace

void write_pre(Draft& d) {
  const StepSums of_few = project_few(d);
  const Buffer packed = packed_phi(d);
  d.launch_on_tokens([&](const Run& tokens) {
    const Sums totals(d, DType::float64);
    d.serial(d.if_few(steps(d)), [&](const Expr& step) {
      totals.add(d, tokens, of_few.products(step, tokens.all(), slice()),
                 of_few.squares(step, tokens.all()));
    });
    d.serial(d.if_many(steps(d)), [&](const Expr& step) {
      const Run channels = channels_of(d, step);
      const Sums sums =
          project(d, tokens, channels, [&](int i, const Operand& tile, const Operand& products) {
            d.gemm(tile, packed(i, channels.all(), slice()), products, {.clear = i == 0});
          });
      totals.add(d, tokens, sums.products(tokens.local(), slice()), sums.squares(tokens.local()));
    });
    finish(d, tokens, totals);
  });
}

}  // namespace tilewright::mhc
