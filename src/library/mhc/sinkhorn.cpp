#include "library/mhc/sinkhorn.h"

#include <numeric>
#include <utility>

#include "library/mhc/programs.h"

namespace tilewright::mhc {
namespace {

Expr sum_of(const Exprs& terms) {
  return std::accumulate(terms.begin() + 1, terms.end(), terms[0]);
}

Sinkhorn from_tensor(Draft& d, const Run& tokens) {
  return {d, tokens, [&](const Expr& i, const Expr& j, const Expr& t) {
            return d.read(Role::logits, tokens.first + t, i, j);
          }};
}

}  // namespace

struct Sinkhorn::Line {
  Along along;
  Expr number;
  Expr token;

  /// Its `k`th cell, in a tile that may have more dimensions in front.
  template <class... Front>
  Operand operator()(const Buffer& tile, int k, const Front&... front) const {
    return along == Along::rows ? tile(front..., number, k, token)
                                : tile(front..., k, number, token);
  }
};

Sinkhorn::Sinkhorn(Draft& d, Run tokens, const Cells& logits)
    : d_(d),
      tokens_(std::move(tokens)),
      softmax_(d.floats("softmax", {d.n, d.n, d.schedule.tokens})),
      matrix_(d.floats("matrix", softmax_->shape)) {
  each_line(Along::rows, [&](const Line& row) {
    const Exprs z = d.each_stream([&](int j) { return logits(row.number, j, row.token); });
    const Expr largest = d.let("largest", std::accumulate(z.begin(), z.end(), z[0], max));
    const Exprs weights = d.each_stream([&](int j) { return call(Op::exp, {z[j] - largest}); });
    const Expr total = d.let("total", sum_of(weights));
    for (int j = 0; j < d.n; ++j) d.store(row(softmax_, j), weights[j] / total);
  });
}

void Sinkhorn::each_line(Along along, const std::function<void(const Line&)>& body) {
  d_.parallel(d_.n, tokens_.count, [&](const Expr& line, const Expr& t) {
    body({along, line, t});
  });
}

Expr Sinkhorn::slot(Along along, const Expr& iteration) const {
  return iteration % d_.schedule.history * 2 + static_cast<int>(along);
}

void Sinkhorn::normalize(Along along, const Expr& iteration) {
  each_line(along, [&](const Line& line) {
    const Exprs cells = d_.each_stream([&](int k) -> Expr { return line(matrix_, k); });
    const Expr sum = d_.let("sum", sum_of(cells) + d_.eps);
    const Exprs scaled = d_.each_stream([&](int k) { return cells[k] / sum; });
    for (int k = 0; k < d_.n; ++k) d_.store(line(matrix_, k), scaled[k]);
    if (!past_sums_.defined()) return;
    const Expr step = slot(along, iteration);
    d_.store(past_sums_(step, line.number, line.token), sum);
    for (int k = 0; k < d_.n; ++k) d_.store(line(past_matrices_, k, step), scaled[k]);
  });
}

void Sinkhorn::normalize_backward(Along along, const Expr& iteration, const Buffer& gradient) {
  const Expr step = slot(along, iteration);
  each_line(along, [&](const Line& line) {
    const Exprs cells = d_.each_stream([&](int k) -> Expr { return line(gradient, k); });
    const Exprs after =
        d_.each_stream([&](int k) -> Expr { return line(past_matrices_, k, step); });
    const Expr shared = d_.let("shared", weighted_sum(cells, after));
    const Expr sum = d_.let("sum", past_sums_(step, line.number, line.token));
    for (int k = 0; k < d_.n; ++k) d_.store(line(gradient, k), (cells[k] - shared) / sum);
  });
}

void Sinkhorn::iterate(const Expr& count) {
  d_.apply(Op::add, {softmax_(slice(), slice(), tokens_.local()), d_.eps},
           matrix_(slice(), slice(), tokens_.local()));
  d_.serial(count, [&](const Expr& iteration) {
    // The softmax was the first step along the rows.
    d_.when(iteration > 0, [&] { normalize(Along::rows, iteration); });
    normalize(Along::columns, iteration);
  });
}

void Sinkhorn::forward() {
  iterate(d_.iters);
  d_.transpose(matrix_(slice(), slice(), tokens_.local()),
               d_.out(Role::h_res)(tokens_.all(), slice(), slice()), {2, 0, 1});
}

Buffer Sinkhorn::backward() {
  const std::int64_t history = d_.schedule.history;
  past_matrices_ = d_.floats("past_matrices", {2 * history, d_.n, d_.n, d_.schedule.tokens});
  past_sums_ = d_.floats("past_sums", {2 * history, d_.n, d_.schedule.tokens});
  Buffer gradient = d_.floats("gradient", softmax_->shape);
  d_.transpose(d_.in(grad(Role::h_res))(tokens_.all(), slice(), slice()),
               gradient(slice(), slice(), tokens_.local()), {1, 2, 0});

  // More iterations than the history holds take several replays, each shorter than the last.
  d_.serial(ceildiv(d_.iters, history), [&](const Expr& replay) {
    const Expr end = d_.iters - replay * history;
    iterate(end);
    d_.serial(min(end, history), [&](const Expr& undone) {
      const Expr iteration = end - 1 - undone;
      normalize_backward(Along::columns, iteration, gradient);
      d_.when(iteration > 0, [&] { normalize_backward(Along::rows, iteration, gradient); });
    });
  });

  each_line(Along::rows, [&](const Line& row) {
    const Exprs cells = d_.each_stream([&](int j) -> Expr { return row(gradient, j); });
    const Exprs weights = d_.each_stream([&](int j) -> Expr { return row(softmax_, j); });
    const Expr shared = d_.let("shared", weighted_sum(cells, weights));
    for (int j = 0; j < d_.n; ++j) d_.store(row(gradient, j), weights[j] * (cells[j] - shared));
  });
  return gradient;
}

void write_sinkhorn(Draft& d) {
  d.launch_on_tokens([&](const Run& tokens) { from_tensor(d, tokens).forward(); });
}

void write_sinkhorn_backward(Draft& d) {
  d.launch_on_tokens([&](const Run& tokens) {
    const Buffer gradient = from_tensor(d, tokens).backward();
    d.transpose(gradient(slice(), slice(), tokens.local()),
                d.out(grad(Role::logits))(tokens.all(), slice(), slice()), {2, 0, 1});
  });
}

}  // namespace tilewright::mhc
