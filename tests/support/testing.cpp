#include "support/testing.h"

#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <random>

namespace tilewright::test {
namespace {

void set_variable(const std::string& name, const std::optional<std::string>& value) {
  if (value) {
    setenv(name.c_str(), value->c_str(), 1);
  } else {
    unsetenv(name.c_str());
  }
}

Tensor generated(const Shape& shape, DType dtype,
                 const std::function<double(std::int64_t)>& value) {
  Tensor tensor = Tensor::empty(shape, dtype);
  for (std::int64_t i = 0, count = tensor.view().elements(); i < count; ++i) {
    write_element(tensor.data<char>() + i * size_of(dtype), dtype, from_double(value(i), dtype));
  }
  return tensor;
}

}  // namespace

Kernel OnEachTarget::compile(Builder& builder, std::vector<int> out_idx) {
  return {builder.finish(), {std::move(out_idx), GetParam()}};
}

std::string target_name(const testing::TestParamInfo<Target>& info) {
  return info.param == Target::cpu ? "cpu" : "interpreter";
}

Tensor tensor_of(const Shape& shape, DType dtype, const Numbers& values) {
  return generated(shape, dtype, [&](std::int64_t i) { return values.at(i); });
}

Tensor counting(const Shape& shape, DType dtype) {
  return generated(shape, dtype, [](std::int64_t i) { return static_cast<double>(i); });
}

Tensor random_whole(const Shape& shape, DType dtype, unsigned seed) {
  std::mt19937 random(seed);
  return generated(shape, dtype, [&](std::int64_t) { return static_cast<int>(random() % 9) - 4; });
}

std::vector<char*> addresses(const TensorView& view) {
  std::vector<char*> all{static_cast<char*>(view.data)};
  for (int dim = 0; dim < view.rank; ++dim) {
    const std::int64_t step = view.strides[dim] * size_of(view.dtype);
    const std::int64_t extent = view.shape[dim];
    std::vector<char*> next(all.size() * extent);
    char** out = next.data();
    for (char* start : all) {
      for (std::int64_t i = 0; i < extent; ++i) *out++ = start + i * step;
    }
    all = std::move(next);
  }
  return all;
}

Numbers numbers(const TensorView& view) {
  Numbers values;
  for (const char* address : addresses(view)) {
    values.push_back(to_double(read_element(address, view.dtype), view.dtype));
  }
  return values;
}

TensorView window(const Tensor& base, std::int64_t offset, const Shape& shape,
                  const Shape& strides) {
  const DType dtype = base.view().dtype;
  TensorView view = TensorView::dense(base.data<char>() + offset * size_of(dtype), dtype, shape);
  std::copy(strides.begin(), strides.end(), view.strides.begin());
  return view;
}

testing::AssertionResult holds_all(const std::string& text, const std::vector<std::string>& parts) {
  for (const std::string& part : parts) {
    if (text.find(part) == std::string::npos) {
      return testing::AssertionFailure() << "\"" << part << "\" is not in: " << text;
    }
  }
  return testing::AssertionSuccess();
}

ScopedVariable::ScopedVariable(std::string name, const std::optional<std::string>& value)
    : name_(std::move(name)) {
  if (const char* old = std::getenv(name_.c_str())) old_ = old;
  set_variable(name_, value);
}

ScopedVariable::~ScopedVariable() { set_variable(name_, old_); }

Child::Child(const std::function<bool()>& check) {
  std::fflush(nullptr);
  id_ = fork();
  if (id_ != 0) return;
  alarm(300);
  try {
    _exit(check() ? 0 : 1);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    _exit(1);
  }
}

bool Child::succeeded() const {
  int status = -1;
  return id_ > 0 && waitpid(id_, &status, 0) == id_ && status == 0;
}

void build_increment(Builder& builder, double amount) {
  const Expr n = variable("n");
  const Buffer x = builder.tensor("x", {n}, float32);
  const Buffer y = builder.tensor("y", {n}, float32);
  builder.launch(ceildiv(n, 256), [&](const Expr& block) {
    const Buffer tile = builder.tile("tile", {256}, float32);
    builder.copy(x(block * 256), tile);
    builder.apply(Op::add, {tile, amount}, tile);
    builder.copy(tile, y(block * 256));
  });
}

}  // namespace tilewright::test
