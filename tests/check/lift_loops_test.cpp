#include "check/lift_loops.h"

#include "ir/traverse.h"
#include "support/random_values.h"

namespace tilewright::test {
namespace {

constexpr std::int64_t kSide = 8;

/// Parallel loops around stores, bindings, branches and serial loops, often with dependences.
class RandomNest {
 public:
  explicit RandomNest(unsigned seed) : dice_(seed) {}

  Program build() {
    for (const char* name : {"a", "b", "c"})
      buffers_.push_back(builder_.tensor(name, {kSide, kSide}, int32));
    const Buffer tensor = buffers_[0];
    const Buffer tile = buffers_[0] = builder_.tile("tile", {kSide, kSide}, int32);
    builder_.copy(tensor, tile);
    i_ = builder_.begin_loop("i", dice_.below(2), 3 + dice_.below(3), LoopKind::parallel);
    j_ = builder_.begin_loop("j", 0, dice_.one_of({0, 1, 4, 4, 4, 4}), LoopKind::parallel);
    body({}, to_index(0), 2);
    builder_.end();
    builder_.end();
    builder_.copy(tile, tensor);
    return builder_.finish();
  }

 private:
  Operand element(const Expr& k, int unusual) {
    const auto index = [&](const Expr& usual) {
      if (!dice_.percent(unusual)) return usual;
      return dice_.one_of<Expr>(
          {i_, j_, k, usual + 1, usual + k, 7 - usual, usual * 2, to_index(1)});
    };
    const Buffer& buffer = buffers_[dice_.below(3)];
    const Expr row = index(i_);
    return buffer(row, index(j_));
  }

  Expr value(const Exprs& bound, const Expr& k) {
    const Expr first = element(k, 15);
    const Expr second = bound.empty() ? Expr(element(k, 15)) : bound[dice_.below(bound.size())];
    return dice_.percent(25) ? select(j_ < 2, first, second + 1) : first * 3 + second + i_;
  }

  void body(Exprs bound, const Expr& k, int depth) {
    for (int left = 1 + dice_.below(2); left > 0; --left) {
      if (dice_.percent(30)) bound.push_back(builder_.let("x", element(k, 40)));
      const int choice = depth == 0 ? 0 : dice_.below(5);
      if (choice == 3) {
        builder_.serial(2, [&](const Expr& inner) { body(bound, inner, depth - 1); });
      } else if (choice == 4) {
        const auto arm = [&] { body(bound, k, depth - 1); };
        const Expr condition = dice_.one_of<Expr>({j_ < i_, j_<2, k == 0, value(bound, k)> 0});
        builder_.when(condition, arm, dice_.percent(50) ? arm : std::function<void()>());
      } else {
        const Operand target = element(k, 10);
        builder_.store(target, value(bound, k));
      }
    }
  }

  Dice dice_;
  Builder builder_{"nest"};
  std::vector<Buffer> buffers_;
  Expr i_;
  Expr j_;
};

/// The three tensors after a run, or nothing after a fault.
std::vector<Numbers> results(const Program& program) {
  const Shape shape{kSide, kSide};
  const Tensor a = random_whole(shape, int32, 1), b = random_whole(shape, int32, 2),
               c = random_whole(shape, int32, 3);
  try {
    compile(program, {.target = Target::interpreter})(a, b, c);
  } catch (const KernelError&) {
    return {};
  }
  return {numbers(a), numbers(b), numbers(c)};
}

TEST(LiftParallelLoops, KeepsTheResultsAndTheFaultsOfRandomNests) {
  constexpr int kSeeds = 2000;
  int lifted = 0;
  for (int seed = 0; seed < kSeeds; ++seed) {
    const Program original = RandomNest(seed).build();
    Program program = original;
    checker::lift_parallel_loops(program.launches[0]);
    if (program.launches[0].body[1].as<For>() != nullptr) continue;
    ++lifted;
    ASSERT_EQ(results(program), results(original)) << to_string(original) << to_string(program);
  }
  EXPECT_GT(lifted, kSeeds / 10);
}

}  // namespace
}  // namespace tilewright::test
