/// The signals between the three instances of a mixed block. One thread of each instance keeps the
/// counts, under a lock, so that a deadlock is seen and reported instead of hanging the device.
#pragma once

#include "cuda/team.h"

namespace tw {

enum class Signal : int { none, block_set, block_wait, subblock_barrier, finished };

/// In shared memory. It starts as zeros.
class Signals {
 public:
  /// For the whole thread block, before and between its blocks.
  TW_DEVICE void reset() {
    ptx::barrier();
    if (ptx::thread_index() == 0) *this = {};
    ptx::barrier();
  }

  /// False if the instance must stop.
  template <class Team>
  TW_DEVICE bool send(const Team& team, Signal signal, i64 id, const Grid& grid, int site) {
    team.sync();
    const int fault = team.thread() == 0 ? carry_out(team.instance(), signal, id) : kNoFault;
    if (fault != kNoFault) report(grid, site, id, fault);
    return !team.any(fault != kNoFault);
  }

 private:
  static constexpr int kNoFault = -1;

  /// What each Vector instance has yet to take from Cube, and Cube from it.
  struct Counts {
    i64 id;
    u32 to_vector[2];
    u32 to_cube[2];
  };

  __device__ int carry_out(int instance, Signal signal, i64 id) {
    int fault = kNoFault;
    lock();
    if (signal == Signal::block_set) {
      Counts* const counts = find_or_add(id);
      if (counts == nullptr) fault = kTooManyIds;
      if (counts != nullptr && instance == 0) ++counts->to_vector[0], ++counts->to_vector[1];
      if (counts != nullptr && instance != 0) ++counts->to_cube[instance - 1];
    } else if (signal == Signal::finished) {
      waits_[instance] = signal;
    } else if (signal == Signal::block_wait || instance != 0) {
      fault = wait(instance, signal, id);
    }
    unlock();
    return fault;
  }

  TW_DEVICE int wait(int instance, Signal signal, i64 id) {
    if (signal == Signal::subblock_barrier) ++barriers_[instance - 1];
    waits_[instance] = signal;
    awaited_[instance] = id;
    while (!may_go_on(instance)) {
      if (!may_go_on(0) && !may_go_on(1) && !may_go_on(2)) return kDeadlock;
      unlock();
      ptx::pause();
      lock();
    }
    waits_[instance] = Signal::none;
    if (signal == Signal::block_wait) {
      Counts* const counts = find(id);
      if (instance == 0) --counts->to_cube[0], --counts->to_cube[1];
      if (instance != 0) --counts->to_vector[instance - 1];
    }
    return kNoFault;
  }

  TW_DEVICE bool may_go_on(int instance) {
    const Signal signal = waits_[instance];
    if (signal == Signal::subblock_barrier) {
      return barriers_[2 - instance] >= barriers_[instance - 1];
    }
    if (signal != Signal::block_wait) return signal == Signal::none;
    const Counts* const counts = find(awaited_[instance]);
    if (counts == nullptr) return false;
    return instance == 0 ? counts->to_cube[0] > 0 && counts->to_cube[1] > 0
                         : counts->to_vector[instance - 1] > 0;
  }

  TW_DEVICE Counts* find(i64 id) {
    for (int i = 0; i < used_; ++i) {
      if (counts_[i].id == id) return counts_ + i;
    }
    return nullptr;
  }

  TW_DEVICE Counts* find_or_add(i64 id) {
    if (Counts* const known = find(id)) return known;
    for (int i = 0; i < kSignalIds; ++i) {
      Counts& spare = counts_[i];
      if ((spare.to_vector[0] | spare.to_vector[1] | spare.to_cube[0] | spare.to_cube[1]) != 0) {
        continue;
      }
      spare.id = id;
      if (i == used_) ++used_;
      return &spare;
    }
    return nullptr;
  }

  TW_DEVICE void lock() {
    while (ptx::compare_and_swap(&locked_, 0U, 1U) != 0) ptx::pause();
    ptx::fence_block();
  }

  TW_DEVICE void unlock() {
    ptx::fence_block();
    ptx::compare_and_swap(&locked_, 1U, 0U);
  }

  u32 locked_;
  int used_;
  Signal waits_[3];
  i64 awaited_[3];
  i64 barriers_[2];
  Counts counts_[kSignalIds];
};

static_assert(sizeof(Signals) <= kSignalBytes);

}  // namespace tw
