#include "support/agreement.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/text.h"
#include "runtime/dispatcher.h"
#include "runtime/files.h"
#include "support/random_program.h"
#include "support/random_values.h"

namespace tilewright::test {
namespace {

/// One call's arguments. Each tensor is a view with a margin around it, and often with gaps.
class Trial {
 public:
  Trial(const RandomProgram& subject, unsigned seed, const Backend& backend) {
    Dice dice(seed);
    const bool all_dense = dice.percent(60);
    for (const Recipe& recipe : subject.arguments) {
      memory_.emplace_back();
      arguments_.push_back(recipe.scalar ? *recipe.scalar : make(recipe, dice, all_dense));
    }
    Dispatcher dispatcher(subject.program, {}, backend, 0);
    if (dice.percent(35)) {
      alias(subject.arguments);
    } else if (&backend != &kInterpreterBackend) {
      spoil_covered_tensors(dispatcher);
    }
    try {
      dispatcher.run(arguments_);
    } catch (const KernelError& error) {
      fault_ = error.what();
    }
  }

  [[nodiscard]] bool faulted() const { return !fault_.empty(); }

  /// Empty if there is none. After a fault, only the memory around the tensors must agree.
  [[nodiscard]] std::string difference(const Trial& expected, const Program& program) const {
    if (faulted() != expected.faulted()) {
      return cat("the fault is '", fault_, "' instead of '", expected.fault_, "'");
    }
    for (std::size_t i = 0; i < memory_.size(); ++i) {
      const auto* view = std::get_if<TensorView>(&arguments_[i]);
      if (view == nullptr) continue;
      const DType dtype = view->dtype;
      const int size = size_of(dtype);
      const std::vector<char*> cells = addresses(*view);
      for (std::int64_t at = 0, end = memory_[i].view().elements() * size; at < end; at += size) {
        char* address = memory_[i].data<char>() + at;
        const Bits got = read_element(address, dtype);
        const Bits wanted = read_element(expected.memory_[i].data<char>() + at, dtype);
        if (agree(got, wanted, dtype)) continue;
        const auto cell = std::find(cells.begin(), cells.end(), address);
        if (faulted() && cell != cells.end()) continue;
        return cat(
            cell == cells.end() ? "memory beside " : cat("element ", cell - cells.begin(), " of "),
            program.parameters[i].name(), " is ", format_value(got, dtype), " instead of ",
            format_value(wanted, dtype));
      }
    }
    return "";
  }

 private:
  static bool agree(Bits a, Bits b, DType dtype) {
    if (a == b || !is_float(dtype)) return a == b;
    const double x = to_double(a, dtype);
    const double y = to_double(b, dtype);
    return x == y || (std::isnan(x) && std::isnan(y));
  }

  TensorView make(const Recipe& recipe, Dice& dice, bool dense) {
    constexpr int kMargin = 40;
    const int rank = static_cast<int>(recipe.shape.size());
    std::vector<int> inner_first(rank);
    std::iota(inner_first.rbegin(), inner_first.rend(), 0);
    if (!dense && dice.percent(20)) std::swap(inner_first.front(), inner_first.back());

    Shape strides(rank);
    std::int64_t offset = kMargin;
    std::int64_t span = !dense && dice.percent(20) ? 2 : 1;
    for (const int dim : inner_first) {
      const bool backwards = !dense && dice.percent(10);
      strides[dim] = backwards ? -span : span;
      if (backwards) offset += span * (recipe.shape[dim] - 1);
      span = span * recipe.shape[dim] + (dense ? 0 : dice.below(3));
    }
    Tensor& memory = memory_.back() = Tensor::empty({span + 2 * kMargin}, recipe.dtype);
    for (char* address : addresses(memory)) {
      write_element(address, recipe.dtype, random_element(dice, recipe.dtype, recipe.small));
    }
    return window(memory, offset, recipe.shape, strides);
  }

  /// Where a dry run says that the old contents do not matter, other ones must do as well.
  void spoil_covered_tensors(const Dispatcher& dispatcher) {
    Call call = dispatcher.signature().new_call();
    dispatcher.signature().bind(arguments_, call);
    for (const Signature::TensorSlot& slot : dispatcher.signature().tensors()) {
      if (slot.argument < 0 || !slot.written ||
          !DryRun(dispatcher.program(), slot.buffer)(call.scalars.span(), 100000).complete) {
        continue;
      }
      for (char* address : addresses(std::get<TensorView>(arguments_[slot.argument])))
        *address ^= 1;
    }
  }

  /// Passes an output as an input too.
  void alias(const std::vector<Recipe>& recipes) {
    for (std::size_t in = 0; in < recipes.size(); ++in) {
      if (recipes[in].scalar || recipes[in].written || recipes[in].small) continue;
      for (std::size_t out = 0; out < recipes.size(); ++out) {
        if (!recipes[out].written || recipes[out].dtype != recipes[in].dtype ||
            recipes[out].shape != recipes[in].shape) {
          continue;
        }
        arguments_[in] = arguments_[out];
        return;
      }
    }
  }

  std::vector<Tensor> memory_;
  std::vector<Argument> arguments_;
  std::string fault_;
};

unsigned setting(const char* variable, unsigned otherwise) {
  return environment(variable).empty() ? otherwise : std::stoul(environment(variable));
}

}  // namespace

void expect_agreement(const Backend& backend, unsigned default_count) {
  const unsigned first = setting("TILEWRIGHT_FIRST_SEED", 0);
  const unsigned count = setting("TILEWRIGHT_SEEDS", default_count);
  unsigned faults = 0;
  for (unsigned seed = first; seed < first + count; ++seed) {
    std::string problem;
    RandomProgram subject;
    try {
      subject = random_program(seed);
      const Trial expected(subject, seed, kInterpreterBackend);
      faults += expected.faulted() ? 1 : 0;
      problem = Trial(subject, seed, backend).difference(expected, subject.program);
    } catch (const std::exception& error) {
      problem = error.what();
    }
    if (!problem.empty()) {
      ADD_FAILURE() << "seed " << seed << ": " << problem << "\n" << to_string(subject.program);
    }
  }
  EXPECT_LE(faults, count / 5 + 2) << "too many programs fault for their results to be compared";
}

}  // namespace tilewright::test
