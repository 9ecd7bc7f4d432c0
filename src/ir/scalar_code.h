#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "tilewright/buffer.h"

namespace tilewright {

/// Numbers variables and buffers from zero, each in order of first use.
class Slots {
 public:
  explicit Slots(const Exprs& variables = {}, const std::vector<Buffer>& buffers = {});

  int of(const Expr& var);
  int of(const Buffer& buffer);

  [[nodiscard]] const Exprs& variables() const { return variables_; }
  [[nodiscard]] const std::vector<Buffer>& buffers() const { return buffers_; }

 private:
  Exprs variables_;
  std::vector<Buffer> buffers_;
  std::map<Bits, int> variable_slots_;
  std::map<Buffer, int> buffer_slots_;
};

/// An expression made ready to be evaluated many times, with no look-up and no allocation.
class ScalarCode {
 public:
  class Loader {
   public:
    virtual Bits load(int buffer, const Bits* indices) = 0;

   protected:
    ~Loader() = default;
  };

  /// Zero.
  ScalarCode() = default;
  ScalarCode(const Expr& expr, Slots& slots) : ScalarCode(expr, slots, false) {}
  /// For a size: int64 sums and products saturate, so that an absurd one cannot pass for small.
  static ScalarCode size(const Expr& expr, Slots& slots) { return {expr, slots, true}; }

  /// `values` holds each variable at its slot. Only an expression with loads needs a `loader`.
  Bits operator()(const Bits* values, Loader* loader = nullptr) const {
    if (kind_ == ExprKind::constant) return value_;
    return kind_ == ExprKind::variable ? values[value_] : compute(values, loader);
  }

 private:
  ScalarCode(const Expr& expr, Slots& slots, bool saturate);

  Bits compute(const Bits* values, Loader* loader) const;

  ExprKind kind_ = ExprKind::constant;
  /// A constant, or the slot of a variable or a buffer.
  Bits value_ = 0;
  /// Set for a binary call on int64, whose result needs no conversion.
  std::int64_t (*integer_)(std::int64_t, std::int64_t) = nullptr;
  std::vector<ScalarCode> operands_;
  Expr expr_;
};

std::vector<ScalarCode> scalar_codes(const Exprs& exprs, Slots& slots);
std::vector<ScalarCode> size_codes(const Exprs& exprs, Slots& slots);

inline std::int64_t saturating_add(std::int64_t a, std::int64_t b) {
  std::int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) return a < 0 ? INT64_MIN : INT64_MAX;
  return sum;
}

inline std::int64_t saturating_mul(std::int64_t a, std::int64_t b) {
  std::int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) return (a < 0) != (b < 0) ? INT64_MIN : INT64_MAX;
  return product;
}

}  // namespace tilewright
