#pragma once

#include <initializer_list>
#include <random>

#include "support/testing.h"

namespace tilewright::test {

class Dice {
 public:
  explicit Dice(unsigned seed) : random_(seed) {}

  int below(std::size_t bound) { return static_cast<int>(random_() % bound); }
  int between(int low, int high) { return low + below(high - low + 1); }
  bool percent(int chance) { return below(100) < chance; }

  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }
  /// Favours the last ones, so that results feed the next statements.
  template <class T>
  T recent(const std::vector<T>& choices) {
    const int back = percent(55) ? 0 : below(choices.size());
    return choices[choices.size() - 1 - back];
  }

  DType any_dtype() { return static_cast<DType>(below(kDTypeCount)); }

 private:
  std::mt19937 random_;
};

/// A whole number from -4 to 4 that depends on the value, as an int32.
Expr tamed(const Expr& value);

/// A formula that every target must compute exactly, but for the signs of zeros and NaNs, on which
/// no further result depends.
Expr random_formula(Dice& dice, const std::function<Expr()>& leaf, int depth);
Expr random_condition(Dice& dice, const std::function<Expr()>& leaf, int depth);

/// An element of an input. Unless it is to be small and whole, it may be anything.
Bits random_element(Dice& dice, DType dtype, bool small);

}  // namespace tilewright::test
