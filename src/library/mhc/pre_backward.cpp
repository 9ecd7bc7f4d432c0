// Pre and the head, backward. One pass over the tokens finds the gradient of the projection. A
// second takes x in strips of channels, so that each block owns its part of phi's gradient and
// sums it in a fixed order.

#include "library/mhc/gates.h"
#include "library/mhc/programs.h"

namespace tilewright::mhc {
namespace {

using enum Role;

/// What the first pass leaves. The gradient of x[i] is
///     (projection * phi)[i] + shares[i] * grad_h_in - decay * x[i].
struct PerToken {
  Buffer projection;
  Buffer shares;
  Buffer decay;
  /// For each block and row, the sums of the logits' gradient, as it is and times `normed`.
  Buffer bias_sums;
  Buffer alpha_sums;
};

/// The gradient of each stream's weight in h_in, as (stream, token).
Buffer share_gradients(Draft& d, const Run& tokens) {
  Buffer result = d.floats("grad_shares", {d.n, d.schedule.tokens});
  d.serial(tokens.count, [&](const Expr& t) {
    const Expr token = tokens.first + t;
    const Buffer dots = d.sum_over_channels(d.n, [&](const Expr& c) {
      const Expr arriving = d.let("arriving", d.read(grad(h_in), token, c));
      return d.each_stream([&](int i) { return arriving * d.read(x, token, i, c); });
    });
    d.copy(dots, result(slice(), t));
    if (d.takes(pre_mix)) d.copy(dots, d.out(grad(pre_mix))(token, slice()));
  });
  return result;
}

/// As (row, token).
Buffer logit_gradients(Draft& d, const Run& tokens, const Gates& gates) {
  const int n = d.n;
  const Buffer of_shares = share_gradients(d, tokens);
  Buffer result = d.floats("grad_logits", {d.rows, d.schedule.tokens});
  d.parallel(n, tokens.count, [&](const Expr& i, const Expr& t) {
    const Expr token = tokens.first + t;
    Expr arriving = d.takes(pre_mix) ? as_float(0) : Expr(of_shares(i, t));
    if (d.takes(grad(h_pre))) arriving = arriving + d.read(grad(h_pre), token, i);
    d.store(result(i, t), arriving * gates.slope(i, t));
    if (!d.takes(grad(h_post))) return;
    d.store(result(n + i, t), 2 * d.read(grad(h_post), token, i) * gates.slope(n + i, t));
  });
  if (!d.takes(grad(h_res))) return result;
  const Buffer of_matrix = gates.sinkhorn().backward();
  d.serial(n, [&](const Expr& i) {
    d.copy(of_matrix(i, slice(), tokens.local()),
           result(Run{(2 + i) * n, n}.all(), tokens.local()));
  });
  return result;
}

PerToken pass_over_tokens(Draft& d) {
  const Expr blocks = ceildiv(d.tokens, d.schedule.tokens);
  PerToken left{d.workspace("grad_projection", {d.tokens, d.rows}, DType::float32),
                d.workspace("shares", {d.tokens, d.n}, DType::float32),
                d.workspace("decay", {d.tokens}, DType::float32),
                d.workspace("bias_sums", {blocks, d.rows}, DType::float64),
                d.workspace("alpha_sums", {blocks, d.rows}, DType::float64)};
  d.launch(blocks, [&](const Expr& block) {
    const Run tokens = nth_run(block, d.schedule.tokens, d.tokens);
    const auto scale = [&](const Expr& t) { return d.read(inv_rms, tokens.first + t, 0); };
    const Gates gates(
        d, tokens,
        [&](const Expr& row, const Expr& t) {
          return d.read(hc_before_norm, tokens.first + t, row);
        },
        scale);
    const Buffer of_logits = logit_gradients(d, tokens, gates);

    const Buffer for_alpha = d.floats("for_alpha", of_logits->shape);
    const Buffer for_scale = d.floats("for_scale", {d.schedule.tokens});
    d.serial(d.rows, [&](const Expr& row) {
      const Expr factor = d.let("factor", gates.alpha(row));
      d.parallel(tokens.count, [&](const Expr& t) {
        const Expr gradient = of_logits(row, t);
        d.store(left.projection(tokens.first + t, row), factor * gradient * scale(t));
        d.store(for_alpha(row, t), gradient * gates.normed(row, t));
        d.store(for_scale(t), fma(factor, for_alpha(row, t), for_scale(t)));
      });
    });
    d.parallel(tokens.count, [&](const Expr& t) {
      d.store(left.decay(tokens.first + t),
              Expr(for_scale(t)) / as_float(d.channels * d.n) * scale(t) * scale(t));
    });
    d.parallel(d.n, tokens.count, [&](const Expr& i, const Expr& t) {
      d.store(left.shares(tokens.first + t, i), gates.share(i, t));
    });
    d.reduce(Op::add, of_logits(slice(), tokens.local()), left.bias_sums(block, slice()), {1});
    d.reduce(Op::add, for_alpha(slice(), tokens.local()), left.alpha_sums(block, slice()), {1});
  });
  return left;
}

void sum_small_parameters(Draft& d, const PerToken& left) {
  d.launch(1, [&](const Expr&) {
    const Buffer totals = d.doubles("totals", {d.rows});
    d.reduce(Op::add, left.bias_sums, totals, {0});
    d.copy(totals, d.out(grad(bias)));
    d.reduce(Op::add, left.alpha_sums, totals, {0});
    for (int gate = 0; gate < d.widths.gates; ++gate) {
      const Run rows{gate * d.n, gate < 2 ? d.n : d.n * d.n};
      d.reduce(Op::add, totals(rows.all()), d.out(grad(alpha))(gate), {0});
    }
  });
}

/// Stores a tile of the gradient of x, given the part that comes through phi with its streams side
/// by side.
void store_gradient(Draft& d, const PerToken& left, const Run& tokens, const Run& channels,
                    const Buffer& through_phi) {
  std::vector<Buffer> sources;
  const auto load = [&](const Operand& source) {
    sources.push_back(d.floats("source", {d.schedule.strip_tokens, d.schedule.strip_channels}));
    d.copy(source, sources.back()(tokens.local(), channels.local()));
  };
  const int mixed = d.takes(grad(y)) ? d.n : 0;
  load(d.in(grad(h_in))(tokens.all(), channels.all()));
  for (int j = 0; j < mixed; ++j) load(d.in(grad(y))(tokens.all(), j, channels.all()));

  d.parallel(tokens.count, [&](const Expr& t) {
    const Expr token = tokens.first + t;
    std::vector<Exprs> weights(d.n, {d.let("decay", -Expr(left.decay(token)))});
    for (int i = 0; i < d.n; ++i) {
      weights[i].push_back(d.let("share", left.shares(token, i)));
      for (int j = 0; j < mixed; ++j)
        weights[i].push_back(d.let("mix", d.read(h_res, token, i, j)));
    }
    d.parallel(channels.count, [&](const Expr& c) {
      for (int i = 0; i < d.n; ++i) {
        Exprs values{d.read(x, token, i, channels.first + c)};
        for (const Buffer& source : sources) values.push_back(source(t, c));
        d.store(d.out(grad(x))(token, i, channels.first + c),
                weighted_sum(weights[i], values, through_phi(t, i * channels.count + c)));
      }
    });
  });
}

/// One block of the second pass: the same channels of every stream.
class Strip {
 public:
  Strip(Draft& d, const PerToken& left, const Expr& number)
      : channels(nth_run(number, d.schedule.strip_channels, d.channels)),
        sums(d.floats("sums", {d.n, d.rows, d.schedule.strip_channels})),
        d_(d),
        left_(left),
        weights_(d.floats("weights", {d.rows, d.n * d.schedule.strip_channels})) {
    d.serial(d.n, [&](const Expr& i) {
      d.copy(load_phi(d, i, channels, d.schedule.strip_channels)(slice(), channels.local()),
             weights_(slice(), Run{i * channels.count, channels.count}.all()));
    });
  }

  /// Stores the gradient of x for `count` tiles of tokens, and leaves their part of phi's in
  /// `sums`.
  void take_tiles(const Expr& first, const Expr& count) {
    const std::int64_t height = d_.schedule.strip_tokens;
    const Expr width = weights_->shape[1];
    const Subscript side_by_side = slice(0, min(d_.n * channels.count, width));
    const Buffer through_phi = d_.floats("through_phi", {height, width});
    d_.serial(count, [&](const Expr& tile) {
      const Run tokens = nth_run(first + tile, height, d_.tokens);
      const Operand projection = left_.projection(tokens.all(), slice());
      d_.gemm(projection, weights_(slice(), side_by_side),
              through_phi(tokens.local(), side_by_side), {.clear = true});
      store_gradient(d_, left_, tokens, channels, through_phi);
      d_.serial(d_.n, [&](const Expr& i) {
        d_.gemm(projection, d_.in(x)(tokens.all(), i, channels.all()),
                sums(i, slice(), channels.local()), {.clear = tile == 0, .transpose_a = true});
      });
    });
  }

  const Run channels;
  /// The gradient of phi times the norm weight, as (stream, row, channel).
  const Buffer sums;

 private:
  Draft& d_;
  const PerToken& left_;
  Buffer weights_;
};

Expr strips(const Draft& d) { return ceildiv(d.channels, d.schedule.strip_channels); }

/// Returns the strips' sums, for each of a few groups of tokens.
Buffer pass_over_strips(Draft& d, const PerToken& left) {
  const Schedule& schedule = d.schedule;
  const std::int64_t run_length = schedule.strip_run * schedule.strip_tokens;
  const Expr runs = ceildiv(d.tokens, run_length);
  const Expr groups = min(ceildiv(schedule.strip_blocks, strips(d)), runs);
  Buffer parts = d.workspace("parts", {d.if_many(groups), d.n, d.rows, d.channels}, DType::float32);
  d.launch(strips(d), d.if_many(groups), [&](const Expr& number, const Expr& group) {
    Strip strip(d, left, number);
    const Subscript used = strip.channels.local();
    const Operand totals = d.doubles("totals", strip.sums->shape)(slice(), slice(), used);
    const auto take_run = [&](const Expr& run) {
      strip.take_tiles(run * schedule.strip_run,
                       ceildiv(nth_run(run, run_length, d.tokens).count, schedule.strip_tokens));
      d.apply(Op::add, {totals, strip.sums(slice(), slice(), used)}, totals);
    };
    d.serial(floordiv(runs * group, groups), floordiv(runs * (group + 1), groups), take_run);
    d.copy(totals, parts(group, slice(), slice(), strip.channels.all()));
  });
  return parts;
}

/// From the gradient of their product, for some channels of stream i, those of phi and the norm
/// weight.
void store_large_parameters(Draft& d, const Expr& i, const Run& channels, const Operand& totals) {
  const Operand of_phi = d.out(grad(phi))(slice(), i, channels.all());
  if (!d.takes(norm_weight)) return d.copy(totals, of_phi);
  const Operand terms =
      d.doubles("terms", {d.rows, d.schedule.strip_channels})(slice(), channels.local());
  d.apply(Op::mul, {totals, d.in(phi)(slice(), i, channels.all())}, terms);
  d.reduce(Op::add, terms, d.out(grad(norm_weight))(i, channels.all()), {0});
  d.apply(Op::mul, {totals, d.in(norm_weight)(i, channels.all())}, terms);
  d.copy(terms, of_phi);
}

void finish_many(Draft& d, const PerToken& left) {
  const Buffer parts = pass_over_strips(d, left);
  const std::int64_t width = d.schedule.strip_channels;
  d.launch(d.if_many(strips(d)), d.n, [&](const Expr& number, const Expr& i) {
    const Run channels = nth_run(number, width, d.channels);
    const Operand totals = d.doubles("totals", {d.rows, width})(slice(), channels.local());
    d.reduce(Op::add, parts(slice(), i, slice(), channels.all()), totals, {0});
    store_large_parameters(d, i, channels, totals);
  });
}

/// The sums over few tokens are short enough to take in one go.
void finish_few(Draft& d, const PerToken& left) {
  d.launch(d.if_few(strips(d)), [&](const Expr& number) {
    Strip strip(d, left, number);
    strip.take_tiles(0, ceildiv(d.tokens, d.schedule.strip_tokens));
    d.serial(d.n, [&](const Expr& i) {
      store_large_parameters(d, i, strip.channels, strip.sums(i, slice(), strip.channels.local()));
    });
  });
}

}  // namespace

void write_pre_backward(Draft& d) {
  const PerToken left = pass_over_tokens(d);
  sum_small_parameters(d, left);
  finish_few(d, left);
  finish_many(d, left);
}

}  // namespace tilewright::mhc
