#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "tilewright/buffer.h"

namespace tilewright {

/// An int64 expression as a constant plus multiples of distinct atoms, in a canonical order.
/// An atom is anything that is not a sum: a variable, a product of atoms, a minimum.
struct Linear {
  struct Term {
    Expr atom;
    std::int64_t factor;
  };

  static Linear of(const Expr& expr);
  /// For `a < b` or `a <= b` on int64: the form that is not negative exactly when it holds.
  static std::optional<Linear> slack(const Expr& comparison);

  [[nodiscard]] Expr expr() const;
  [[nodiscard]] std::int64_t factor_of(const Expr& atom) const;
  /// this + factor * other
  [[nodiscard]] Linear plus(const Linear& other, std::int64_t factor = 1) const;
  [[nodiscard]] Linear without(const Expr& atom) const;

  std::vector<Term> terms;
  std::int64_t constant = 0;
};

/// Whether it is int64 arithmetic that Linear::of looks into.
bool is_sum(const Expr& expr);

/// How much `expr` grows when `var` does by one, if that does not depend on `var`.
std::optional<Expr> stride_in(const Expr& expr, const Expr& var);
/// The same, if it is a constant.
std::optional<std::int64_t> constant_stride_in(const Expr& expr, const Expr& var);

}  // namespace tilewright
