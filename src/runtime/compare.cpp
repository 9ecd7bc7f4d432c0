#include "tilewright/compare.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "ir/text.h"
#include "runtime/parallel.h"
#include "runtime/views.h"

namespace tilewright::tune {
namespace {

constexpr std::int64_t kChunk = 1 << 14;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Reads a tensor's elements as doubles; a long one of 16 bits through a table, which is faster.
class Reader {
 public:
  explicit Reader(const Tensor& tensor)
      : data_(tensor.data<char>()), dtype_(tensor.view().dtype), size_(size_of(dtype_)) {
    if (size_ != 2 || tensor.view().elements() < (1 << 18)) return;
    table_.resize(1 << 16);
    for (std::size_t i = 0; i < table_.size(); ++i) {
      const auto bits = static_cast<std::uint16_t>(i);
      table_[i] = static_cast<float>(to_double(read_element(&bits, dtype_), dtype_));
    }
  }

  [[nodiscard]] const char* address(std::int64_t place) const { return data_ + place * size_; }
  [[nodiscard]] Bits bits(std::int64_t place) const { return read_element(address(place), dtype_); }

  double operator[](std::int64_t place) const {
    if (dtype_ == DType::float32) return reinterpret_cast<const float*>(data_)[place];
    if (!table_.empty()) return table_[reinterpret_cast<const std::uint16_t*>(data_)[place]];
    return to_double(bits(place), dtype_);
  }

 private:
  const char* data_;
  DType dtype_;
  int size_;
  std::vector<float> table_;
};

struct Tally {
  std::int64_t misses = 0;
  /// As a multiple of what is allowed.
  double worst = 0;
  std::int64_t worst_place = 0;
  std::vector<std::int64_t> zeros;

  void add_misses(std::int64_t count, double miss, std::int64_t place) {
    misses += count;
    if (miss <= worst) return;
    worst = miss;
    worst_place = place;
  }
};

/// Exact, where the difference of two large doubles would not be.
double distance(Bits a, Bits b) {
  return static_cast<double>(static_cast<std::uint64_t>(std::max(a, b)) -
                             static_cast<std::uint64_t>(std::min(a, b)));
}

std::vector<std::int64_t> squeezed(const TensorView& view) {
  std::vector<std::int64_t> shape(view.shape.begin(), view.shape.begin() + view.rank);
  std::erase(shape, 1);
  return shape;
}

Tally tally(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance) {
  const DType dtype = actual.view().dtype;
  const bool same_dtype = dtype == expected.view().dtype;
  const bool whole = !is_float(dtype) && !is_float(expected.view().dtype);
  const Reader ours(actual);
  const Reader theirs(expected);
  const auto scan = [&](std::int64_t first, std::int64_t last, Tally& part) {
    const std::size_t bytes = (last - first) * size_of(dtype);
    if (same_dtype && std::memcmp(ours.address(first), theirs.address(first), bytes) == 0) return;
    for (std::int64_t place = first; place < last; ++place) {
      const double got = ours[place];
      const double want = theirs[place];
      if (got == 0 && want != 0 && to_double(from_double(want, dtype), dtype) != 0) {
        part.zeros.push_back(place);
      }
      const double error =
          whole ? distance(ours.bits(place), theirs.bits(place)) : std::abs(got - want);
      const double allowed = tolerance.atol + (whole ? 0 : tolerance.rtol * std::abs(want));
      if (std::isfinite(error)) {
        if (error > allowed) part.add_misses(1, error / allowed, place);
      } else if (got != want && !(std::isnan(got) && std::isnan(want))) {
        part.add_misses(1, kInfinity, place);
      }
    }
  };

  const std::int64_t count = actual.view().elements();
  std::vector<Tally> parts((count + kChunk - 1) / kChunk);
  parallel_for(std::ssize(parts), workers_for(std::ssize(parts), kChunk),
               [&](std::int64_t first, std::int64_t last) {
                 for (std::int64_t i = first; i < last; ++i) {
                   scan(i * kChunk, std::min((i + 1) * kChunk, count), parts[i]);
                 }
               });
  Tally total;
  for (const Tally& part : parts) {
    total.add_misses(part.misses, part.worst, part.worst_place);
    total.zeros.insert(total.zeros.end(), part.zeros.begin(), part.zeros.end());
  }
  return total;
}

std::string format_element(const Tensor& tensor, std::int64_t place) {
  return format_value(Reader(tensor).bits(place), tensor.view().dtype);
}

}  // namespace

Comparison compare(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance) {
  if (squeezed(actual) != squeezed(expected)) {
    return {cat("has shape ", format_shape(shape_of(actual)), " instead of ",
                format_shape(shape_of(expected)))};
  }
  Tally total = tally(actual, expected, tolerance);
  const std::int64_t count = actual.view().elements();
  Comparison result{.zeros = std::move(total.zeros)};
  if (total.misses > tolerance.max_mismatched_ratio * count ||
      (total.misses > 0 && total.worst > tolerance.max_miss)) {
    result.problem = cat("differs in ", total.misses, " of ", count, " elements; at ",
                         format_place(actual, total.worst_place), " it is ",
                         format_element(actual, total.worst_place), " instead of ",
                         format_element(expected, total.worst_place));
  }
  return result;
}

Tensor copy_of(const TensorView& view) {
  if (view.device != Device::cpu) throw ValueError("a tensor to compare must be on the CPU");
  Tensor copy(shape_of(view), view.dtype, false);
  copy_elements(view, copy);
  return copy;
}

std::string format_place(const TensorView& view, std::int64_t place) {
  std::vector<std::int64_t> indices(view.rank);
  for (int dim = view.rank - 1; dim >= 0; place /= view.shape[dim--]) {
    indices[dim] = place % view.shape[dim];
  }
  return cat("[", join(indices, [](std::int64_t index) { return std::to_string(index); }), "]");
}

}  // namespace tilewright::tune
