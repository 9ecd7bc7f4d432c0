#include "runtime/proofs.h"

#include <algorithm>

#include "runtime/fork.h"

namespace tilewright {
namespace {

constexpr std::size_t kMaxRemembered = 1024;
/// At worst, a proof then costs about as much as clearing the tensor a few times.
constexpr std::int64_t kBytesPerStep = 64;
constexpr std::int64_t kMinSteps = 1000;
constexpr std::int64_t kMaxSteps = std::int64_t{1} << 23;

}  // namespace

Coverage Proofs::look_up(int tensor, std::int64_t bytes, std::span<const Bits> scalars) {
  Known& known = tensors_[tensor];
  auto lock = brief_lock();
  if (!known.dry_run) {
    lock.unlock();
    auto dry_run = std::make_shared<const DryRun>(program_, program_.tensors()[tensor]);
    lock.lock();
    if (!known.dry_run) known.dry_run = std::move(dry_run);
  }
  const DryRun& dry_run = *known.dry_run;

  thread_local std::vector<Bits> key;
  key.clear();
  for (const int scalar : dry_run.scalars_used()) key.push_back(scalars[scalar]);
  if (const auto found = known.results.find(key); found != known.results.end())
    return found->second;

  lock.unlock();
  const Coverage result = dry_run(scalars, std::clamp(bytes / kBytesPerStep, kMinSteps, kMaxSteps));
  lock.lock();
  if (known.results.size() == kMaxRemembered) known.results.clear();
  return known.results[key] = result;
}

}  // namespace tilewright
