#pragma once

#include <unordered_map>
#include <vector>

#include "check/setting.h"

namespace tilewright::checker {

/// Counts what each launch moves from and to each tensor, and estimates how much of it misses L2.
/// The cache starts empty, and forgets the oldest of what it holds.
class Traffic final : public Observer {
 public:
  struct Flow {
    double bytes = 0;
    double missed = 0;

    [[nodiscard]] double missed_share() const { return bytes > 0 ? missed / bytes : 0; }
  };
  struct Flows {
    Flow loads;
    Flow stores;
  };

  explicit Traffic(const Setting& setting) : setting_(setting) {}

  void begin_launch(const Scene& scene) override;
  void end_launch() override;
  void operate(State& state, const Operands& operands, const Values* result) override;

  /// By launch and array.
  std::vector<std::vector<Flows>> flows;

 private:
  void count(const Window& window, bool written);

  const Setting& setting_;
  const Scene* scene_ = nullptr;
  /// The bytes that have entered the cache, and by region how many had when it last did.
  double entered_ = 0;
  std::unordered_map<std::uint64_t, double> entries_;
  /// By array: how much of it has been written.
  std::vector<double> written_;
};

}  // namespace tilewright::checker
