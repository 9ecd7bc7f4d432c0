#pragma once

#include <unordered_map>

#include "check/setting.h"

namespace tilewright::checker {

/// Looks at each operand by itself: a copy that is clipped, a start that is not aligned, and bursts
/// that are too short. Also reports a grid that leaves cores idle.
class Copies final : public Observer {
 public:
  Copies(const Setting& setting, Findings& findings) : setting_(setting), findings_(findings) {}

  void begin_launch(const Scene& scene) override;
  void end_launch() override;
  void operate(State& state, const Operands& operands, const Values* result) override;

 private:
  /// What one statement has moved from or to tensors.
  struct Traffic {
    double bursts = 0;
    double bytes = 0;
  };

  void inspect_tensor(const State& state, const Window& window, bool written);
  void inspect_tile(const State& state, const Window& window, Space space, const Route& route);
  void report_idle_cores(double bytes);

  const Setting& setting_;
  Findings& findings_;
  const Scene* scene_ = nullptr;
  std::unordered_map<const Stmt*, Traffic> traffic_;
};

}  // namespace tilewright::checker
