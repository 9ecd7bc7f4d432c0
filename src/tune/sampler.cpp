#include "tune/sampler.h"

#include <algorithm>

#include "ir/text.h"

namespace tilewright::tune {
namespace {

constexpr int kMostWarmups = 10;
constexpr std::size_t kFewestSamples = 3;
constexpr std::size_t kMostSamples = 300;
/// A call this long is not an accident of the scheduler, so one is evidence enough.
constexpr double kLongCallMs = 50;

}  // namespace

void Sampler::step() {
  const double before_reset = options_->clock();
  if (trial_.reset) trial_.reset();
  const double start = options_->clock();
  const double own_ms = trial_.time ? trial_.time() : 0;
  if (!trial_.time) trial_.run();
  const double end = options_->clock();
  if (end - start > options_->timeout_s * 1e3) {
    throw TuningError(
        cat("a call took ", (end - start) / 1e3, " s, and the timeout is ", options_->timeout_s));
  }
  warming_ms_ += end - before_reset;
  if (++calls_ <= kMostWarmups && warming_ms_ < options_->warmup_ms) return;
  measuring_ms_ += end - before_reset;
  samples_.push_back(trial_.time ? own_ms : end - start);
}

bool Sampler::done() const {
  if (samples_.size() >= kMostSamples) return true;
  if (samples_.size() >= kFewestSamples) return measuring_ms_ >= options_->measure_ms;
  return !samples_.empty() && measuring_ms_ >= 10 * std::max(options_->measure_ms, kLongCallMs);
}

bool Sampler::outrun_by(double rival_ms) const {
  if (samples_.empty()) return false;
  // Noise only adds time, so the fastest call is the fair one to judge by.
  const double fastest = *std::min_element(samples_.begin(), samples_.end());
  if (samples_.size() >= kFewestSamples) return fastest > 1.5 * rival_ms;
  return fastest > kLongCallMs && fastest > 3 * rival_ms;
}

Timing Sampler::timing() const {
  std::vector<double> sorted = samples_;
  std::sort(sorted.begin(), sorted.end());
  const std::size_t last = sorted.size() - 1;
  const double median = (sorted[last / 2] + sorted[last - last / 2]) / 2;
  const double range = sorted[last - last / 4] - sorted[last / 4];
  return {median, median > 0 ? range / median : 0, static_cast<int>(sorted.size())};
}

Timing measure(const Trial& trial, const SearchOptions& options) {
  Sampler sampler(trial, options);
  while (!sampler.done()) sampler.step();
  return sampler.timing();
}

}  // namespace tilewright::tune
