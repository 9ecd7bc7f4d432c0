#pragma once

#include <optional>
#include <vector>

#include "interpreter/formula.h"
#include "interpreter/observer.h"

namespace tilewright::interpreter {

/// A region, ready to be evaluated. The region must outlive it.
class RegionCode {
 public:
  RegionCode(const Region& region, Slots& slots);

  void operator()(const State& state, Window& window) const;

 private:
  const Region* region_;
  int array_;
  std::vector<ScalarCode> origin_;
  std::vector<ScalarCode> extents_;
};

/// A tile operation, ready to be run: it reads all its inputs, and then writes its output.
/// The TileOp must outlive it.
class Operation {
 public:
  Operation(const TileOp& op, Slots& slots);

  void run(State& state) const;

 private:
  /// `whole` is the output with the axes that a reduction reduces.
  [[nodiscard]] Values compute(const State& state, const Window& whole) const;

  const TileOp* op_;
  std::vector<RegionCode> inputs_;
  RegionCode output_;
  std::optional<Formula> formula_;
  ScalarCode accumulate_;
};

/// Combines `values`, which span `from`, into `totals`, which span `to`.
void reduce(Op combine, DType dtype, const Values& values, const Extents& from, const Extents& to,
            Values& totals);
/// Along rows of `length`, in place.
void scan(Op combine, DType dtype, std::int64_t length, Values& values);
/// The `elements` of `source` that the `indices` of `picks` choose, row by row.
Values gather(const Memory& memory, const Window& source, const Values& elements,
              const Window& picks, const Values& indices);

}  // namespace tilewright::interpreter
