#pragma once

#include <atomic>
#include <mutex>

namespace tilewright {

/// Whether this process is a fork of one that had already loaded Tilewright.
bool forked();

/// The one lock for short updates of shared state. `fork` waits for it, so a child never sees
/// such state half changed. It is not recursive.
std::unique_lock<std::mutex> brief_lock();

/// A lock for long work, which `fork` does not wait for: in the child it is simply free. Whatever
/// it guards must be published in one atomic step.
class LongMutex {
 public:
  void lock();
  void unlock() { holder_.store(0, std::memory_order_release); }

 private:
  /// The generation of the process that holds it, or zero.
  std::atomic<int> holder_ = 0;
};

}  // namespace tilewright
