#pragma once

#include <map>
#include <string>

#include "runtime/files.h"
#include "tilewright/gemm.h"
#include "tilewright/tune.h"

namespace tilewright::tune {

/// The timings of a search that may be interrupted, a line for each, in the cache directory. One
/// that cannot be read or written only costs the time to measure again.
class Journal {
 public:
  Journal(const gemm::Problem& problem, int device);

  /// By the names of the candidates.
  [[nodiscard]] std::map<std::string, Timing> read() const;
  void add(const std::string& name, const Timing& timing) const;
  void remove() const;

 private:
  Path path_;
};

}  // namespace tilewright::tune
