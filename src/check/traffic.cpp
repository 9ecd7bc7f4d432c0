#include "check/traffic.h"

#include <algorithm>

namespace tilewright::checker {
namespace {

double bytes_of(const Array& array) {
  return static_cast<double>(array.cells()) * size_of(array.buffer->dtype);
}

}  // namespace

void Traffic::begin_launch(const Scene& scene) {
  scene_ = &scene;
  flows.emplace_back(scene.arrays.size());
  written_.resize(std::max(written_.size(), scene.arrays.size()));
}

void Traffic::operate(State&, const Operands& operands, const Values*) {
  for (const Window& input : operands.inputs) count(input, false);
  count(operands.output, true);
}

void Traffic::count(const Window& window, bool written) {
  const Array& array = scene_->arrays[window.array];
  if (array.buffer->space != Space::global) return;
  const double bytes =
      static_cast<double>(interpreter::Inside(window, array).cells) * size_of(array.buffer->dtype);
  Flow& flow = written ? flows.back()[window.array].stores : flows.back()[window.array].loads;
  flow.bytes += bytes;
  const auto cache = static_cast<double>(setting_.chip.shared_cache);
  // What was just written is in the cache, in whatever pieces it is read.
  if (!written && written_[window.array] > 0 && written_[window.array] < cache / 2) return;

  constexpr std::uint64_t kMixer = 0x9e3779b97f4a7c15;
  std::uint64_t key = 2 * window.array + (written ? 1 : 0);
  for (const std::int64_t index : window.origin) key = ((key ^ (key >> 29)) * kMixer) + index;
  const auto [entry, fresh] = entries_.try_emplace(key, entered_);
  const bool held = !fresh && entered_ - entry->second < cache;
  entry->second = entered_;
  if (held) return;
  entered_ += bytes;
  flow.missed += bytes;
  if (written) written_[window.array] += bytes;
}

void Traffic::end_launch() {
  // Regions that overlap have been counted as if they did not.
  double footprint = 0;
  std::vector<Flows>& launch = flows.back();
  for (std::size_t i = 0; i < launch.size(); ++i) {
    footprint +=
        std::min(launch[i].loads.missed + launch[i].stores.missed, bytes_of(scene_->arrays[i]));
  }
  if (footprint > static_cast<double>(setting_.chip.shared_cache)) return;
  for (std::size_t i = 0; i < launch.size(); ++i) {
    launch[i].loads.missed = std::min(launch[i].loads.missed, bytes_of(scene_->arrays[i]));
    launch[i].stores.missed = 0;
  }
}

}  // namespace tilewright::checker
