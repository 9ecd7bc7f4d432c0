#include "support/random_program.h"

#include <algorithm>

#include "support/random_scene.h"

namespace tilewright::test {
namespace {

/// Each method adds one kind of statement.
class Generator : public Scene {
 public:
  using Scene::Scene;

  RandomProgram generate() {
    for (int launches = dice.percent(15) ? 2 : 1; launches > 0; --launches) {
      launch([&] {
        statements(dice.between(1, 8));
        publish_latest(dice.between(1, 3));
      });
    }
    return finish();
  }

 private:
  void statements(int count) {
    using G = Generator;
    for (int i = 0; i < count; ++i) {
      const auto kind =
          dice.one_of({&G::elementwise, &G::elementwise, &G::elementwise, &G::elementwise,
                       &G::reload, &G::shifted, &G::reduction, &G::reduction, &G::scan,
                       &G::rearrangement, &G::gemm, &G::element_loops, &G::element_loops,
                       &G::guarded_stores, &G::control, &G::control, &G::side_effect});
      (this->*kind)();
    }
  }

  /// A tile of this shape, a row or column to broadcast over it, an element or a scalar.
  Operand broadcastable(Sizes sizes) {
    if (dice.percent(15)) return dice.percent(60) ? Operand(scalar()) : element();
    if (dice.percent(30)) sizes[dice.below(sizes.size())] = 1;
    return anywhere(source(sizes), false);
  }

  void elementwise() {
    const Sizes sizes = shape();
    std::vector<Operand> inputs{anywhere(source(sizes), false)};
    for (int more = dice.below(3); more > 0; --more) inputs.push_back(broadcastable(sizes));
    const Known to = target(sizes);
    const Operand dst = anywhere(to, true);
    if (dice.percent(12)) {
      b.fill(broadcastable(sizes), dst);
    } else if (inputs.size() == 2 && dice.percent(60)) {
      b.apply(dice.one_of({Op::add, Op::sub, Op::mul, Op::max, Op::min}), inputs, dst);
    } else if (inputs.size() == 1 && dice.percent(50)) {
      using enum Rounding;
      b.convert(inputs[0], dst, dice.one_of({rint, rint, round, floor, ceil, trunc}));
    } else {
      b.map(inputs, dst, [&](const Exprs& x) {
        std::size_t next = 0;
        return random_formula(
            dice, [&] { return x[next++ % x.size()]; }, dice.between(1, 3));
      });
    }
    wrote(to);
  }

  void reload() {
    const Known to = target(shape());
    if (dice.percent(80)) {
      load(to);
    } else {
      Exprs strides;
      while (strides.size() < to.sizes.size()) strides.emplace_back(dice.between(-2, 3));
      b.arange(to.buffer, strides, index(9));
    }
    wrote(to);
  }

  /// Source and destination are overlapping parts of a tile, or parts known only at run time.
  void shifted() {
    const Known from = source(tile);
    const Known to = from.holds == Holds::anything && dice.percent(60) ? from : target(tile);
    std::vector<Subscript> read;
    std::vector<Subscript> written;
    for (const Size& size : tile) {
      const Expr length = dice.percent(50) ? count(size) : size.expr - dice.below(2);
      for (std::vector<Subscript>* side : {&read, &written}) {
        side->push_back(dice.percent(60) ? slice(0, length) : slice(size.expr - length, size.expr));
      }
    }
    const Operand src(from.buffer, read);
    const Operand dst(to.buffer, written);
    if (dice.percent(50)) {
      b.copy(src, dst);
    } else {
      b.apply(Op::add, {src, dst}, dst);
    }
    wrote(to);
  }

  Known small_tile(const Sizes& sizes, DType dtype) {
    Known to = target(sizes, Holds::small, dtype);
    if (dice.percent(55)) {
      load(to);
    } else if (dice.percent(90)) {
      b.map({source(sizes).buffer}, to.buffer, [](const Exprs& x) { return tamed(x[0]); });
    }
    wrote(to);
    return to;
  }

  /// A tile whose elements give the same result in `dtype` in whatever order they are combined.
  Known exact_source(const Sizes& sizes, Op& combine, DType dtype) {
    combine = dice.one_of({Op::add, Op::add, Op::max, Op::min});
    Known from = source(sizes);
    if (is_integer(from.buffer->dtype) && is_integer(dtype)) {
      if (dice.percent(20)) combine = Op::mul;
    } else if (combine == Op::add) {
      from = small_tile(sizes, dice.one_of({float32, float16, bfloat16, int8}));
    }
    return from;
  }

  void reduction() {
    const Sizes sizes = shape();
    const int rank = static_cast<int>(sizes.size());
    std::vector<int> axes{dice.percent(50) ? rank - 1 : dice.below(rank)};
    if (axes[0] > 0 && dice.percent(15)) axes.push_back(0);
    Sizes kept = sizes;
    for (const int axis : axes) kept[axis] = 1;

    const DType result = dtype();
    Op combine = Op::add;
    const Known from = exact_source(sizes, combine, result);
    const bool accumulate = dice.percent(30);
    const bool onto_sums = accumulate && combine == Op::add && from.holds == Holds::small;
    const Known to = onto_sums ? target(kept, Holds::sums, dice.one_of({float32, float16, float64}))
                               : target(kept, Holds::anything, result);
    std::vector<Subscript> range(rank, slice());
    if (dice.percent(25)) range[axes[0]] = slice(0, count(sizes[axes[0]]));
    std::function<Expr(Expr)> formula;
    if (dice.percent(20)) formula = [](const Expr& x) { return x * x; };
    b.reduce(combine, Operand(from.buffer, range), to.buffer, axes, accumulate, formula);
    wrote(to);

    if (dice.percent(60)) {
      const Known spread = target(sizes);
      b.apply(Op::sub, {source(sizes).buffer, to.buffer}, spread.buffer);
      wrote(spread);
    }
  }

  void scan() {
    const Known to = target(shape());
    Op combine = Op::add;
    const Known from = exact_source(to.sizes, combine, to.buffer->dtype);
    const int axis = dice.below(to.sizes.size());
    b.scan(combine, from.buffer, to.buffer, axis, dice.percent(30));
    wrote(to);
  }

  void rearrangement() {
    const Known from = source(tile);
    const int kind = dice.below(tile[1].fixed() ? 7 : 3);
    const bool turned = kind == 0 || kind == 3;
    const Known to = target(turned     ? Sizes{tile[1], tile[0]}
                            : kind < 3 ? tile
                                       : Sizes{tile[0], 2 * tile[1].value});
    if (kind == 0) b.transpose(from.buffer, to.buffer, {1, 0});
    if (kind == 1) b.flip(from.buffer, to.buffer, dice.below(2));
    if (kind == 2) b.gather(from.buffer, indices().buffer, to.buffer);
    if (kind == 3) b.reshape(from.buffer, to.buffer);
    if (kind == 4) b.concat({from.buffer, source(tile).buffer}, to.buffer, 1);
    if (kind == 5) b.interleave({from.buffer, source(tile).buffer}, to.buffer);
    if (kind == 6) b.pad(from.buffer, to.buffer, 3, {0, 1}, {0, dice.below(2)});
    wrote(to);
    if (kind > 3 && dice.percent(40)) {
      const Known half = target(tile);
      b.deinterleave(to.buffer, {std::nullopt, half.buffer});
      wrote(half);
    }
  }

  Known indices() {
    Known picks = new_tile(tile, dice.one_of({int16, int32, int64}));
    b.map({source(tile).buffer}, picks.buffer,
          [&](const Exprs& x) { return cast(x[0], int64) % tile[1].expr; });
    return picks;
  }

  void gemm() {
    const DType factors = dice.one_of({float32, float16, bfloat16, int8});
    const DType sum = factors == int8 ? int32 : dice.one_of({float32, float32, factors});
    const Size depth = dice.one_of({1, 3, 8, 17, 32});
    const Known c = target(tile, Holds::sums, sum);
    GemmOptions options{.transpose_a = dice.percent(20), .transpose_b = dice.percent(35)};
    const auto operand = [&](Sizes sizes, bool transposed) {
      if (transposed) std::swap(sizes[0], sizes[1]);
      if (factors != int8) return small_tile(sizes, factors).buffer;
      const Known bytes = target(sizes, Holds::anything, dice.one_of({int8, int8, uint8}));
      load(bytes);
      wrote(bytes);
      return bytes.buffer;
    };
    const Buffer outside =
        dice.percent(25) ? operand({depth, tile[1]}, options.transpose_b) : Buffer();
    if (dice.percent(40)) b.fill(dice.below(2), c.buffer);
    const auto step = [&](const Expr& k) {
      const Buffer left = operand({tile[0], depth}, options.transpose_a);
      const Buffer right =
          outside.defined() ? outside : operand({depth, tile[1]}, options.transpose_b);
      options.clear = dice.one_of<Expr>({false, true, k == 0});
      if (dice.percent(20)) options.size = {count(tile[0]), count(depth), count(tile[1])};
      b.gemm(left, right, c.buffer, options);
    };
    if (dice.percent(50)) {
      step(0);
    } else {
      b.pipelined(dice.percent(50) ? 3 : count(3), 2,
                  [&](const Expr& k) { with(k, 3, [&] { step(k); }); });
    }
    wrote(c);
  }

  /// A loop over each dimension, and then `body` with their variables.
  void nest(const Sizes& sizes, Exprs at, const std::function<void(const Exprs&)>& body) {
    if (at.size() == sizes.size()) return body(at);
    const Size& size = sizes[at.size()];
    const Expr stop = dice.percent(20) ? count(size) : size.expr;
    const LoopKind kind = dice.percent(80) ? LoopKind::parallel : LoopKind::serial;
    at.push_back(b.begin_loop("i", dice.percent(10) ? 1 : 0, stop, kind));
    with(at.back(), size.value, [&] { nest(sizes, at, body); });
    b.end();
  }

  void element_loops() {
    const Sizes sizes = shape();
    const std::vector<Known> sources{source(sizes), source(sizes)};
    std::vector<Known> targets{target(sizes)};
    if (dice.percent(40)) targets.push_back(target(shape()));
    for (const Known& to : targets) wrote(to);

    nest(sizes, {}, [&](const Exprs& at) {
      const std::vector<Subscript> here(at.begin(), at.end());
      Exprs named;
      const auto leaf = [&]() -> Expr {
        if (dice.percent(50)) return Operand(sources[dice.below(2)].buffer, here);
        if (!named.empty() && dice.percent(40)) return dice.recent(named);
        return dice.percent(30) ? scalar() : Expr(element());
      };
      const auto store = [&] {
        const Operand cell =
            dice.percent(60) ? Operand(targets[0].buffer, here) : element(dice.recent(targets));
        const Expr value = random_formula(dice, leaf, dice.below(3));
        b.store(cell,
                dice.percent(30) ? call(dice.one_of({Op::add, Op::max}), {cell, value}) : value);
      };
      for (int count = dice.between(1, 3); count > 0; --count) {
        if (dice.percent(25)) named.push_back(b.let("v", random_formula(dice, leaf, 1)));
        if (dice.percent(70)) {
          store();
        } else {
          const Expr condition = random_condition(dice, leaf, dice.below(2));
          b.when(condition, store, dice.percent(40) ? store : std::function<void()>());
        }
      }
    });
  }

  /// Element accesses to tensors, kept in range by a branch.
  void guarded_stores() {
    const Buffer from = input(dtype(), Holds::anything).buffer;
    const Buffer to = output(dtype()).buffer;
    const Buffer staged = source(tile).buffer;
    nest(tile, {}, [&](const Exprs& at) {
      const Expr row = corner[0] + at[0];
      const Expr column = corner[1] + at[1];
      const auto leaf = [&] {
        const Expr left = select(column > 0, from(row, column - 1), 2);
        return dice.one_of<Expr>({from(row, column), to(row, column), staged(at[0], at[1]), left});
      };
      b.when(row < matrix[0].expr && column < matrix[1].expr,
             [&] { b.store(to(row, column), random_formula(dice, leaf, dice.below(3))); });
    });
  }

  void control() {
    if (depth_ == 2) return elementwise();
    ++depth_;
    const auto body = [&] { statements(dice.between(1, 3)); };
    if (dice.percent(55)) {
      const Expr stop = dice.percent(50) ? dice.between(1, 3) : count(3);
      const LoopKind kind =
          dice.one_of({LoopKind::serial, LoopKind::pipelined, LoopKind::parallel});
      with(b.begin_loop("k", dice.percent(15) ? 1 : 0, stop, kind, 2), 3, body);
      b.end();
    } else {
      const auto leaf = [&] { return dice.percent(50) ? index(5) : Expr(element()); };
      const Expr condition = random_condition(dice, leaf, 0);
      b.when(condition, body, dice.percent(50) ? body : std::function<void()>());
    }
    --depth_;
  }

  void side_effect() {
    if (dice.percent(50)) return publish(source(shape()));
    const DType sum = dice.one_of({float32, int32, float64});
    const Known added = small_tile(tile, dice.one_of({sum, float16}));
    const Buffer total = tensor(tile, sum, Holds::sums, true).buffer;
    b.atomic_add(added.buffer, total(index(2), 0));
  }

  int depth_ = 0;
};

}  // namespace

RandomProgram random_program(unsigned seed) { return Generator(seed).generate(); }

}  // namespace tilewright::test
