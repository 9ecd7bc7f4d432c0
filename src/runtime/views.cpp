#include "runtime/views.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <utility>

#include "ir/text.h"

namespace tilewright {
namespace {

/// A sum of terms `step * x`, each with its own x from 0 to `most`.
class Sum {
 public:
  struct Term {
    std::int64_t step;
    std::int64_t most;
  };

  void add(Term term) {
    if (term.step == 0 || term.most == 0) return;
    int i = count_++;
    for (; i > 0 && terms_[i - 1].step > term.step; --i) terms_[i] = terms_[i - 1];
    terms_[i] = term;
  }

  bool may_equal(std::int64_t target) {
    merge();
    std::int64_t divisor = 0;
    for (int i = count_ - 1; i >= 0; --i) {
      divisor = std::gcd(divisor, terms_[i].step);
      if (target % divisor > below_[i]) return false;
    }
    return search(count_ - 1, target);
  }

 private:
  /// Joins each term to the one before it if that leaves no gaps between its steps.
  void merge() {
    const int given = std::exchange(count_, 0);
    for (int i = 0; i < given; ++i) {
      const Term term = terms_[i];
      Term* last = count_ > 0 ? &terms_[count_ - 1] : nullptr;
      if (last != nullptr && term.step % last->step == 0 &&
          term.step / last->step <= last->most + 1) {
        last->most += term.step / last->step * term.most;
      } else {
        terms_[count_++] = term;
      }
    }
    for (int i = 1; i < count_; ++i) {
      below_[i] = below_[i - 1] + terms_[i - 1].step * terms_[i - 1].most;
    }
  }

  bool search(int i, std::int64_t target) {
    if (i < 0 || target < 0) return target == 0;
    const auto [step, most] = terms_[i];
    for (std::int64_t x = std::min(most, target / step); x >= 0; --x) {
      if (target - x * step > below_[i]) break;
      if (--budget_ < 0 || search(i - 1, target - x * step)) return true;
    }
    return false;
  }

  static constexpr int kMaxTerms = 2 * kMaxRank + 2;
  /// By rising step.
  std::array<Term, kMaxTerms> terms_{};
  /// The most that the terms before each add up to.
  std::array<std::int64_t, kMaxTerms> below_{};
  int count_ = 0;
  std::int64_t budget_ = std::int64_t{1} << 20;
};

void copy_elements(const TensorView& from, const TensorView& to, int dim, const char* source,
                   char* target) {
  const std::int64_t size = size_of(from.dtype);
  if (dim == from.rank) {
    std::memcpy(target, source, size);
  } else if (dim + 1 == from.rank && from.strides[dim] == 1 && to.strides[dim] == 1) {
    std::memcpy(target, source, size * from.shape[dim]);
  } else {
    for (std::int64_t i = 0; i < from.shape[dim]; ++i) {
      copy_elements(from, to, dim + 1, source + i * from.strides[dim] * size,
                    target + i * to.strides[dim] * size);
    }
  }
}

}  // namespace

std::string format_shape(std::span<const std::int64_t> shape) {
  const auto format = [](std::int64_t extent) { return std::to_string(extent); };
  return cat("(", join(shape, format), shape.size() == 1 ? ",)" : ")");
}

Span span_of(const TensorView& view) {
  std::int64_t first = 0;
  std::int64_t last = 0;
  for (int dim = 0; dim < view.rank; ++dim) {
    if (view.shape[dim] == 0) return {};
    (view.strides[dim] < 0 ? first : last) += (view.shape[dim] - 1) * view.strides[dim];
  }
  const auto data = reinterpret_cast<std::intptr_t>(view.data);
  const int size = size_of(view.dtype);
  return {data + first * size, data + (last + 1) * size};
}

bool identical(const TensorView& a, const TensorView& b) {
  if (a.data != b.data || a.rank != b.rank || size_of(a.dtype) != size_of(b.dtype)) return false;
  for (int dim = 0; dim < a.rank; ++dim) {
    if (a.shape[dim] != b.shape[dim]) return false;
    if (a.shape[dim] > 1 && a.strides[dim] != b.strides[dim]) return false;
  }
  return true;
}

bool overlaps(const TensorView& a, const TensorView& b) {
  if (!span_of(a).meets(span_of(b))) return false;
  // A byte of `a`, counted from its start, is a byte of `b`, counted back from its end.
  Sum sum;
  for (const TensorView* view : {&a, &b}) {
    const int size = size_of(view->dtype);
    sum.add({1, size - 1});
    for (int dim = 0; dim < view->rank; ++dim) {
      sum.add({std::abs(view->strides[dim]) * size, view->shape[dim] - 1});
    }
  }
  return sum.may_equal(span_of(b).end - 1 - span_of(a).begin);
}

bool overlaps_itself(const TensorView& view) {
  if (view.elements() == 0) return false;
  // Two elements meet if some differences of index, not all zero, add up to no distance. Take the
  // one along the longest stride to be positive, and shift the others to start from zero.
  const auto step = [&](int dim) { return std::abs(view.strides[dim]); };
  for (int top = 0; top < view.rank; ++top) {
    if (view.shape[top] == 1) continue;
    if (step(top) == 0) return true;
    Sum sum;
    sum.add({step(top), view.shape[top] - 2});
    std::int64_t target = -step(top);
    for (int dim = 0; dim < view.rank; ++dim) {
      if (dim == top || step(dim) > step(top)) continue;
      sum.add({step(dim), 2 * (view.shape[dim] - 1)});
      target += step(dim) * (view.shape[dim] - 1);
    }
    if (target >= 0 && sum.may_equal(target)) return true;
  }
  return false;
}

void copy_elements(const TensorView& from, const TensorView& to) {
  if (from.elements() == 0) return;
  copy_elements(from, to, 0, static_cast<const char*>(from.data), static_cast<char*>(to.data));
}

}  // namespace tilewright
