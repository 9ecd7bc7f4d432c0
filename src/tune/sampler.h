#pragma once

#include <vector>

#include "tilewright/tune.h"

namespace tilewright::tune {

/// Times the calls of one trial, and says when there have been enough.
class Sampler {
 public:
  Sampler(Trial trial, const SearchOptions& options)
      : trial_(std::move(trial)), options_(&options) {}

  /// Makes one call. Throws what it throws, or TuningError if it passes the timeout.
  void step();

  [[nodiscard]] bool done() const;
  /// Whether more calls could not bring it near a rival's median.
  [[nodiscard]] bool outrun_by(double rival_ms) const;
  /// Needs a sample, which either of the above implies.
  [[nodiscard]] Timing timing() const;

 private:
  Trial trial_;
  const SearchOptions* options_;
  int calls_ = 0;
  /// These two include the resets.
  double warming_ms_ = 0;
  double measuring_ms_ = 0;
  std::vector<double> samples_;
};

}  // namespace tilewright::tune
