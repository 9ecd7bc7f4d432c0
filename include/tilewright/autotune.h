#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tilewright/compare.h"
#include "tilewright/kernel.h"
#include "tilewright/tune.h"
#include "tilewright/winners.h"

namespace tilewright::tune {

/// One of several kernels that are meant to compute the same thing.
struct Config {
  /// Unique among them; the store records it.
  std::string name;
  std::optional<Kernel> kernel;
  /// Why there is no kernel.
  std::string problem = {};
};

/// What kernels are tried on. Whatever they or the reference write to it is undone.
struct Workload {
  using Results = std::vector<std::optional<TensorView>>;

  std::vector<Argument> arguments;
  /// Optional. Returns what is expected of the outputs, or of all that the kernel writes in the
  /// order of its parameters, with no value for a tensor that does not matter. Or it returns none
  /// and writes the arguments as the kernel should. The views must last until it is called again.
  std::function<Results()> reference = {};
  /// Optional: judges the outputs, or else the written arguments, in place of the comparison with
  /// the reference. It throws to reject them.
  std::function<void(const std::vector<Tensor>&)> check = {};
  /// Keeps the arguments' memory alive.
  std::shared_ptr<void> owner = {};
};

struct TuningProblem {
  /// For people to read in the store.
  std::string name;
  std::vector<Config> configs;
  /// Makes the workload for a config. Those with the same parameters share one, unless
  /// `workload_per_config` is set.
  std::function<Workload(int config)> workload;
  bool workload_per_config = false;
  Tolerance tolerance = {};
  bool skip_check = false;
};

struct TuningResult : SearchResult {
  std::optional<double> reference_ms;
  /// Whether the winner came from the store. The others are then untried.
  bool stored = false;
  /// Whether there was neither a reference nor another config to compare the winner with.
  bool unchecked = false;
};

/// The fastest config that computes the right results: the stored winner if it still does, or else
/// that of a new search, which is stored. Throws TuningError if there is none.
///
/// A config also fails if it never writes a cell that should not be zero, whatever the tolerance.
/// With no reference, such configs aside, all must agree: a vote could elect a shared mistake.
TuningResult autotune(const TuningProblem& problem, WinnerStore& store,
                      const SearchOptions& options = {});

}  // namespace tilewright::tune
