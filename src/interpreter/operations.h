#pragma once

#include <optional>
#include <vector>

#include "interpreter/formula.h"
#include "interpreter/memory.h"

namespace tilewright::interpreter {

/// A region, ready to be evaluated. The region must outlive it.
class RegionCode {
 public:
  RegionCode(const Region& region, Slots& slots);

  Window operator()(const Bits* variables) const;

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

  void run(Memory& memory, const Bits* variables) const;

 private:
  const TileOp* op_;
  std::vector<RegionCode> inputs_;
  RegionCode output_;
  std::optional<Formula> formula_;
  ScalarCode accumulate_;
};

}  // namespace tilewright::interpreter
