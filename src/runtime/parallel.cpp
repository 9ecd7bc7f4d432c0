#include "runtime/parallel.h"

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <exception>
#include <mutex>

#include "runtime/inline_array.h"
#include "runtime/openmp.h"

namespace tilewright {
namespace {

class Loop {
 public:
  Loop(const OpenMp& library, std::int64_t count, int threads, bool balanced, RangeBody body)
      : library_(library), body_(body), threads_(threads), balanced_(balanced), shares_(threads) {
    const auto boundary = [&](int i) {
      return count / threads * i + std::min<std::int64_t>(i, count % threads);
    };
    for (int i = 0; i < threads; ++i) {
      shares_[i].next = boundary(i);
      shares_[i].end = boundary(i + 1);
    }
    smallest_range_ = balanced ? std::max<std::int64_t>(1, count / threads / 32) : count;
    fegetmode(&mode_);
  }

  void run() {
    // Always the whole team: libgomp ends and restarts threads when the size changes.
    library_.parallel([](void* self) { static_cast<Loop*>(self)->work(); }, this, 0, 0);
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  struct alignas(64) Share {
    std::int64_t next;
    std::int64_t end;
  };

  void work() {
    const int self = library_.thread_number();
    if (self >= threads_) return;
    femode_t own;
    fegetmode(&own);
    fesetmode(&mode_);
    // The team may be smaller than was asked for.
    const int stride = balanced_ ? 1 : library_.team_size();
    for (int i = self; i < (balanced_ ? self + threads_ : threads_); i += stride) {
      drain(shares_[i % threads_]);
    }
    fesetmode(&own);
  }

  /// Ranges shrink towards the end of a share, so that uneven items still finish together.
  void drain(Share& share) {
    const std::atomic_ref next(share.next);
    for (std::int64_t first = next; first < share.end && first < failed_at_; first = next) {
      const std::int64_t last =
          std::min(share.end, first + std::max(smallest_range_, (share.end - first) / 4));
      if (!next.compare_exchange_weak(first, last)) continue;
      try {
        body_(first, last);
      } catch (...) {
        const std::lock_guard lock(failure_mutex_);
        if (first < failed_at_) {
          failed_at_ = first;
          failure_ = std::current_exception();
        }
      }
    }
  }

  const OpenMp& library_;
  RangeBody body_;
  int threads_;
  bool balanced_;
  std::int64_t smallest_range_;
  femode_t mode_;
  std::atomic<std::int64_t> failed_at_ = INT64_MAX;
  std::mutex failure_mutex_;
  std::exception_ptr failure_;
  InlineArray<Share, 64> shares_;
};

}  // namespace

int available_threads() {
  const OpenMp* library = openmp();
  return library == nullptr || library->in_parallel() != 0 ? 1 : library->max_threads();
}

void parallel_for(std::int64_t count, Workers workers, RangeBody body) {
  const int threads = workers.threads;
  if (const OpenMp* library = threads > 1 && count > 1 ? openmp() : nullptr) {
    Loop(*library, count, static_cast<int>(std::min<std::int64_t>(threads, count)),
         workers.balanced, body)
        .run();
  } else if (count > 0) {
    body(0, count);
  }
}

}  // namespace tilewright
