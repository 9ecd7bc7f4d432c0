#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>
#include <random>
#include <set>

#include "support/testing.h"

namespace tilewright::test {
namespace {

using namespace gemm;  // NOLINT(google-build-using-namespace)

/// Row-major matrices, and the same in some order.
struct Stored {
  Stored(const Matrix& matrix, std::int64_t count, std::int64_t rows, std::int64_t columns,
         unsigned seed) {
    const Tensor plain = random_whole({count, rows, columns}, matrix.dtype, seed);
    values = numbers(plain);
    const bool strided = matrix.order == Order::row || matrix.order == Order::column;
    Layout layout{{rows * columns}, {columns}, {1}};
    if (matrix.order == Order::column) layout = {{rows * columns}, {1}, {rows}};
    if (!strided) layout = blocked_layout(matrix, rows, columns);
    const Buffer shaped({"", matrix.dtype, {count, rows, columns}, Space::global, layout});
    Numbers laid_out(count * *shaped->layout[0].stride.as_int());
    const auto offsets = [&](int dim, std::int64_t extent) {
      Shape all;
      Exprs at{0, 0, 0};
      for (std::int64_t i = 0; i < extent; ++i) {
        at[dim] = to_index(i);
        all.push_back(*shaped.offset(at).as_int());
      }
      return all;
    };
    const Shape across = offsets(2, columns);
    auto value = values.begin();
    for (const std::int64_t first : offsets(0, count)) {
      for (const std::int64_t row : offsets(1, rows)) {
        for (const std::int64_t column : across) laid_out[first + row + column] = *value++;
      }
    }
    memory = tensor_of({std::ssize(laid_out)}, matrix.dtype, laid_out);
    view = memory;
    if (strided) {
      view = window(memory, 0, {count, rows, columns},
                    {rows * columns, *layout[1].stride.as_int(), *layout[2].stride.as_int()});
    }
  }

  Numbers values;
  Tensor memory;
  TensorView view;
};

double activated(double x, Activation activation) {
  switch (activation) {
    case Activation::relu:
      return std::max(x, 0.0);
    case Activation::silu:
      return x / (1 + std::exp(-x));
    case Activation::gelu:
      return x * std::erfc(-x / std::numbers::sqrt2) / 2;
    case Activation::gelu_tanh:
      return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    default:
      return x;
  }
}

/// Runs an entry on whole numbers, so that every sum is exact. `ends` are for grouped rows.
testing::AssertionResult is_right(const Entry& entry, const Architecture& target, Target runner,
                                  Extents size, std::int64_t count = 1, const Numbers& ends = {}) {
  const auto [m, n, k] = size;
  const Operation& operation = entry.operation;
  const bool grouped = operation.form == Form::grouped_rows;
  const std::int64_t layers = grouped ? 1 : count;
  const Stored a(operation.a, layers, m, k, 1);
  const Stored b(operation.b, count, k, n, 2);
  const Tensor out = tensor_of({layers, m, n}, operation.out, Numbers(layers * m * n, 77));
  const Tensor bias = random_whole({n}, operation.bias.value_or(float32), 3);
  const Tensor scale = random_whole({n}, operation.scale.value_or(float32), 4);
  const Tensor token_scale = random_whole({m}, operation.token_scale.value_or(float32), 5);
  const Tensor offsets = tensor_of({std::ssize(ends)}, operation.offsets.value_or(int64), ends);
  kernel(entry, target, runner)
      .run(arguments(entry, size, count, {a.view, b.view, out, bias, scale, token_scale, offsets}));

  const Numbers biases = numbers(bias), scales = numbers(scale), tokens = numbers(token_scale);
  Numbers expected(layers * m * n);
  for (std::int64_t row = 0; row < layers * m; ++row) {
    const std::int64_t group =
        grouped ? std::ranges::upper_bound(ends, row) - ends.begin() : row / m;
    double* sums = expected.data() + row * n;
    for (std::int64_t p = 0; p < k && group < count; ++p) {
      const double left = a.values[row * k + p];
      const double* right = b.values.data() + (group * k + p) * n;
      for (std::int64_t j = 0; j < n; ++j) sums[j] += left * right[j];
    }
    for (std::int64_t j = 0; j < n; ++j) {
      if (operation.scale) sums[j] *= scales[j] * tokens[row % m];
      sums[j] = activated(sums[j] + (operation.bias ? biases[j] : 0), operation.activation);
    }
  }
  const bool exact = operation.activation <= Activation::relu;
  if (exact) expected = numbers(tensor_of({layers, m, n}, operation.out, expected));
  const double tolerance = exact ? 0 : operation.out == float32 ? 1e-6 : 0x1p-8;
  const Numbers got = numbers(out);
  for (std::size_t i = 0; i < got.size(); ++i) {
    if (std::abs(got[i] - expected[i]) <= tolerance * std::max(1.0, std::abs(expected[i])))
      continue;
    return testing::AssertionFailure()
           << name(entry) << " at " << m << 'x' << n << 'x' << k << ": element " << i << " is "
           << got[i] << ", not " << expected[i];
  }
  return testing::AssertionSuccess();
}

std::vector<Entry> manifest(const Architecture& target, std::string_view substring) {
  std::vector<Entry> all;
  for_each_entry(target, substring, [&](const Entry& entry, const auto&) { all.push_back(entry); });
  return all;
}

/// One entry of each kind, with random dtypes, layouts and tiles.
std::vector<Entry> sample(const Architecture& target, unsigned seed) {
  std::mt19937 random(seed);
  std::map<std::string_view, std::pair<Entry, int>> kept;
  for_each_entry(target, "", [&](const Entry& entry, const auto&) {
    auto& [chosen, seen] = kept[kind(entry)];
    if (random() % ++seen == 0) chosen = entry;
  });
  std::vector<Entry> all;
  all.reserve(kept.size());
  for (const auto& [name, pair] : kept) all.push_back(pair.first);
  return all;
}

void expect_right_at_awkward_sizes(const Entry& entry, const Architecture& target, Target runner,
                                   const std::vector<Extents>& sizes) {
  for (const Extents& size : sizes) {
    const double m = static_cast<double>(size.m);
    const Numbers ends{0, std::floor(m / 5), std::floor(m / 5), std::floor(m * 0.9)};
    const bool grouped = entry.operation.form == Form::grouped_rows;
    EXPECT_TRUE(is_right(entry, target, runner, size, grouped ? 4 : size.m < 10 ? 2 : 1, ends));
  }
}

TEST(GemmPrograms, EveryKindIsRightForEveryTarget) {
  for (const char* name : {"cpu", "h100", "910b"}) {
    const Architecture target = find_architecture(name);
    for (const Entry& entry : sample(target, 1)) {
      expect_right_at_awkward_sizes(entry, target, Target::interpreter,
                                    {{3, 5, 7}, {4, 3, 0}, {0, 3, 2}, {141, 9, 19}, {2, 270, 300}});
    }
  }
}

TEST(GemmPrograms, EveryKindIsRightOnTheCpu) {
  const Architecture cpu = find_architecture("cpu");
  const char* seed = std::getenv("TILEWRIGHT_FIRST_SEED");
  for (const Entry& entry : sample(cpu, seed == nullptr ? 2 : std::stoi(seed))) {
    expect_right_at_awkward_sizes(
        entry, cpu, Target::cpu,
        {{1, 1, 1}, {4, 3, 0}, {0, 3, 2}, {7, 200, 131}, {101, 83, 65}, {3, 70, 2101}});
  }
}

TEST(GemmPrograms, TheCpuReadsBInPlaceWhereThatPays) {
  const Architecture cpu = find_architecture("cpu");
  const auto source = [&](Order b, std::int64_t m) {
    const Problem problem{{.a = {float32}, .b = {float32, b}, .out = float32}, {m, 4096, 4096}};
    return kernel({problem.operation, choose(problem, cpu)}, cpu).source();
  };
  for (const auto& [b, m, function] : {std::tuple{Order::row, 8, "gemm_few_rows<"},
                                       {Order::column, 8, "gemm_dots<"},
                                       {Order::packed, 8, "gemm_few_rows<"},
                                       {Order::packed, 2048, "gemm("}}) {
    const std::string text = source(b, m);
    EXPECT_TRUE(holds_all(text, {function}));
    for (const char* absent : {"pack<", "fail(", "gather("}) {
      EXPECT_EQ(text.find(absent), std::string::npos) << absent << " for " << name(b);
    }
  }
}

TEST(GemmPrograms, OffsetsThatDecreaseOrOverrunAreClamped) {
  const Architecture cpu = find_architecture("cpu");
  const Operation grouped{.form = Form::grouped_rows, .offsets = int32};
  const Entry entry{grouped, schedules(grouped, cpu).front()};
  const Stored a(grouped.a, 1, 9, 5, 1);
  const Stored b(grouped.b, 4, 5, 3, 2);
  const auto product = [&](const Numbers& ends) {
    const Tensor out = Tensor::zeros({1, 9, 3}, float16);
    const Tensor offsets = tensor_of({4}, int32, ends);
    kernel(entry, cpu, Target::interpreter)
        .run(arguments(entry, {9, 3, 5}, 4, {a.view, b.view, out, {}, {}, {}, offsets}));
    return numbers(out);
  };
  EXPECT_EQ(product({-3, 6, 2, 1000}), product({0, 6, 6, 9}));
}

TEST(GemmChoice, NeitherCopiesLargeOperandsNorSumsInAnOrderThatThreadsDecide) {
  std::mt19937 random(5);
  const auto size = [&] { return static_cast<std::int64_t>(1 + random() % (2 << random() % 14)); };
  Architecture cpu = find_architecture("cpu");
  for (int trial = 0; trial < 200; ++trial) {
    const Problem problem{{.a = {float32, Order(trial % 2)}, .b = {float32, Order(trial / 2 % 2)}},
                          {size(), size(), size()}};
    std::set<std::tuple<Strategy, std::int64_t, int, bool>> orders;
    for (const int threads : {1, 2, 7, 64}) {
      cpu.matrix_cores = threads;
      const Schedule chosen = choose(problem, cpu);
      orders.emplace(chosen.strategy, chosen.outer.k, chosen.splits, chosen.outer.n < 64);
    }
    ASSERT_EQ(orders.size(), 1U);
    const auto [m, n, k] = problem.size;
    const auto [strategy, depth, splits, narrow] = *orders.begin();
    const bool both = strategy == Strategy::repack_ab;
    const bool turned = problem.operation.a.order == Order::column;
    EXPECT_LE(both || strategy == Strategy::repack_a ? k * m * 4 : 0, (turned ? 32 : 2) << 20);
    EXPECT_LE(both || strategy == Strategy::repack_b ? k * n * 4 : 0, 2 << 20);
    EXPECT_LE(splits > 1 ? splits * m * n : 0, 1 << 20);
  }
}

TEST(GemmManifest, CountsOnAscendAreThoseOfTheSearchSpaces) {
  const Architecture chip = find_architecture("910b");
  EXPECT_EQ(manifest(chip, "00_basic_matmul_fp16xRowMajor_fp16xRowMajor").size(), 1701U);
  EXPECT_EQ(manifest(chip, "08_grouped_matmul_fp16xColumnMajor_fp16xRowMajor").size(), 576U);
}

TEST(GemmManifest, NamesAreDistinctAndMatchTheirEntries) {
  for (const char* target : {"cpu", "h100"}) {
    std::set<std::string> names;
    std::set<std::string_view> kinds;
    for_each_entry(find_architecture(target), "", [&](const Entry& entry, const std::string& text) {
      ASSERT_EQ(name(entry), text);
      ASSERT_TRUE(names.insert(text).second) << text;
      kinds.insert(kind(entry));
    });
    EXPECT_EQ(kinds.size(), 12U);
  }
}

}  // namespace
}  // namespace tilewright::test
