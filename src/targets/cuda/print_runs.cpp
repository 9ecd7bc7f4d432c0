#include <algorithm>

#include "analysis/linear.h"
#include "targets/cuda/expr_printer.h"

namespace tilewright::cuda {
namespace {

constexpr int kNarrowestBytes = 4;

/// The part of a run that one instruction can move.
class Piece {
 public:
  Piece(const Run& run, const RunRange& range, int first, ExprPrinter& exprs)
      : run_(run), range_(range), first_(first), cells_(cells(run, range)), exprs_(exprs) {}

  static int cells(const Run& run, const RunRange& range) {
    return std::min<int>(range.length, kWideBytes / size_of(run.buffer->dtype));
  }

  [[nodiscard]] Expr at(const Expr& expr, const Expr& cell) const {
    return substitute(expr, {{range_.var, range_.start + (first_ + cell)}});
  }

  [[nodiscard]] Exprs indices(const Expr& cell) const {
    Exprs all;
    for (const Expr& index : run_.indices) all.push_back(at(index, cell));
    return all;
  }

  /// Whether its cells are neighbours in memory, if it is aligned, and enough for a word.
  [[nodiscard]] bool is_contiguous() const {
    const Buffer& buffer = run_.buffer;
    const int dim = run_dimension(run_, range_.var);
    const std::int64_t block = buffer->layout[dim].block;
    const bool padded = !buffer.is_tensor() && exprs_.mapping.memory.at(buffer).pitch != 0;
    return cells_ > 1 && cells_ * size_of(buffer->dtype) >= kNarrowestBytes &&
           (!padded || dim + 1 == buffer.rank()) &&
           (block == 1 || (block % cells_ == 0 && divides(indices(0)[dim])));
  }

  [[nodiscard]] bool is_aligned() const {
    return (!run_.buffer.is_tensor() || exprs_.alignment.tensors.contains(run_.buffer)) &&
           divides(exprs_.offset(run_.buffer, indices(0)));
  }

  /// Whether a condition of a run holds for all of these cells, or else for none.
  [[nodiscard]] bool is_all_or_none(const Expr& condition) const {
    return std::ranges::all_of(conjuncts(condition), [&](const Expr& term) {
      if (!uses(term, range_.var)) return true;
      const Expr slack = Linear::slack(term)->expr();
      const std::int64_t stride = *constant_stride_in(slack, range_.var);
      return (stride == 1 && divides(at(slack, 0))) || (stride == -1 && divides(at(slack, 0) + 1));
    });
  }

  /// That a condition holds for all of these cells.
  [[nodiscard]] Expr throughout(const Expr& condition) const {
    Expr all = true;
    for (const Expr& term : conjuncts(condition)) {
      all = all && at(term, 0);
      if (!is_all_or_none(term)) all = all && at(term, cells_ - 1);
    }
    return all;
  }

  /// The same, and that the address allows a wide access.
  [[nodiscard]] std::string is_whole(const Expr& condition) const {
    const std::string all = exprs_.value(throughout(condition));
    return is_aligned() ? all : cat(all, " && is_aligned<", cells_, ">(", address(), ')');
  }

  [[nodiscard]] std::string address() const { return exprs_.address(run_.buffer, indices(0)); }

 private:
  [[nodiscard]] bool divides(const Expr& value) const {
    return exprs_.alignment.divides(cells_, Linear::of(value).expr());
  }

  const Run& run_;
  const RunRange& range_;
  int first_;
  int cells_;
  ExprPrinter& exprs_;
};

/// Whether all that a body does is to store a cell of `source`, perhaps by way of a variable.
bool only_copies(const Block& body, const Buffer& source) {
  const auto* let = body.front().as<Let>();
  const auto* store = body.back().as<Store>();
  if (store == nullptr || body.size() != (let != nullptr ? 2 : 1)) return false;
  const Expr& value = let != nullptr && same(store->value, let->var) ? let->value : store->value;
  return value.is(ExprKind::load) && value->buffer == source;
}

}  // namespace

void print_run(const Run& run, const RunRange& range, SourceWriter& out, ExprPrinter& exprs) {
  const Expr condition = range.active && run.condition;
  const int count = Piece::cells(run, range);
  for (int first = 0; first < range.length; first += count) {
    const Piece piece(run, range, first, exprs);
    const bool wide = piece.is_contiguous();
    if (wide) {
      const std::string own = cat(out.name(run.cells), " + ", first);
      out.line("if (", piece.is_whole(condition), ") ",
               run.writes ? cat("store_run<", count,
                                exprs.is_shared(run.buffer) ? ", true>(" : ", false>(",
                                piece.address(), ", ", own)
                          : cat("load_run<", count, ">(", own, ", ", piece.address()),
               ");");
      if (piece.is_aligned() && piece.is_all_or_none(condition)) continue;
    }
    const Expr cell = variable("cell");
    const Expr in_memory = load(run.buffer, piece.indices(cell));
    const Expr in_array = load(run.cells, {first + cell});
    const Expr& to = run.writes ? in_memory : in_array;
    out.braced(wide ? "else" : "", [&] {
      exprs.repeat(cell, count, 0, [&] {
        exprs.when(piece.at(condition, cell), [&] {
          out.line(exprs.cell(to->buffer, to->operands), " = ",
                   exprs.value(run.writes ? in_array : in_memory), ';');
        });
      });
    });
  }
}

bool print_fetch(const RunPlan& plan, const RunRange& range, SourceWriter& out,
                 ExprPrinter& exprs) {
  if (plan.loads.size() != 1 || plan.stores.size() != 1) return false;
  const Run& from = plan.loads[0];
  const Run& to = plan.stores[0];
  const Piece source(from, range, 0, exprs);
  const Piece target(to, range, 0, exprs);
  if (!only_copies(plan.body, from.cells) || !from.buffer.is_tensor() ||
      !exprs.is_shared(to.buffer) || Piece::cells(to, range) != range.length ||
      !source.is_contiguous() || !target.is_contiguous()) {
    return false;
  }
  // Where nothing is read, the instruction is given the start of the tensor, so that must be
  // aligned.
  const bool clears = source.is_aligned() && source.is_all_or_none(from.condition);
  out.line("if (", target.is_whole(range.active),
           clears ? "" : " && " + source.is_whole(from.condition), ") fetch_run<", range.length,
           ">(", target.address(), ", ", out.name(from.buffer), ", ",
           exprs.value(exprs.offset(from.buffer, source.indices(0))), ", ",
           exprs.value(clears ? source.throughout(from.condition) : true), ");");
  if (clears && target.is_aligned() && target.is_all_or_none(range.active)) return true;
  const Expr cell = variable("cell");
  const Expr copied =
      select(source.at(from.condition, cell), load(from.buffer, source.indices(cell)),
             constant(from.buffer->dtype, 0));
  out.braced("else", [&] {
    exprs.repeat(cell, range.length, 0, [&] {
      exprs.when(target.at(range.active, cell), [&] {
        out.line(exprs.cell(to.buffer, target.indices(cell)), " = ", exprs.value(copied), ';');
      });
    });
  });
  return true;
}

}  // namespace tilewright::cuda
