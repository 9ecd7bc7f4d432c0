#include <sys/mman.h>
#include <unistd.h>

#include "harness.h"

namespace tw::test {
namespace {

/// Random bytes between two pages that fault when touched.
class GuardedPage {
 public:
  GuardedPage() {
    void* pages = mmap(nullptr, 3 * size_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    begin_ = static_cast<u8*>(pages) + size_;
    EXPECT_EQ(mprotect(begin_, size_, PROT_READ | PROT_WRITE), 0);
    std::mt19937 random(1);
    // Plenty of zeros and of high exponents make false bools and signalling NaNs common.
    for (u8& byte : *this) byte = std::array<u8, 4>{0, 0xff, 0xf4, u8(random())}[random() % 4];
  }
  GuardedPage(const GuardedPage&) = delete;
  ~GuardedPage() { munmap(begin_ - size_, 3 * size_); }

  u8* begin() const { return begin_; }
  u8* end() const { return begin_ + size_; }

 private:
  size_t size_ = sysconf(_SC_PAGESIZE);
  u8* begin_;
};

/// Lane i lives `offsets[i]` elements from the base; where there is a stride, that is i * stride.
struct Lanes {
  i64 stride;
  i64 offsets[kLanes];
  bool active[kLanes];
};

/// Moves lanes between memory at `base` and the dense array `dense`.
using Move = void (*)(void* base, void* dense, const Lanes& lanes);

struct Access {
  const char* name;
  Format type;
  Move load, store;
};

constexpr i64 kScattered = kHighest<i64>;

Lanes make_lanes(i64 stride, u32 mask, std::mt19937& random) {
  Lanes lanes{stride, {}, {}};
  for (int i = 0; i < kLanes; ++i) {
    lanes.active[i] = (mask >> i & 1) != 0;
    const i64 scattered = lanes.active[i] ? i64(random() % 24) - 12 : -(i64{1} << 30);
    lanes.offsets[i] = stride == kScattered ? scattered : stride * i;
  }
  return lanes;
}

void expect_access_at(const Access& access, const Lanes& lanes, const GuardedPage& page, u8* base,
                      std::mt19937& random) {
  const size_t size = access.type.bytes();
  const auto copy = [&](u8* to, const u8* from) {
    std::memcpy(to, from, size);
    if (access.type.kind == Format::kBool) *to = *to != 0;
  };
  std::vector<u8> dense(kLanes * size, 0xaa), expected(kLanes * size);
  for (int i = 0; i < kLanes; ++i) {
    if (lanes.active[i]) copy(&expected[i * size], base + lanes.offsets[i] * i64(size));
  }
  access.load(base, dense.data(), lanes);
  ASSERT_EQ(dense, expected) << "load";

  for (u8& byte : dense) byte = random() % 4 == 0 ? 0 : u8(random());
  expected.assign(page.begin(), page.end());
  for (int i = 0; i < kLanes; ++i) {
    if (!lanes.active[i]) continue;
    copy(&expected[base - page.begin() + lanes.offsets[i] * i64(size)], &dense[i * size]);
  }
  access.store(base, dense.data(), lanes);
  ASSERT_TRUE(std::equal(page.begin(), page.end(), expected.begin())) << "store";
}

/// Puts the active lanes against each guard page in turn, and then at an odd address.
void expect_access(const Access& access, i64 stride, bool masked) {
  SCOPED_TRACE(testing::Message() << access.name << " of " << access.type.name << ", stride "
                                  << stride);
  const GuardedPage page;
  std::mt19937 random(2);
  std::vector<u32> masks(masked ? 1 : 8, ~0U);
  for (int n = 0; masked && n < kLanes; ++n) {
    masks.insert(masks.end(), {(1U << n) - 1, ~0U << n, u32(random())});
  }
  for (const u32 mask : masks) {
    const Lanes lanes = make_lanes(stride, mask, random);
    i64 least = 1000, most = -1000;
    for (int i = 0; i < kLanes; ++i) {
      if (!lanes.active[i]) continue;
      least = std::min(least, lanes.offsets[i]);
      most = std::max(most, lanes.offsets[i]);
    }
    if (least > most) least = most = -1;
    u8* lowest = page.begin() - least * access.type.bytes();
    for (u8* base : {lowest, page.end() - (most + 1) * access.type.bytes(), lowest + 333}) {
      ASSERT_NO_FATAL_FAILURE(expect_access_at(access, lanes, page, base, random)) << mask;
    }
  }
}

/// An Access of type T. The calls see the base `p`, the `lanes`, their `mask` and the vector `v`.
#define ACCESS(loading, storing)                                              \
  Access {                                                                    \
#loading, format(T{}),                                                      \
        [](void* base, void* dense, const Lanes& lanes) {                     \
          const T* p = static_cast<const T*>(base);                             \
          [[maybe_unused]] const Vec<bool> mask = load(lanes.active);           \
          store(static_cast<T*>(dense), loading);                               \
        },                                                                      \
        [](void* base, void* dense, const Lanes& lanes) {                     \
          T* p = static_cast<T*>(base);                                         \
          [[maybe_unused]] const Vec<bool> mask = load(lanes.active);           \
          const Vec<T> v = load(static_cast<const T*>(dense));                  \
          storing;                                                              \
        } \
  }

/// One type of each form that lanes take in registers and in memory.
template <class F>
void for_each_form(F f) {
  f(false), f(i8{}), f(f16{}), f(bf16{}), f(u32{}), f(f32{}), f(f64{});
}

TEST(Memory, AdjacentAccessTouchesOnlyActiveLanes) {
  for_each_type([]<class T>(T) {
    expect_access(ACCESS(load(p), store(p, v)), 1, false);
    expect_access(ACCESS(load(p, mask), store(p, v, mask)), 1, true);
  });
}

/// A compiler that knows the mask could turn the access into a whole one and a blend.
TEST(Memory, ConstantMaskTouchesOnlyActiveLanes) {
  for_each_form([]<class T>(T) {
    const GuardedPage page;
    std::mt19937 random(3);
    const auto expect = [&](const Access& access, int count) {
      const Lanes lanes = make_lanes(1, (1U << count) - 1, random);
      expect_access_at(access, lanes, page, page.end() - count * sizeof(T), random);
    };
    expect(ACCESS(load(p, lanes_below(1)), store(p, v, lanes_below(1))), 1);
    constexpr int kHalf = kLanes / 2;
    expect(ACCESS(load(p, lanes_below(kHalf)), store(p, v, lanes_below(kHalf))), kHalf);
  });
}

TEST(Memory, StridedAccessTouchesOnlyActiveLanes) {
  for_each_form([]<class T>(T) {
    const Access whole = ACCESS(load_strided(p, lanes.stride), store_strided(p, lanes.stride, v));
    const Access part =
        ACCESS(load_strided(p, lanes.stride, mask), store_strided(p, lanes.stride, v, mask));
    for (const i64 stride : {-3, 0, 1, 7}) {
      expect_access(whole, stride, false);
      expect_access(part, stride, true);
    }
  });
}

template <class T, i64 kStride>
void expect_constant_stride() {
  using Stride = Fixed<kStride>;
  expect_access(ACCESS(load_strided(p, Stride()), store_strided(p, Stride(), v)), kStride, false);
  expect_access(ACCESS(load_strided(p, Stride(), mask), store_strided(p, Stride(), v, mask)),
                kStride, true);
}

TEST(Memory, ConstantStridesStayWithinActiveLanes) {
  for_each_form([]<class T>(T) {
    expect_constant_stride<T, -1>();
    expect_constant_stride<T, 2>();
    expect_constant_stride<T, 3>();
  });
  expect_constant_stride<f32, 8>();
}

TEST(Memory, ScatterKeepsTheLastOfEqualOffsets) {
  for_each_form([]<class T>(T) {
    const auto short_offsets = [](const Lanes& lanes) { return cast<i32>(load(lanes.offsets)); };
    using Short = decltype(short_offsets);
    expect_access(ACCESS(gather(p, load(lanes.offsets)), scatter(p, load(lanes.offsets), v)),
                  kScattered, false);
    expect_access(ACCESS(gather(p, Short{}(lanes), mask), scatter(p, Short{}(lanes), v, mask)),
                  kScattered, true);
  });
}

TEST(Memory, SelectAndSplatMoveExactBits) {
  for_each_type([]<class T>(T) {
    const auto lane_by_lane = [](Vec<T> v) {
      Vec<T> copy = splat(T{});
      for (int i = 0; i < kLanes; ++i) {
        copy = select(iota<i32>() == splat(i), splat(lane(v, i)), copy);
      }
      return copy;
    };
    using Copy = decltype(lane_by_lane);
    expect_access(ACCESS(Copy{}(load(p)), store(p, Copy{}(v))), 1, false);
  });
}

void expect_streams(const Format& type, void (*copy)(void* to, const void* from)) {
  alignas(128) std::array<u8, 256> from{}, to{};
  for (int i = 0; i < kLanes * type.bytes(); ++i)
    from[i] = type.kind == Format::kBool ? i % 2 : 250 - i;
  copy(to.data(), from.data());
  stream_fence();
  EXPECT_EQ(to, from) << type.name;
}

TEST(Memory, StreamWritesOneVector) {
  for_each_type([]<class T>(T) {
    expect_streams(format(T{}), [](void* to, const void* from) {
      prefetch(from);
      prefetch_far(nullptr);
      stream(static_cast<T*>(to), load(static_cast<const T*>(from)));
    });
  });
}

}  // namespace
}  // namespace tw::test
