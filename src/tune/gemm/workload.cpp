#include "tune/gemm/workload.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numbers>

#include "runtime/cuda_driver.h"
#include "runtime/memory.h"
#include "runtime/parallel.h"
#include "runtime/views.h"
#include "tilewright/compare.h"
#include "tilewright/cuda.h"

namespace tilewright::tune {
namespace {

using gemm::Form;
using gemm::Order;

constexpr int kSteps = 32;
constexpr int kCallsInBatch = 4;
/// With so few rows for each weight, a model has run through its other layers since the last call.
constexpr std::int64_t kDecodeRows = 64;
constexpr std::int64_t kSmallestRotated = std::int64_t{1} << 20;
constexpr std::int64_t kMostRotated = std::int64_t{512} << 20;

enum Seed : std::uint8_t { kLeft, kRight, kBias, kScale, kTokenScale, kOffsets };

std::uint64_t random_bits(Seed seed, std::uint64_t place) {
  std::uint64_t bits = (place * 8 + seed + 1) * 0x9E3779B97F4A7C15;
  bits = (bits ^ bits >> 32) * 0xD6E8FEB86659FD93;
  return bits >> 32;
}

/// Any int8, or the numerator of a float. Places run along k fastest.
int random_whole(Seed seed, std::uint64_t place, bool for_float) {
  const std::uint64_t range = for_float ? 2 * kSteps - 1 : 256;
  return static_cast<int>(random_bits(seed, place) * range >> 32) - static_cast<int>(range / 2);
}

Tensor random_vector(Seed seed, std::optional<DType> dtype, std::int64_t length) {
  if (!dtype) return {};
  Tensor vector = Tensor::empty({length}, *dtype);
  for (std::int64_t i = 0; i < length; ++i) {
    const double whole = random_whole(seed, i, true);
    // Scales bring the sums of int8 into the range of float16, and are never zero.
    const double value = seed != kBias      ? (std::abs(whole) + 1) / (16 * kSteps)
                         : is_float(*dtype) ? whole / kSteps
                                            : whole;
    write_element(vector.data<char>() + i * size_of(*dtype), *dtype, from_double(value, *dtype));
  }
  return vector;
}

double element(const Tensor& vector, std::int64_t i) {
  const DType dtype = vector.view().dtype;
  return to_double(read_element(vector.data<char>() + i * size_of(dtype), dtype), dtype);
}

std::int64_t bytes_of(const Tensor& tensor) {
  return tensor.view().elements() * size_of(tensor.view().dtype);
}

void for_each_index(std::int64_t count, double cycles,
                    const std::function<void(std::int64_t)>& body) {
  parallel_for(count, workers_for(count, cycles), [&](std::int64_t first, std::int64_t last) {
    for (; first < last; ++first) body(first);
  });
}

/// The rows of A or the columns of B as integers, each padded with zeros to `depth`.
Tensor whole_lines(Seed seed, std::int64_t lines, std::int64_t k, std::int64_t depth, bool floats) {
  Tensor all = Tensor::zeros({lines, depth}, DType::int16);
  for_each_index(lines, 4.0 * k, [&](std::int64_t line) {
    std::int16_t* values = all.data<std::int16_t>() + line * depth;
    for (std::int64_t i = 0; i < k; ++i) values[i] = random_whole(seed, line * k + i, floats);
  });
  return all;
}

/// It wraps round, as the kernels' sums do. The mask lets the compiler use whole vectors.
std::int32_t dot(const std::int16_t* a, const std::int16_t* b, std::int64_t depth) {
  constexpr std::int64_t kWithoutOverflow = 1 << 16;
  std::uint32_t total = 0;
  for (; depth > 0; depth -= kWithoutOverflow, a += kWithoutOverflow, b += kWithoutOverflow) {
    const auto length = static_cast<unsigned>(std::min(depth, kWithoutOverflow)) & ~(kSteps - 1U);
    std::int32_t sum = 0;
    for (unsigned i = 0; i < length; ++i) sum += a[i] * b[i];
    total += sum;
  }
  return static_cast<std::int32_t>(total);
}

double activated(double x, gemm::Activation activation) {
  using std::numbers::pi;
  switch (activation) {
    case gemm::Activation::relu:
      return std::max(x, 0.0);
    case gemm::Activation::silu:
      return x / (1 + std::exp(-x));
    case gemm::Activation::gelu:
      return x / 2 * std::erfc(-x / std::numbers::sqrt2);
    case gemm::Activation::gelu_tanh:
      return x / 2 * (1 + std::tanh(std::sqrt(2 / pi) * (x + 0.044715 * x * x * x)));
    case gemm::Activation::none:
      break;
  }
  return x;
}

/// Exact, unless the epilogue rounds on its way.
Tolerance tolerance_of(const gemm::Operation& operation) {
  const bool smooth = operation.activation > gemm::Activation::relu;
  const bool rounds = smooth || operation.scale || (operation.bias && !is_float(operation.a.dtype));
  const double step = operation.out == DType::bfloat16  ? 0x1p-7
                      : operation.out == DType::float16 ? 0x1p-10
                                                        : 0x1p-20;
  return {.rtol = rounds ? step : 0, .atol = rounds ? 1e-6 : 0, .max_mismatched_ratio = 0};
}

}  // namespace

GemmWorkload::Matrices GemmWorkload::make(const gemm::Matrix& matrix, std::int64_t count,
                                          std::int64_t rows, std::int64_t columns, bool left) {
  const bool transposed = matrix.order == Order::column;
  const std::int64_t height = transposed ? columns : rows;
  const std::int64_t width = transposed ? rows : columns;
  const Tensor memory = Tensor::empty({count, height, width}, matrix.dtype);
  const bool floats = is_float(matrix.dtype);
  std::array<Bits, 256> encoded{};
  for (int i = 0; i < 256; ++i) {
    encoded[i] = from_double((i - 128.0) / (floats ? kSteps : 1), matrix.dtype);
  }
  const bool along_k = left != transposed;
  const int size = size_of(matrix.dtype);
  for_each_index(count * height, 8.0 * width, [&](std::int64_t line) {
    const std::int64_t first =
        along_k ? line * width : line / height * height * width + line % height;
    char* to = memory.data<char>() + line * width * size;
    for (std::int64_t i = 0; i < width; ++i, to += size) {
      const int whole =
          random_whole(left ? kLeft : kRight, first + i * (along_k ? 1 : height), floats);
      write_element(to, matrix.dtype, encoded[whole + 128]);
    }
  });
  TensorView view = memory;
  if (transposed) {
    std::swap(view.shape[1], view.shape[2]);
    std::swap(view.strides[1], view.strides[2]);
  }
  if (transposed || matrix.order == Order::row) return {memory, view};
  const ops::Packed packed = ops::pack(view, matrix.order);
  return {packed.data, packed};
}

GemmWorkload::GemmWorkload(const gemm::Problem& problem, const std::function<void()>& tick,
                           int device)
    : problem_(problem),
      device_(device),
      layers_(problem.operation.form == Form::grouped_rows ? 1 : problem.count),
      a_(make(problem.operation.a, layers_, problem.size.m, problem.size.k, true)),
      b_{make(problem.operation.b, problem.count, problem.size.k, problem.size.n, false)},
      bias_(random_vector(kBias, problem.operation.bias, problem.size.n)),
      scale_(random_vector(kScale, problem.operation.scale, problem.size.n)),
      token_scale_(random_vector(kTokenScale, problem.operation.token_scale, problem.size.m)),
      out_(Tensor::empty({layers_, problem.size.m, problem.size.n}, problem.operation.out)),
      expected_(Tensor::empty({layers_, problem.size.m, problem.size.n}, problem.operation.out)) {
  if (problem.operation.form == Form::grouped_rows) {
    for (std::int64_t i = 1; i < problem.count; ++i) {
      ends_.push_back(static_cast<std::int64_t>(random_bits(kOffsets, i)) % (problem.size.m + 1));
    }
    ends_.push_back(problem.size.m);
    std::ranges::sort(ends_);
    offsets_ = copy_of(TensorView::dense(ends_.data(), DType::int64, {&problem.count, 1}));
  }
  compute_expected(tick);

  const std::int64_t bytes = bytes_of(b_[0].memory);
  const bool rotated =
      problem.size.m * layers_ <= kDecodeRows * problem.count && bytes >= kSmallestRotated;
  const std::int64_t total = std::min(3 * gemm::architecture_of(device).shared_cache, kMostRotated);
  while (rotated && std::ssize(b_) * bytes < total) {
    Matrices copy{copy_of(b_[0].memory), b_[0].view};
    copy.view.tensor.data = copy.memory.data<void>();
    b_.push_back(copy);
  }
  if (device != gemm::kCpu) move_to_device();
}

void GemmWorkload::move_to_device() {
  for (Tensor* tensor : {&bias_, &scale_, &token_scale_, &offsets_, &out_}) {
    if (tensor->view().rank > 0) *tensor = cuda::to_device(*tensor, {device_});
  }
  const auto move = [&](Matrices& matrices) {
    matrices.memory = cuda::to_device(matrices.memory, {device_});
    TensorView& view = matrices.view.tensor;
    view.data = matrices.memory.data<void>();
    view.device = Device::cuda;
    view.queue = {device_};
  };
  move(a_);
  std::ranges::for_each(b_, move);
}

double GemmWorkload::memory_bytes(const gemm::Problem& problem) {
  const auto [m, n, k] = problem.size;
  const double layers = problem.operation.form == Form::grouped_rows ? 1 : problem.count;
  const double inputs = (layers * m + static_cast<double>(problem.count) * n) * (k + kSteps);
  // Each input is there as integers, and perhaps once more in a workspace.
  return inputs * (2 * size_of(problem.operation.a.dtype) + 2) +
         2 * layers * m * n * size_of(problem.operation.out);
}

double GemmWorkload::traffic_bytes() const {
  double b = bytes_of(b_[0].memory);
  if (!ends_.empty()) {
    std::vector<std::int64_t> distinct = ends_;
    std::erase(distinct, 0);
    b *= static_cast<double>(std::unique(distinct.begin(), distinct.end()) - distinct.begin()) /
         problem_.count;
  }
  const double all = b + bytes_of(a_.memory) + bytes_of(out_);
  return all > gemm::architecture_of(device_).shared_cache ? all : b_.size() > 1 ? b : 0;
}

double GemmWorkload::finished(std::int32_t sum, std::int64_t row, std::int64_t column) const {
  const gemm::Operation& operation = problem_.operation;
  double x = is_float(operation.a.dtype) ? static_cast<double>(sum) / (kSteps * kSteps) : sum;
  if (operation.scale) x *= element(scale_, column);
  if (operation.token_scale) x *= element(token_scale_, row);
  if (operation.bias) x += element(bias_, column);
  return activated(x, operation.activation);
}

void GemmWorkload::compute_expected(const std::function<void()>& tick) {
  const std::int64_t m = problem_.size.m;
  const std::int64_t n = problem_.size.n;
  const std::int64_t depth = round_up(problem_.size.k, kSteps);
  const bool floats = is_float(problem_.operation.a.dtype);
  const Tensor rows = whole_lines(kLeft, layers_ * m, problem_.size.k, depth, floats);
  const Tensor columns = whole_lines(kRight, problem_.count * n, problem_.size.k, depth, floats);
  const DType dtype = problem_.operation.out;

  // A task takes some columns, which stay in the cache, through a slab of the rows.
  constexpr std::int64_t kWidth = 32;
  constexpr std::int64_t kWorkOfSlab = std::int64_t{1} << 31;
  const std::int64_t slab = std::max<std::int64_t>(kWorkOfSlab / (n * (depth + 256)), 1);
  for (std::int64_t top = 0; top < layers_ * m; top += slab) {
    tick();
    const std::int64_t bottom = std::min(top + slab, layers_ * m);
    const auto task = [&](std::int64_t part) {
      for (std::int64_t row = top; row < bottom; ++row) {
        const std::int64_t group =
            ends_.empty() ? row / m : std::ranges::upper_bound(ends_, row) - ends_.begin();
        for (std::int64_t j = part * kWidth; j < std::min(n, (part + 1) * kWidth); ++j) {
          const std::int32_t sum =
              dot(rows.data<std::int16_t>() + row * depth,
                  columns.data<std::int16_t>() + (group * n + j) * depth, depth);
          write_element(expected_.data<char>() + (row * n + j) * size_of(dtype), dtype,
                        from_double(finished(sum, row % m, j), dtype));
        }
      }
    };
    for_each_index(round_up(n, kWidth) / kWidth, 4.0 * (bottom - top) * depth, task);
  }
}

std::vector<ops::Product> GemmWorkload::products(const ops::MatrixView& b) const {
  const auto vector = [](const Tensor& tensor) {
    return tensor.view().rank == 0 ? nullptr : &tensor.view();
  };
  const gemm::Operation& operation = problem_.operation;
  ops::Product product{ops::Stack(a_.view), ops::Stack(b),        ops::Stack(out_),
                       operation.form,      operation.activation, vector(bias_),
                       vector(scale_),      vector(token_scale_), vector(offsets_)};
  const std::array strides{a_.view.tensor.strides[0], b.tensor.strides[0], out_.view().strides[0]};
  if (operation.form != Form::grouped_free) {
    product.a.repeat(layers_, strides[0]);
    product.b.repeat(problem_.count, strides[1]);
    product.out.repeat(layers_, strides[2]);
    return {product};
  }
  std::vector<ops::Product> all;
  for (std::int64_t i = 0; i < problem_.count; ++i) {
    all.push_back({product.a.shifted(i * strides[0]), product.b.shifted(i * strides[1]),
                   product.out.shifted(i * strides[2]), operation.form});
  }
  return all;
}

Trial GemmWorkload::verify(const gemm::SelectedKernel& kernel) {
  std::vector<std::vector<ops::Product>> turns;
  turns.reserve(b_.size());
  for (const Matrices& b : b_) turns.push_back(products(b.view));
  const std::vector kernels(turns[0].size(), kernel);
  Trial trial{[this, turns, kernels] { ops::run_all(turns[turn_++ % turns.size()], kernels); }};

  // As floats these are NaN, so a cell that is left out cannot pass.
  const bool on_device = device_ != gemm::kCpu;
  const Tensor spoiled = on_device ? Tensor(shape_of(out_), problem_.operation.out, false) : out_;
  std::memset(spoiled.data<char>(), 0xFF, bytes_of(out_));
  if (on_device) {
    cuda::Session({device_}).copy(out_.data<char>(), spoiled.data<char>(), bytes_of(out_));
    trial.time = [run = trial.run, device = device_] {
      // The first call keeps the device busy while the others are queued.
      run();
      const auto batch = [&] {
        for (int i = 0; i < kCallsInBatch; ++i) run();
      };
      return cuda::elapsed_seconds({device}, batch) * 1e3 / kCallsInBatch;
    };
  }
  trial.run();
  const std::string problem =
      compare(on_device ? cuda::to_host(out_) : out_, expected_, tolerance_of(problem_.operation))
          .problem;
  if (!problem.empty()) throw TuningError("its result " + problem);
  return trial;
}

}  // namespace tilewright::tune
