#pragma once

#include <map>
#include <vector>

#include "ir/text.h"
#include "language/shapes.h"
#include "tilewright/builder.h"

namespace tilewright {

/// The program under construction.
struct Builder::State {
  Block& innermost();
  /// Appends to the innermost open block, first opening a launch of one block if there is none.
  void emit(Stmt stmt);
  /// Repeats a write to a tile on its aliases. The passes drop the repeats that nothing reads.
  void mirror(const Stmt& write, Block& block) const;
  /// Appends an operation, after reading its scalars and setting aside any input it overwrites.
  void emit(TileOp op, Location where);
  /// The expression with each of its loads made here, once.
  Expr pinned(const Expr& expr, Location where);
  /// A copy of the region's present contents in a new tile.
  Region snapshot(const Region& region, Location where);

  void open_launch(const Exprs& grid, bool implicit, Location where);
  void close_launch();

  Program program;
  /// Its checks go before the next operation.
  Pairing pairing;
  /// Tiles with the same value here stand for the same cells.
  std::map<Buffer, Buffer> aliases;
  bool in_launch = false;
  bool implicit_launch = false;
  /// The statements whose bodies are being written, outermost first.
  struct Open {
    Stmt stmt;
    std::size_t child = 0;
  };
  std::vector<Open> open;
};

/// Runs `action`, and gives `where` to any CompileError that has no line yet.
template <class Action>
decltype(auto) at(Location where, const Action& action) {
  try {
    return action();
  } catch (const CompileError& error) {
    if (error.where().known()) throw;
    throw CompileError(error.message(), where);
  }
}

template <class... Parts>
void require(bool holds, const Parts&... message) {
  if (!holds) throw CompileError(cat(message...));
}

}  // namespace tilewright
