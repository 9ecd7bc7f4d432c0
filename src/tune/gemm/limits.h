#pragma once

#include <map>

#include "tilewright/dtype.h"

namespace tilewright::tune {

/// What the threads of this CPU can do at best. Each figure is measured when first asked for.
class CpuLimits {
 public:
  /// The longer of the times for so many operations on a dtype, and for so many bytes of memory.
  double milliseconds(DType dtype, double operations, double bytes);

 private:
  std::map<DType, double> operations_per_ms_;
  double bytes_per_ms_ = 0;
};

}  // namespace tilewright::tune
