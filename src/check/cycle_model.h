#pragma once

#include <cstdint>

#include "interpreter/window.h"
#include "tilewright/architecture.h"

namespace tilewright::checker {

/// One copy between a tensor and a tile: runs of adjacent bytes, all of one length.
struct Bursts {
  static Bursts of(const interpreter::Window& window, const interpreter::Array& tensor);

  [[nodiscard]] double bytes() const { return count * length; }
  /// The bytes that an engine could have moved in the time that these take.
  [[nodiscard]] double effort(const Architecture& chip) const;

  double count = 0;
  double length = 0;
};

/// How long each kind of instruction holds its pipe on an Ascend chip, in cycles. The rates of the
/// copies and of the matrix unit are fitted to published timings; the rest are guesses.
class CycleModel {
 public:
  /// `cores` copy at the same time, and share the bandwidth of memory.
  CycleModel(const Architecture& chip, double cores) : chip_(chip), cores_(cores) {}

  /// `missed` is the share of the bytes that L2 does not hold.
  [[nodiscard]] double load(const Bursts& bursts, double missed) const;
  [[nodiscard]] double store(const Bursts& bursts) const;
  [[nodiscard]] double fixpipe(const Bursts& bursts) const;
  /// How long the same copy takes of this core's share of memory.
  [[nodiscard]] double memory(const Bursts& bursts, double missed) const;

  /// From L1 to L0A or L0B.
  [[nodiscard]] double feed(double bytes) const { return bytes / chip_.npu.operand_rate; }
  /// One instruction of the matrix unit.
  [[nodiscard]] double multiply(double m, double n, double k, DType dtype) const;
  /// `passes` over cells of `width` bytes.
  [[nodiscard]] double vector(double cells, int width, int passes) const;
  [[nodiscard]] static double scalar(bool in_tensor) { return in_tensor ? 50 : 10; }

  [[nodiscard]] double microseconds(double cycles) const { return cycles / chip_.clock_ghz / 1e3; }

 private:
  [[nodiscard]] double memory_share() const;

  const Architecture& chip_;
  double cores_;
};

}  // namespace tilewright::checker
