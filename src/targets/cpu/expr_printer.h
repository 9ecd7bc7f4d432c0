#pragma once

#include <string>

#include "analysis/facts.h"
#include "ir/traverse.h"
#include "targets/cpp/scalar_printer.h"

namespace tilewright::cpu {

/// Which lanes of a vector are at work.
struct Mask {
  /// Empty for all of them.
  std::string name;
  bool may_be_empty = false;

  /// As the last argument of a load, a store or a reduction.
  [[nodiscard]] std::string argument() const { return name.empty() ? "" : ", " + name; }
};

/// Prints expressions on the functions of tiles/cpu. It may write lines that they need first.
class ExprPrinter final : public ScalarPrinter {
 public:
  using ScalarPrinter::ScalarPrinter;

  /// From now on, lanes hold consecutive values of `var`, whose C++ variable is that of lane 0.
  /// `varying` are the other variables that are vectors. An undefined `var` ends this.
  void set_lanes(Expr var, ExprSet varying, Facts facts = {});
  [[nodiscard]] bool has_lanes() const { return lane_.defined(); }
  [[nodiscard]] bool varies(const Expr& expr) const;

  /// The value in lane 0. It reads memory only if some lane of `mask` is at work.
  std::string scalar(const Expr& expr, const Mask& mask = {});
  /// An int64. A constant is passed as a type, so that what it rules out is never compiled.
  std::string number(const Expr& expr, const Mask& mask = {});
  /// Reads memory only in the lanes of `mask`; the others hold anything.
  std::string vector(const Expr& expr, const Mask& mask);
  /// The lanes of `mask` in which a condition holds.
  Mask narrowed(const Mask& mask, const std::string& condition);

  std::string address(const Buffer& buffer, const Exprs& indices);
  /// A statement that stores a vector.
  std::string vector_store(const Store& store, const Mask& mask);

 private:
  enum class Pattern : unsigned char { contiguous, strided, scattered };
  struct Memory {
    Pattern pattern;
    /// A pointer, then a stride or offsets if the pattern has them.
    std::string arguments;
  };

  std::string load_text(const Expr& load) override;
  std::string vector_select(const Expr& expr, const Mask& mask);
  /// Cheaper forms for index arithmetic on the lane number. Empty if none applies.
  std::string lane_arithmetic(const Expr& expr, const Mask& mask);
  Memory memory(const Buffer& buffer, const Exprs& indices, const Mask& mask);

  Expr lane_;
  ExprSet varying_;
  /// What holds for the active lanes.
  Facts lane_facts_;
};

}  // namespace tilewright::cpu
