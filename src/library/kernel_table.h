#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "runtime/fork.h"
#include "tilewright/kernel.h"

namespace tilewright {

/// Kernels by key, each made at its first use and kept for good. Safe across threads and `fork`.
/// The search is linear, so it suits the few dozen kernels that a process uses of one operator.
template <class Key>
class KernelTable {
 public:
  /// `make` returns a Kernel. Threads that race may each call it, and all get the same result.
  template <class Make>
  const Kernel& get(const Key& key, const Make& make) {
    auto lock = brief_lock();
    if (const Kernel* known = find(key)) return *known;
    lock.unlock();
    auto made = std::make_unique<Kernel>(make());
    lock.lock();
    if (const Kernel* known = find(key)) return *known;
    // Never freed: a daemon thread may still be running it when static objects are destroyed.
    return *rows_->emplace_back(key, std::move(made)).second;
  }

 private:
  const Kernel* find(const Key& key) const {
    for (const auto& [known, kernel] : *rows_) {
      if (known == key) return kernel.get();
    }
    return nullptr;
  }

  using Rows = std::vector<std::pair<Key, std::unique_ptr<Kernel>>>;
  Rows* rows_ = new Rows;
};

}  // namespace tilewright
