#include "cpu/gemm.h"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <random>
#include <vector>

namespace tw {
namespace {

constexpr i64 kFar = std::numeric_limits<i64>::max();

#if defined(TW_AVX512)
constexpr int kWidest = 64;
#elif defined(TW_PORTABLE)
constexpr int kWidest = 8;
#else
constexpr int kWidest = 16;
#endif

/// Elements of type T, multiplied in the format Packed.
template <class T, class P, class A>
struct Format {
  using Element = T;
  using Packed = P;
  using Acc = A;
  static constexpr int kGroup = sizeof(P) < 4 ? 4 / sizeof(P) : 1;
  static constexpr int kPanel = sizeof(A) == 8 ? kWidest / 2 : kWidest;
};

using F32 = Format<f32, f32, f32>;
using F16 = Format<f16, f32, f32>;
#if defined(TW_AVX512) && defined(__AVX512BF16__)
using Bf16 = Format<bf16, bf16, f32>;
#else
using Bf16 = Format<bf16, f32, f32>;
#endif
#ifdef __SSE2__
using Short = i16;
#else
using Short = i32;
#endif
#if (defined(TW_AVX512) && defined(__AVX512VNNI__)) || \
    (defined(TW_NEON) && defined(__ARM_FEATURE_DOTPROD))
using I8 = Format<i8, i8, i32>;
#else
using I8 = Format<i8, Short, i32>;
#endif

/// Floats are small integers, whose sums are exact in any order; integers take their whole range.
template <class T>
T draw(std::mt19937_64& random) {
  if constexpr (Integer<T>) {
    return random() % 8 == 0 ? kLowest<T> : T(random());
  } else {
    return cast<T>(f32(i64(random() % 15) - 7));
  }
}

template <class T>
i64 as_integer(T x) {
  if constexpr (Integer<T>) {
    return x;
  } else {
    return i64(cast<f32>(x));
  }
}

/// Memory with an unreadable page right after it, or right before it.
class Fenced {
 public:
  Fenced(i64 bytes, bool fence_before) {
    const i64 page = sysconf(_SC_PAGESIZE), usable = (bytes + page - 1) / page * page;
    size_ = usable + 2 * page;
    base_ = static_cast<char*>(mmap(nullptr, size_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    if (usable > 0) {
      EXPECT_EQ(mprotect(base_ + page, usable, PROT_READ | PROT_WRITE), 0);
    }
    data_ = base_ + page + (fence_before ? 0 : usable - bytes);
    std::memset(data_, 0x5a, bytes);
  }
  Fenced(const Fenced&) = delete;
  ~Fenced() { munmap(base_, size_); }

  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(data_);
  }

 private:
  char* base_;
  char* data_;
  i64 size_;
};

struct Window {
  i64 row_begin = 0, row_end = kFar, col_begin = 0, col_end = kFar;
};

enum Order { kByRows, kByColumns, kStrided };

/// A random rows x cols operand. Only the part inside its window is in memory.
template <class T>
class Operand {
 public:
  Operand(i64 rows, i64 cols, Order order, Window window, std::mt19937_64& random)
      : window_(window),
        top_(std::clamp<i64>(window.row_begin, 0, rows)),
        left_(std::clamp<i64>(window.col_begin, 0, cols)),
        height_(std::clamp(window.row_end, top_, rows) - top_),
        width_(std::clamp(window.col_end, left_, cols) - left_),
        row_stride_(order == kByColumns ? 1 : 3 * width_ + 5),
        col_stride_(order == kByColumns ? height_ + 3
                    : order == kByRows  ? 1
                                        : 3),
        memory_(height_ * width_ == 0 ? 0 : (offset(height_ - 1, width_ - 1) + 1) * sizeof(T),
                random() % 4 == 0),
        cols_(cols),
        values_(rows * cols) {
    for (i64 r = 0; r < height_; ++r) {
      for (i64 c = 0; c < width_; ++c) {
        const T value = memory_.as<T>()[offset(r, c)] = draw<T>(random);
        values_[(top_ + r) * cols + left_ + c] = as_integer(value);
      }
    }
  }

  i64 operator()(i64 r, i64 c) const { return values_[r * cols_ + c]; }

  template <Order kOrder, bool kClipped>
  auto view() const {
    const T* origin = memory_.as<T>() - offset(top_, left_);
    const auto rows = stride<kOrder == kByColumns>(row_stride_);
    const auto cols = stride<kOrder == kByRows>(col_stride_);
    if constexpr (kClipped) {
      return matrix(origin, rows, cols, window_.row_begin, window_.row_end, window_.col_begin,
                    window_.col_end);
    } else {
      return matrix(origin, rows, cols);
    }
  }

 private:
  template <bool kUnit>
  static auto stride(i64 value) {
    if constexpr (kUnit) {
      return Fixed<1>{};
    } else {
      return value;
    }
  }

  i64 offset(i64 r, i64 c) const { return r * row_stride_ + c * col_stride_; }

  Window window_;
  i64 top_, left_, height_, width_, row_stride_, col_stride_;
  Fenced memory_;
  i64 cols_;
  std::vector<i64> values_;
};

struct Case {
  i64 m, n, k;
  bool clear = false;
  Window a = {}, b = {};
};

/// The operands of one product, and the checks of what was made from them.
template <class F>
struct Problem {
  using Packed = typename F::Packed;
  using Acc = typename F::Acc;

  [[gnu::noinline]] Problem(const Case& shape, Order a_order, Order b_order, int panel)
      : m(std::max<i64>(shape.m, 0)),
        n(std::max<i64>(shape.n, 0)),
        k(std::max<i64>(shape.k, 0)),
        clear(shape.clear),
        panel(panel),
        random(m * 1000003 + n * 1009 + k),
        a(m, k, a_order, shape.a, random),
        b(k, n, b_order, shape.b, random),
        padded_k((k + F::kGroup - 1) / F::kGroup * F::kGroup),
        panel_stride((padded_k * panel + 127) / 64 * 64),
        packed_size((n + panel - 1) / panel * panel_stride),
        packed(packed_size * sizeof(Packed), false),
        c_stride(n + 3),
        old_c(m * n == 0 ? 1 : (m - 1) * c_stride + n),
        c(old_c.size() * sizeof(Acc), false) {
    for (Acc& cell : old_c) cell = draw<Acc>(random);
    std::copy(old_c.begin(), old_c.end(), c.as<Acc>());
    // A cleared cell must not be read, not even to be multiplied by zero.
    for (i64 i = 0; clear && i < m * n; ++i) c.as<Acc>()[i / n * c_stride + i % n] = kHighest<Acc>;
  }

  bool is_packed_as_documented() const {
    std::vector<Packed> expected(packed_size + 1);
    std::memset(static_cast<void*>(expected.data()), 0x5a, packed_size * sizeof(Packed));
    for (i64 r = 0; r < padded_k; ++r) {
      for (i64 j = 0; j < (n + kLanes - 1) / kLanes * kLanes; ++j) {
        expected[j / panel * panel_stride + r / F::kGroup * panel * F::kGroup +
                 j % panel * F::kGroup + r % F::kGroup] =
            cast<Packed>(r < k && j < n ? b(r, j) : 0);
      }
    }
    return std::memcmp(expected.data(), packed.as<char>(), packed_size * sizeof(Packed)) == 0;
  }

  [[gnu::noinline]] void check_product() const {
    SCOPED_TRACE(testing::Message() << "m " << m << ", n " << n << ", k " << k);
    for (i64 i = 0; i < i64(old_c.size()); ++i) {
      const i64 r = i / c_stride, j = i % c_stride;
      const bool inside = r < m && j < n;
      u64 sum = inside && clear ? 0 : as_integer(old_c[i]);
      for (i64 p = 0; inside && p < k; ++p) sum += u64(a(r, p)) * u64(b(p, j));
      ASSERT_EQ(c.as<Acc>()[i], Acc(i64(sum))) << "row " << r << ", column " << j;
    }
  }

  i64 m, n, k;
  bool clear;
  int panel;
  std::mt19937_64 random;
  Operand<typename F::Element> a, b;
  i64 padded_k, panel_stride, packed_size;
  Fenced packed;
  i64 c_stride;
  std::vector<Acc> old_c;
  Fenced c;
};

template <class F, Order kOrder, bool kClipped, int kPanel, class M, class N, class K>
void check_extents(M m, N n, K k, const Case& shape, auto... tiles) {
  const Problem<F> p(shape, kOrder, kOrder, kPanel);
  auto* packed = p.packed.template as<typename F::Packed>();
  pack<F::kGroup, kPanel>(k, n, p.b.template view<kOrder, kClipped>(), packed, p.panel_stride);
  const auto multiply = [&](auto a) {
    gemm<F::kGroup, kPanel>(m, n, k, a, packed, p.panel_stride, p.c.template as<typename F::Acc>(),
                            p.c_stride, p.clear, tiles...);
  };
  if constexpr (kOrder == kByColumns) {
    const i64 stride = gemm_detail::round_up(p.k, kLanes * F::kGroup);
    const Fenced rows(p.m * stride * sizeof(*packed), false);
    pack_transposed(m, k, p.a.template view<kOrder, kClipped>(), rows.as<typename F::Packed>(),
                    stride);
    multiply(matrix(rows.as<typename F::Packed>(), stride, Fixed<1>{}));
  } else {
    multiply(p.a.template view<kOrder, kClipped>());
  }
  ASSERT_TRUE(p.is_packed_as_documented());
  p.check_product();
}

/// Packs B as its own elements, with NaNs or large numbers in all the padding.
template <class F>
std::vector<typename F::Element> panels_of(const Problem<F>& p) {
  std::vector<typename F::Element> panels(p.packed_size + 1);
  std::memset(static_cast<void*>(panels.data()), 0x7f + Float<typename F::Acc> * 0x80,
              panels.size() * sizeof(panels[0]));
  for (i64 r = 0; r < p.k; ++r) {
    for (i64 j = 0; j < p.n; ++j) {
      panels[j / F::kPanel * p.panel_stride +
             (r / F::kGroup * F::kPanel + j % F::kPanel) * F::kGroup + r % F::kGroup] =
          cast<typename F::Element>(p.b(r, j));
    }
  }
  return panels;
}

/// The forms that read B where it lies.
template <class F>
void check_in_place(const Case& shape) {
  using Packed = typename F::Packed;
  const auto with = [&](const Case& own, Order b_order, auto multiply) {
    const Problem<F> p(own, kByRows, b_order, F::kPanel);
    multiply(p, p.a.template view<kByRows, true>(), p.c.template as<typename F::Acc>());
    p.check_product();
  };
  const auto with_panels = [&](auto multiply) {
    with(shape, kByRows, [&](const auto& p, auto a, auto* c) {
      const auto memory = panels_of(p);
      multiply(p, a, panels<F::kGroup, F::kPanel>(memory.data(), p.panel_stride), c);
    });
  };
  with(shape, kByRows, [](const auto& p, auto a, auto* c) {
    gemm_few_rows<Packed, F::kPanel>(p.m, p.n, p.k, a, p.b.template view<kByRows, true>(), c,
                                     p.c_stride, p.clear);
  });
  with_panels([](const auto& p, auto a, auto b, auto* c) {
    gemm_few_rows<Packed, F::kPanel>(p.m, p.n, p.k, a, b, c, p.c_stride, p.clear);
  });
  with_panels([](const auto& p, auto a, auto b, auto* c) {
    if constexpr (Same<Packed, typename F::Element>) {
      gemm(p.m, p.n, p.k, a, b, c, p.c_stride, p.clear);
    } else {
      auto* packed = p.packed.template as<Packed>();
      pack<F::kGroup, F::kPanel>(p.k, p.n, b, packed, p.panel_stride);
      gemm<F::kGroup, F::kPanel>(p.m, p.n, p.k, a, packed, p.panel_stride, c, p.c_stride, p.clear);
    }
  });
  with({shape.m, shape.n, shape.k, shape.clear}, kByColumns, [](const auto& p, auto, auto* c) {
    gemm_dots<Packed>(p.m, p.n, p.k, p.a.template view<kByRows, false>(),
                      p.b.template view<kByColumns, false>(), c, p.c_stride, p.clear);
  });
}

template <class F, Order kOrder = kByRows>
void check(const Case& shape) {
  check_extents<F, kOrder, true, F::kPanel>(shape.m, shape.n, shape.k, shape);
}

template <class F, i64 kM, i64 kN, i64 kK, Order kOrder = kByRows>
void check_fixed() {
  constexpr int kPanel = std::min<i64>(F::kPanel, (kN + kLanes - 1) / kLanes * kLanes);
  for (const bool clear : {false, true}) {
    check_extents<F, kOrder, false, kPanel>(Fixed<kM>{}, Fixed<kN>{}, Fixed<kK>{},
                                            {kM, kN, kK, clear});
  }
}

Window random_window(i64 rows, i64 cols, std::mt19937_64& random) {
  const auto begin = [&](i64 size) { return random() % 2 ? -kFar - 1 : i64(random() % size) - 2; };
  const auto end = [&](i64 size) { return random() % 3 ? i64(random() % (size + 5)) - 1 : kFar; };
  return {begin(rows), end(rows), begin(cols), end(cols)};
}

template <class F, Order kOrder>
void check_awkward_sizes() {
  std::mt19937_64 random(1);
  for (i64 m = 1; m <= 17; ++m) {
    for (const i64 n : {1, kLanes, kLanes + 1, F::kPanel, 2 * F::kPanel - 1}) {
      const i64 k = random() % 2 ? 1 + random() % 70 : 16 << random() % 4;
      check<F, kOrder>({m, n, k, random() % 2 == 0});
    }
  }
}

template <class F, Order kOrder>
void check_windows() {
  std::mt19937_64 random(2);
  for (int trial = 0; trial < 100; ++trial) {
    const i64 m = 1 + random() % 20, n = 1 + random() % 90, k = 1 + random() % 90;
    check<F, kOrder>(
        {m, n, k, trial % 2 == 0, random_window(m, k, random), random_window(k, n, random)});
  }
}

template <class F, Order kOrder>
void check_chunks() {
  check<F, kOrder>({7, 19, 4200, true});
  check<F, kOrder>({7, 531, 12, true});
  check<F, kOrder>({531, 3, 70, true});
  check<F, kOrder>({3, 261, 2051, false, {1, 3, 5, 2049}, {600, kFar, 3, 259}});
}

template <class F, Order kOrder = kByRows>
void check_everything() {
  check_awkward_sizes<F, kOrder>();
  check_windows<F, kOrder>();
  check_chunks<F, kOrder>();
}

TEST(Gemm, MultipliesF32ByRowsAndByColumns) {
  check_everything<F32>();
  check_everything<F32, kByColumns>();
}

TEST(Gemm, MultipliesBf16ByRowsAndByColumns) {
  check_everything<Bf16>();
  check_everything<Bf16, kByColumns>();
}

TEST(Gemm, MultipliesI8ExactlyByRowsAndByColumns) {
  check_everything<I8>();
  check_everything<I8, kByColumns>();
}

template <class F>
void check_everything_in_place() {
  std::mt19937_64 random(3);
  for (int trial = 0; trial < 120; ++trial) {
    const i64 m = trial < 100 ? 1 + trial % 14 : 64 - random() % 20;
    const i64 n = 1 + random() % 150, k = random() % (trial % 3 == 0 ? 600 : 70);
    Case shape{m, n, k, trial % 2 == 0};
    if (trial % 5 == 0) shape.a = random_window(m, k + 1, random);
    if (trial % 7 == 0) shape.b = random_window(k + 1, n, random);
    check_in_place<F>(shape);
  }
  for (const i64 m : {1, 2}) check_in_place<F>({m, 147, 310, m == 1});
  check_in_place<F>({5, 13, 8192, true});
  check_in_place<F>({7, 3, 4107, false});
  check_in_place<F>({50, 7, 2500, false});
  check_in_place<F>({21, 23, 4500, true});
}

TEST(Gemm, ReadsBWhereItLies) {
  check_everything_in_place<F32>();
  check_everything_in_place<F16>();
  check_everything_in_place<Bf16>();
  check_everything_in_place<I8>();
}

template <int kPanel, Order kOrder>
void check_pairs() {
  std::mt19937_64 random(4);
  for (int trial = 0; trial < 60; ++trial) {
    const i64 k = random() % (trial % 4 == 0 ? 1200 : 70);
    Case shape{1 + trial % 19, 1 + i64(random() % kPanel), k, trial % 2 == 0};
    if (trial % 5 == 0) shape.a = random_window(shape.m, k + 1, random);
    if (trial % 3 == 0) shape.b = random_window(k + 1, shape.n, random);
    const Problem<F16> p(shape, kOrder, kOrder, kPanel);
    const i64 bytes = (k + 1) / 2 * 2 * kPanel * sizeof(f32);
    const Fenced packed(bytes, false), copied(bytes, false);
    pack_pairs<kPanel>(k, p.n, p.b.template view<kOrder, true>(), packed.as<f32>(), 0);
    pack_pairs<kPanel>(k, p.n, panels<2, kPanel>(packed.as<f32>(), 0), copied.as<f32>(), 0);
    for (i64 j = 0; k % 2 != 0 && j < kPanel; ++j)
      copied.as<f32>()[(k - 1) * kPanel + 2 * j + 1] = NAN;
    gemm_pairs<kPanel>(p.m, p.n, k, p.a.template view<kOrder, true>(), copied.as<f32>(), 0,
                       p.c.template as<f32>(), p.c_stride, p.clear);
    p.check_product();
  }
}

TEST(Gemm, PairsRowsToFillAnOddNumberOfHalfVectors) {
  check_pairs<kLanes / 2, kByRows>();
  check_pairs<3 * kLanes / 2, kByColumns>();
}

TEST(Gemm, GathersStridedOperands) {
  check_everything<I8, kStrided>();
  check_fixed<F32, 4, 64, 19, kStrided>();
}

TEST(Gemm, WidensNarrowFloats) {
  check_everything<F16>();
  check_fixed<F16, 12, 64, 48, kByColumns>();
  check_fixed<Format<f8e4m3, f32, f32>, 6, 64, 21>();
}

TEST(Gemm, MultipliesF64) {
  check_fixed<Format<f64, f64, f64>, 6, 39, 300>();
  check_fixed<Format<f64, f64, f64>, 4, 7, 300, kByColumns>();
}

TEST(Gemm, WrapsIntegerSums) {
  check_fixed<Format<i16, Short, i32>, 4, 64, 64>();
  check_fixed<Format<u8, Short, i32>, 4, 64, 37>();
  check_fixed<Format<i32, i32, i32>, 3, 13, 9>();
  check_fixed<Format<i64, i64, i64>, 3, 13, 9>();
}

TEST(Gemm, FixedExtentsCoverEveryRemainder) {
  check_fixed<F32, 64, 128, 32>();
  check_fixed<F32, 6, 283, 5>();
  check_fixed<F32, 3, 3, 513>();
  check_fixed<Bf16, 8, 24, 33>();
  check_fixed<Bf16, 6, 64, 128, kByColumns>();
  check_fixed<I8, 11, 128, 80>();
  check_fixed<I8, 1, 40, 7, kByColumns>();
}

TEST(Gemm, EmptyExtentsTouchNothingButAClearedResult) {
  for (const i64 none : {0, -3}) {
    for (const bool clear : {false, true}) {
      check<F32>({none, 5, 5, clear});
      check<F32>({5, none, 5, clear});
      check<F32>({5, 21, none, clear});
      check<I8, kByColumns>({5, 21, none, clear});
    }
  }
  check_fixed<F32, 0, 64, 4>();
  check_fixed<F32, 6, 64, 0>();
}

TEST(Gemm, UpcomingTilesMayLieAnywhere) {
  const Fenced nothing(0, true);
  const Case shape{20, 70, 100};
  check_extents<F32, kByRows, true, F32::kPanel>(
      shape.m, shape.n, shape.k, shape, upcoming(nothing.as<char>() + 1, 40, 100, -4096, false),
      upcoming(nullptr, -1, 64, 64, false), upcoming(nullptr, 100, 5000, 0, true),
      upcoming(nullptr, 3, -8, 64, false));
}

TEST(Gemm, ClippedZerosTimesInfinityAreNan) {
  const f32 a = 1, b[] = {2, kHighest<f32>};
  alignas(64) f32 packed[2 * kLanes];
  f32 c = 0;
  pack<1, kLanes>(2, Fixed<1>{}, matrix(b, 1, 1), packed, 0);
  gemm<1, kLanes>(Fixed<1>{}, Fixed<1>{}, 2, matrix(&a, 0, 1, 0, 1, 0, 1), packed, 0, &c, 1, true);
  EXPECT_TRUE(std::isnan(c));
}

}  // namespace
}  // namespace tw
