// Every kernel of the manifest: optional repacking, one main loop, and an epilogue.

#include <array>

#include "library/gemm/epilogue.h"
#include "library/gemm/operation.h"

namespace tilewright::gemm {
namespace {

using Kind = Architecture::Kind;

/// The part of an output that a block computes.
struct Part {
  Expr a_index;
  Expr b_index;
  Run rows;
  Run columns;
  /// Along k, up to but not including `stop`.
  Expr start;
  Expr stop;
};

/// For task `task`, its place across the bands and along them.
std::array<Expr, 2> swizzled(const Expr& task, const Expr& across, const Expr& along, int offset) {
  const Expr band = floordiv(task, along * offset);
  const Expr within = task % (along * offset);
  const Expr width = min(across - band * offset, offset);
  const Expr step = floordiv(within, width);
  return {band * offset + within % width, select(band % 2 == 0, step, along - 1 - step)};
}

class ProductProgram {
 public:
  ProductProgram(const Entry& entry, const Architecture& target)
      : operation_(entry.operation),
        schedule_(entry.schedule),
        target_(target),
        grouped_(operation_.form == Form::grouped_rows),
        builder_(grouped_ ? "grouped_matmul" : "matmul"),
        count_(builder_.size("count")),
        m_(builder_.size("m")),
        n_(builder_.size("n")),
        k_(builder_.size("k")),
        tile_m_(tile_height(builder_.size("tile_m"))),
        tile_n_(tile_width(builder_.size("tile_n"))),
        a_(Matrices::tensor(builder_, "a", operation_.a, grouped_ ? 1 : count_, m_, k_)),
        b_(Matrices::tensor(builder_, "b", operation_.b, count_, k_, n_)),
        epilogue_(builder_, operation_, grouped_ ? 1 : count_, m_, n_) {}

  Program build() {
    if (repacks_a(schedule_.strategy))
      a_ = repacked(a_, "a_repacked", best_a(), grouped_ ? 1 : count_);
    if (repacks_b(schedule_.strategy)) b_ = repacked(b_, "b_repacked", best_b(), count_);
    if (grouped_) {
      multiply_groups();
    } else if (schedule_.splits > 1) {
      multiply_splits();
    } else {
      for_each_tile(ceildiv(m_, tile_m_), count_,
                    [&](const Expr& row, const Run& columns, const Expr& i) {
                      finish({i, i, nth_run(row, tile_m_, m_), columns, 0, k_});
                    });
    }
    return builder_.finish();
  }

 private:
  // On a CPU, tile sizes cost nothing as run-time values, so one binary serves them all. Only the
  // bounds that change the code are fixed.

  [[nodiscard]] Expr tile_height(const Expr& asked) const {
    if (target_.kind != Kind::cpu || has_few_rows(schedule_.strategy)) return schedule_.outer.m;
    return max(asked, 1);
  }

  [[nodiscard]] Expr tile_width(const Expr& asked) const {
    if (target_.kind != Kind::cpu || schedule_.outer.n < kColumnUnit) return schedule_.outer.n;
    return max(floordiv(asked, kColumnUnit), 1) * kColumnUnit;
  }

  [[nodiscard]] Matrix fractal(const Matrix& matrix) const {
    if (target_.kind != Kind::ascend) return matrix;
    return {matrix.dtype, matrix.order == Order::column ? Order::nz : Order::zn};
  }

  [[nodiscard]] Matrix best_a() const {
    return target_.kind == Kind::cpu ? Matrix{operation_.a.dtype} : fractal(operation_.a);
  }

  [[nodiscard]] Matrix best_b() const {
    if (target_.kind != Kind::cpu) return fractal(operation_.b);
    return {operation_.b.dtype, schedule_.outer.n < kColumnUnit ? Order::column : Order::packed};
  }

  Matrices repacked(const Matrices& from, const char* name, const Matrix& as, const Expr& count) {
    Matrices to = Matrices::workspace(builder_, name, as, count, from.rows(), from.columns(),
                                      target_.alignment);
    from.copy_to(builder_, to);
    return to;
  }

  /// A launch with a block for each row of tiles, run of columns and layer.
  void for_each_tile(const Expr& tile_rows, const Expr& layers,
                     const std::function<void(const Expr&, const Run&, const Expr&)>& body) {
    const bool by_columns = schedule_.swizzle.direction == 1;
    const Expr tile_columns = ceildiv(n_, tile_n_);
    const Expr& across = by_columns ? tile_columns : tile_rows;
    const Expr& along = by_columns ? tile_rows : tile_columns;
    const int offset = schedule_.swizzle.offset;
    const Exprs at = builder_.begin_launch(offset == 0 ? Exprs{along, across, layers}
                                                       : Exprs{along * across, layers});
    const std::array<Expr, 2> place =
        offset == 0 ? std::array{at[1], at[0]} : swizzled(at[0], across, along, offset);
    body(place[by_columns ? 1 : 0], nth_run(place[by_columns ? 0 : 1], tile_n_, n_), at.back());
    builder_.end();
  }

  /// Returns a tile with the part's sums in its corner. `is_short` says that one step is enough.
  Buffer multiply(const Part& part, bool is_short = false) {
    const std::int64_t depth = schedule_.outer.k;
    Buffer sums = builder_.tile("sums", {tile_m_, tile_n_}, sum_type(operation_));
    const Matrices a = a_.tile(builder_, tile_m_, depth);
    const Matrices b = b_.tile(builder_, depth, tile_n_);
    // Tensor cores multiply whole tiles, which clipped copies fill up with zeros.
    const bool whole = target_.kind == Kind::gpu;
    const Run rows{part.rows.first, whole ? tile_m_ : part.rows.count};
    const Run columns{part.columns.first, whole ? tile_n_ : part.columns.count};
    const Operand corner = sums(slice(0, rows.count), slice(0, columns.count));
    const Expr length = part.stop - part.start;

    const auto step = [&](const Expr& i) {
      const Run slab{part.start + i * depth, whole ? depth : nth_run(i, depth, length).count};
      builder_.copy(a_(part.a_index, rows, slab), a({0, rows.count}, {0, slab.count}));
      builder_.copy(b_(part.b_index, slab, columns), b({0, slab.count}, {0, columns.count}));
      const auto add = [&](const Run& slice, const Expr& first) {
        builder_.gemm(a({0, rows.count}, slice), b(slice, {0, columns.count}), corner,
                      {first, a.transposed(), b.transposed()});
      };
      const std::int64_t inner = schedule_.inner.k;
      if (inner >= depth) return add({0, slab.count}, i == 0);
      builder_.serial(ceildiv(slab.count, inner),
                      [&](const Expr& j) { add(nth_run(j, inner, slab.count), i == 0 && j == 0); });
    };
    if (is_short) {
      step(0);
      return sums;
    }
    builder_.when(
        length > 0, [&] { builder_.pipelined(ceildiv(length, depth), schedule_.stages, step); },
        [&] { builder_.fill(0, corner); });
    return sums;
  }

  void finish(const Part& part) {
    const auto in = [&](bool one_step) {
      return
          [&, one_step] { write(multiply(part, one_step), part.a_index, part.rows, part.columns); };
    };
    if (target_.kind != Kind::cpu || !may_write_directly(operation_, schedule_)) return in(false)();
    builder_.when(k_ <= schedule_.outer.k, in(true), in(false));
  }

  void write(const Buffer& sums, const Expr& index, const Run& rows, const Run& columns) {
    constexpr std::int64_t kRowsInUnifiedBuffer = 32;
    epilogue_.write(sums, index, rows, columns,
                    target_.kind == Kind::ascend ? kRowsInUnifiedBuffer : 0);
  }

  /// The rows after the last group are one more group, with nothing to sum.
  void multiply_groups() {
    const Buffer offsets =
        builder_.tensor("offsets", {count_}, operation_.offsets.value_or(DType::int64));
    // Each group that has rows has at most one short tile. Unused entries stay empty.
    const Expr most = floordiv(m_, tile_m_) + min(count_ + 1, m_);
    const Buffer plan = builder_.workspace("plan", {most, 3}, DType::int64);
    builder_.launch(1, [&](const Expr&) {
      const Buffer next = builder_.tile("next", {2}, DType::int64);
      builder_.fill(0, next);
      builder_.serial(count_ + 1, [&](const Expr& group) {
        const Expr first = builder_.let("first", next(0));
        const Expr entry = builder_.let("entry", next(1));
        const Expr end = builder_.let(
            "end", select(group < count_, min(max(to_index(offsets(group)), first), m_), m_));
        const Expr tiles = ceildiv(end - first, tile_m_);
        builder_.serial(tiles, [&](const Expr& i) {
          const Run rows = nth_run(i, tile_m_, end - first);
          builder_.store(plan(entry + i, 0), group);
          builder_.store(plan(entry + i, 1), first + rows.first);
          builder_.store(plan(entry + i, 2), rows.count);
        });
        builder_.store(next(0), end);
        builder_.store(next(1), entry + tiles);
      });
    });
    for_each_tile(most, 1, [&](const Expr& entry, const Run& columns, const Expr&) {
      // The bounds change nothing, but tell the compiler that no sum overflows.
      const auto field = [&](const char* name, int place, const Expr& bound) {
        return min(max(builder_.let(name, plan(entry, place)), 0), bound);
      };
      const Expr group = field("group", 0, count_);
      const Expr first = field("first", 1, m_);
      const Run rows{first, field("rows", 2, min(tile_m_, m_ - first))};
      const auto with_depth = [&](const Expr& depth) {
        return [&, depth] { finish({0, group, rows, columns, 0, depth}); };
      };
      builder_.when(rows.count > 0,
                    [&] { builder_.when(group < count_, with_depth(k_), with_depth(0)); });
    });
  }

  void multiply_splits() {
    const int splits = schedule_.splits;
    const Buffer partial =
        builder_.workspace("partial", {count_ * splits, m_, n_}, sum_type(operation_));
    // Where whole tiles are multiplied, none may reach into the next split.
    const std::int64_t unit = target_.kind == Kind::cpu ? kColumnUnit : schedule_.outer.k;
    const Expr span = ceildiv(k_, splits * unit) * unit;
    for_each_tile(
        ceildiv(m_, tile_m_), count_ * splits,
        [&](const Expr& row, const Run& columns, const Expr& layer) {
          const Expr index = floordiv(layer, splits);
          const Expr start = layer % splits * span;
          const Run rows = nth_run(row, tile_m_, m_);
          const Buffer sums = multiply({index, index, rows, columns, start, min(start + span, k_)});
          builder_.copy(sums(slice(0, rows.count), slice(0, columns.count)),
                        partial(layer, rows.indices(), columns.indices()));
        });

    constexpr std::int64_t kHeight = 16;
    constexpr std::int64_t kWidth = 256;
    const Exprs at = builder_.begin_launch({ceildiv(n_, kWidth), ceildiv(m_, kHeight), count_});
    const Run rows = nth_run(at[1], kHeight, m_);
    const Run columns = nth_run(at[0], kWidth, n_);
    const Buffer total = builder_.tile("total", {kHeight, kWidth}, partial->dtype);
    const Buffer term = builder_.tile("term", {kHeight, kWidth}, partial->dtype);
    const auto corner = [&](const Buffer& tile) {
      return tile(slice(0, rows.count), slice(0, columns.count));
    };
    const auto load = [&](const Expr& split, const Buffer& tile) {
      builder_.copy(partial(at[2] * splits + split, rows.indices(), columns.indices()),
                    corner(tile));
    };
    load(0, total);
    builder_.serial(1, splits, [&](const Expr& split) {
      load(split, term);
      builder_.apply(Op::add, {corner(total), corner(term)}, corner(total));
    });
    write(total, at[2], rows, columns);
    builder_.end();
  }

  const Operation& operation_;
  const Schedule& schedule_;
  const Architecture& target_;
  bool grouped_;
  Builder builder_;
  // These declare the parameters, in this order.
  Expr count_, m_, n_, k_, tile_m_, tile_n_;
  Matrices a_, b_;
  Epilogue epilogue_;
};

}  // namespace

Program program(const Entry& entry, const Architecture& target) {
  return ProductProgram(entry, target).build();
}

}  // namespace tilewright::gemm
