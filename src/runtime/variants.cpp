#include "runtime/variants.h"

#include <algorithm>

namespace tilewright {

const Executable* Variants::find(std::span<const Contiguity> contiguity) const {
  for (const Variant* variant = newest_; variant != nullptr; variant = variant->older.get()) {
    if (std::equal(contiguity.begin(), contiguity.end(), variant->contiguity.begin())) {
      return variant->executable.get();
    }
  }
  return nullptr;
}

const Executable& Variants::build(std::span<const Contiguity> contiguity) {
  const std::lock_guard lock(building_);
  if (const Executable* built_meanwhile = find(contiguity)) return *built_meanwhile;
  auto variant = std::make_unique<Variant>();
  variant->contiguity.assign(contiguity.begin(), contiguity.end());
  variant->executable = backend_.build(specialize_strides(program_, variant->contiguity));
  variant->older.reset(newest_);
  newest_ = variant.release();
  return *newest_.load()->executable;
}

}  // namespace tilewright
