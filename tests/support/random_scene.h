#pragma once

#include <vector>

#include "support/random_program.h"
#include "support/random_values.h"

namespace tilewright::test {

/// An extent, and its value in the call that the test makes.
struct Size {
  Size(int value) : expr(value), value(value) {}
  Size(Expr expr, int value) : expr(std::move(expr)), value(value) {}

  [[nodiscard]] bool fixed() const { return expr.is(ExprKind::constant); }

  Expr expr;
  int value;
};
using Sizes = std::vector<Size>;

/// What may be written to a buffer. Float sums are exact only over small whole numbers, and only
/// onto earlier such sums.
enum class Holds : std::uint8_t { anything, small, sums };

struct Known {
  Buffer buffer;
  Sizes sizes;
  Holds holds = Holds::anything;
};

/// The buffers and variables of a random program so far, and ways to pick operands among them.
///
/// The work is cut into tasks, each of which owns one tile of an m x n matrix. Within a launch, a
/// task writes only what it owns and reads nothing that another writes.
class Scene {
 public:
  explicit Scene(unsigned seed);

  RandomProgram finish();

  /// Runs `body` once for each task: a block each, or in a loop that keeps its tiles.
  void launch(const std::function<void()>& body);
  /// Runs `body` with one more variable to index by, which stays below `bound`.
  void with(const Expr& var, int bound, const std::function<void()>& body);

  DType dtype();
  /// One of the few that tiles have in this program.
  Sizes shape();
  /// In [0, extent), unless this program is one of the faulty ones.
  Expr index(const Size& extent);
  /// In [0, extent], and known only at run time.
  Expr count(const Size& extent);
  Expr scalar();
  Operand element(const Known& known);
  /// An element of some tile or input.
  Operand element();

  Known new_tile(const Sizes& sizes, DType dtype, Holds holds = Holds::anything);
  /// A tile of this shape, which nearly always holds data.
  Known source(const Sizes& sizes);
  /// An old or a new tile of this shape. Call `wrote` afterwards.
  Known target(const Sizes& sizes, Holds holds = Holds::anything, std::optional<DType> dtype = {});
  void wrote(const Known& tile);
  /// The whole tile, or a part of its shape from a larger one.
  Operand anywhere(const Known& tile, bool writable);
  /// Copies into a tile from some input, with tails and clipping.
  void load(const Known& tile);
  /// Makes a tile's contents part of the results.
  void publish(const Known& tile);
  void publish_latest(int count);

  /// A tensor that no task writes in this launch.
  Known input(DType dtype, Holds holds);
  /// An m x n tensor that tasks write their own parts of.
  Known output(DType dtype);
  Known tensor(const Sizes& sizes, DType dtype, Holds holds, bool written);

  Dice dice;
  Builder b{"random"};
  /// The size of the matrix and of a task's tile; where that starts, and how much of it is inside.
  Sizes matrix;
  Sizes tile;
  Exprs corner;
  Exprs inside;

 private:
  struct Variable {
    Expr var;
    int bound;
  };

  void task(const Expr& row, const Expr& column, const std::function<void()>& body);
  Expr loaded_integer();

  std::vector<Recipe> recipes_;
  std::vector<DType> dtypes_;
  bool faulty_;
  Sizes grid_;
  Exprs task_;
  Expr integer_;
  Expr real_;
  std::vector<Variable> variables_;
  /// The most recently written come last.
  std::vector<Known> tiles_;
  std::vector<Known> inputs_;
  std::vector<Known> outputs_;
  int buffers_ = 0;
};

}  // namespace tilewright::test
