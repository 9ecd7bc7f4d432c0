#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include "passes/specialize_strides.h"
#include "runtime/fork.h"
#include "targets/target.h"

namespace tilewright {

/// A program, built once for each pattern of strides that calls bring. Finding one takes no lock.
class Variants {
 public:
  Variants(const Program& program, const Backend& backend) : program_(program), backend_(backend) {}
  Variants(const Variants&) = delete;
  Variants& operator=(const Variants&) = delete;
  ~Variants() { delete newest_.load(); }

  const Executable& get(std::span<const Contiguity> contiguity) {
    const Executable* found = find(contiguity);
    return found != nullptr ? *found : build(contiguity);
  }

 private:
  struct Variant {
    std::vector<Contiguity> contiguity;
    std::unique_ptr<Executable> executable;
    std::unique_ptr<Variant> older;
  };

  [[nodiscard]] const Executable* find(std::span<const Contiguity> contiguity) const;
  const Executable& build(std::span<const Contiguity> contiguity);

  const Program& program_;
  const Backend& backend_;
  std::atomic<Variant*> newest_ = nullptr;
  LongMutex building_;
};

}  // namespace tilewright
