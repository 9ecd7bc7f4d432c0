#include "tilewright/profile.h"

#include "check/timeline.h"

namespace tilewright {

Profile profile(const Kernel& kernel, std::span<const Argument> arguments, const Architecture& chip,
                std::size_t most_spans) {
  using namespace checker;
  Setting setting(kernel, arguments, chip);
  // Blocks that run together share their misses, so those are counted before any copy is timed.
  Traffic traffic(setting);
  setting.run(std::array<Observer*, 1>{&traffic});
  Timeline timeline(setting, traffic, most_spans);
  setting.run(std::array<Observer*, 1>{&timeline});
  return timeline.finish();
}

}  // namespace tilewright
