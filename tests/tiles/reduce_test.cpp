#include "harness.h"

namespace tw::test {
namespace {

/// Folds `count` elements, and writes the total; a scan writes each running value before it.
using Fold = void (*)(const void* in, int count, void* out);

template <class Op, class T>
void reduce(const void* in, int count, void* out) {
  const T* p = static_cast<const T*>(in);
  Reducer<Op, T> body;
  for (; count >= kLanes; p += kLanes, count -= kLanes) body.add(load(p));
  body.add(load(p), lanes_below(count));
  *static_cast<T*>(out) = body.result();
}

template <class Op, class T>
void scan(const void* in, int count, void* out) {
  const T* p = static_cast<const T*>(in);
  T* q = static_cast<T*>(out);
  Scanner<Op, T> scanner;
  for (; count >= kLanes; p += kLanes, q += kLanes, count -= kLanes) store(q, scanner.add(load(p)));
  store(q, scanner.add(load(p), lanes_below(count)));
  q[count] = scanner.result();
}

struct Reference {
  /// The operands are drawn from these, for which floats are exact in any order.
  std::vector<Real> operands;
  Real identity;
  Real (*combine)(Real, Real);
};

void expect_fold(const Format& type, Fold fold, bool is_scan, const Reference& reference) {
  constexpr int kMost = 2 * kLanes + 3;
  const size_t size = type.bytes();
  std::mt19937 random(1);
  for (int count = 0; count <= kMost; ++count) {
    // A NaN visits every position, those past the end included.
    for (int nan_at = type.kind == Format::kFloat ? kMost : -1; nan_at >= -1; --nan_at) {
      alignas(8) char in[(kMost + kLanes) * 8], out[sizeof(in)];
      Codes expected;
      Real total = reference.identity;
      for (int i = 0; i < kMost + kLanes; ++i) {
        const Real x = reference.operands[random() % reference.operands.size()];
        const u64 code = type.code(i == nan_at ? NAN : x);
        std::memcpy(in + i * size, &code, size);
        if (i >= count) continue;
        total = i == nan_at || std::isnan(total) ? NAN : reference.combine(total, type.value(code));
        if (is_scan) expected.push_back(type.code(total));
      }
      expected.push_back(type.code(total));
      fold(in, count, out);
      for (size_t i = 0; i < expected.size(); ++i) {
        u64 code = 0;
        std::memcpy(&code, out + i * size, size);
        ASSERT_TRUE(type.same(code, expected[i]))
            << type.name << ", result " << i << " of " << count << " elements, NaN at " << nan_at;
      }
    }
  }
}

template <class Op, class... T>
void expect_reduces(const Reference& reference) {
  (expect_fold(format(T{}), reduce<Op, T>, false, reference), ...);
}

template <class Op>
void expect_reduces_and_scans(const Reference& reference) {
  [&]<class... T>(T...) {
    expect_reduces<Op, T...>(reference);
    (expect_fold(format(T{}), scan<Op, T>, true, reference), ...);
  }(i32{}, i64{}, f32{}, f64{});
}

std::vector<Real> range(int first, int last) {
  std::vector<Real> values;
  for (int x = first; x <= last; ++x) values.push_back(x);
  return values;
}

TEST(Reduce, SumCoversEachActiveLaneOnce) {
  expect_reduces_and_scans<Add>({range(-999, 999), 0, [](Real a, Real b) { return a + b; }});
}

TEST(Reduce, ProductCoversEachActiveLaneOnce) {
  expect_reduces_and_scans<Mul>({{-2, -1, 1, 2}, 1, [](Real a, Real b) { return a * b; }});
}

TEST(Reduce, MinimumPropagatesNanFromAnyLane) {
  expect_reduces_and_scans<Min>(
      {range(-99, 999), INFINITY, [](Real a, Real b) { return std::min(a, b); }});
}

TEST(Reduce, MaximumPropagatesNanFromAnyLane) {
  expect_reduces_and_scans<Max>(
      {range(-999, 99), -INFINITY, [](Real a, Real b) { return std::max(a, b); }});
}

TEST(Reduce, BitOperationsStartAtTheirIdentity) {
  const auto both = [](Real a, Real b) { return Real(i64(a) & i64(b)); };
  const auto either = [](Real a, Real b) { return Real(i64(a) | i64(b)); };
  const auto differ = [](Real a, Real b) { return Real(i64(a) ^ i64(b)); };
  std::vector<Real> one_set, one_clear, mostly_true(20, 1), mostly_false(20, 0);
  for (int i = 0; i < 31; ++i) one_set.push_back(1 << i), one_clear.push_back(~(1 << i));
  mostly_true[0] = 0, mostly_false[0] = 1;
  expect_reduces<BitAnd, i32, i64>({one_clear, -1, both});
  expect_reduces<BitOr, i32, i64>({one_set, 0, either});
  expect_reduces<BitXor, i32, i64>({range(-999, 999), 0, differ});
  expect_reduces<BitAnd, bool>({mostly_true, 1, both});
  expect_reduces<BitOr, bool>({mostly_false, 0, either});
  expect_reduces<BitXor, bool>({{0, 1}, 0, differ});
}

}  // namespace
}  // namespace tw::test
