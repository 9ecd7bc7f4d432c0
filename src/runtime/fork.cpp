#include "runtime/fork.h"

#include <pthread.h>
#include <unistd.h>

namespace tilewright {
namespace {

std::mutex brief_mutex;
/// One more in each forked child.
int generation = 1;

[[maybe_unused]] const int kRegistered =
    pthread_atfork([] { brief_mutex.lock(); }, [] { brief_mutex.unlock(); },
                   [] {
                     ++generation;
                     brief_mutex.unlock();
                   });

}  // namespace

bool forked() { return generation > 1; }

std::unique_lock<std::mutex> brief_lock() { return std::unique_lock(brief_mutex); }

void LongMutex::lock() {
  while (holder_.exchange(generation, std::memory_order_acquire) == generation) usleep(500);
}

}  // namespace tilewright
