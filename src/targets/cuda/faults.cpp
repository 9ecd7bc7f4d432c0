#include "targets/cuda/faults.h"

#include <atomic>
#include <map>

#include "ir/text.h"
#include "ir/tile_ops.h"
#include "runtime/fork.h"

namespace tilewright::cuda {
namespace {

/// Guarded by the brief lock, and never destroyed.
struct Registry {
  std::vector<Stmt> sites;
  std::map<int, Session::Mapping> records;
};

Registry& registry() {
  static auto& all = *new Registry;
  return all;
}

std::string message_of(const Stmt& site, const tw::Fault& fault) {
  if (const auto* check = site.as<Check>()) return fault_message(*check, fault.index, fault.extent);
  if (fault.extent == tw::kTooManyIds) {
    return cat("on a CUDA device, at most ", tw::kSignalIds,
               " ids may have signals that nobody has taken yet");
  }
  const SignalKind kind = site.as<Signal>()->kind;
  return cat(
      "deadlock: every unfinished instance of a block waits, this one ",
      kind == SignalKind::block_wait ? cat("for signal ", fault.index) : cat("at a ", name(kind)));
}

}  // namespace

std::int64_t register_sites(const std::vector<Stmt>& sites) {
  const auto lock = brief_lock();
  std::vector<Stmt>& all = registry().sites;
  all.insert(all.end(), sites.begin(), sites.end());
  return std::ssize(all) - std::ssize(sites);
}

tw::Fault* fault_record(const Session& session) {
  const int device = session.queue().device;
  auto lock = brief_lock();
  if (!registry().records.contains(device)) {
    lock.unlock();
    const Session::Mapping mapping = session.map_host_memory(sizeof(tw::Fault));
    lock.lock();
    registry().records.emplace(device, mapping);
  }
  return static_cast<tw::Fault*>(registry().records.at(device).on_device);
}

void raise_fault(int device) {
  const auto lock = brief_lock();
  for (const auto& [owner, mapping] : registry().records) {
    auto& record = *static_cast<tw::Fault*>(mapping.on_host);
    if ((device >= 0 && owner != device) || std::atomic_ref(record.ready).load() == 0) continue;
    const tw::Fault fault = record;
    std::atomic_ref(record.ready).store(0);
    std::atomic_ref(record.claimed).store(0);
    const Stmt& site = registry().sites.at(fault.site);
    throw KernelError(message_of(site, fault), site.where);
  }
}

}  // namespace tilewright::cuda
