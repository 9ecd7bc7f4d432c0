#pragma once

#include <string>
#include <vector>

#include "targets/cpp/source_writer.h"

namespace tilewright {

/// Prints expressions as C++, on the types and functions that each folder of tiles/ defines.
class ScalarPrinter {
 public:
  explicit ScalarPrinter(SourceWriter& out) : out_(out) {}
  virtual ~ScalarPrinter() = default;

  /// In parentheses if it binds less tightly than an operator of `outer_rank`.
  std::string text(const Expr& expr, int outer_rank = 0);
  /// Declares a launch's block indices, given the number of the block in the flat grid.
  void declare_block_indices(const Launch& launch, Expr number);

 protected:
  virtual std::string load_text(const Expr& load) = 0;
  /// Whether a call is written with its C++ operator, if it has one. Otherwise it is a function of
  /// the operation's name.
  [[nodiscard]] virtual bool uses_operator(const Expr& /*call*/) const { return true; }

  std::string call_text(const Expr& call, const std::vector<std::string>& operands);

  SourceWriter& out_;

 private:
  [[nodiscard]] Infix operator_of(const Expr& call) const;
};

/// The bytes of a tile. A size past any limit stays so, instead of overflowing.
Expr tile_bytes(const Buffer& tile);

}  // namespace tilewright
