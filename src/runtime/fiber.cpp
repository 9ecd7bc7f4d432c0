#include "runtime/fiber.h"

#include <sys/mman.h>

#include <array>
#include <cstdint>
#include <new>
#include <utility>

#include "runtime/fork.h"

namespace tilewright {
namespace {

constexpr std::size_t kStackBytes = std::size_t{256} << 10;
/// A whole number of pages on every system.
constexpr std::size_t kGuardBytes = std::size_t{64} << 10;

std::array<char*, 256> spare_stacks;
std::size_t spare_count = 0;

char* take_stack() {
  if (const auto lock = brief_lock(); spare_count > 0) return spare_stacks[--spare_count];
  void* guard = mmap(nullptr, kGuardBytes + kStackBytes, PROT_NONE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
  if (guard == MAP_FAILED) throw std::bad_alloc();
  char* stack = static_cast<char*>(guard) + kGuardBytes;
  if (mprotect(stack, kStackBytes, PROT_READ | PROT_WRITE) != 0) {
    munmap(guard, kGuardBytes + kStackBytes);
    throw std::bad_alloc();
  }
  return stack;
}

void give_stack(char* stack) {
  if (const auto lock = brief_lock(); spare_count < spare_stacks.size()) {
    spare_stacks[spare_count++] = stack;
    return;
  }
  munmap(stack - kGuardBytes, kGuardBytes + kStackBytes);
}

}  // namespace

Fiber::Fiber(std::function<void()> function)
    : function_(std::move(function)), stack_(take_stack()) {}

Fiber::~Fiber() { give_stack(stack_); }

void Fiber::resume() {
  if (!std::exchange(paused_, false)) {
    getcontext(&own_);
    own_.uc_stack.ss_sp = stack_;
    own_.uc_stack.ss_size = kStackBytes;
    own_.uc_link = &caller_;
    // makecontext passes only ints.
    const auto self = reinterpret_cast<std::uint64_t>(this);
    makecontext(&own_, reinterpret_cast<void (*)()>(enter), 2, static_cast<unsigned>(self >> 32),
                static_cast<unsigned>(self));
  }
  swapcontext(&caller_, &own_);
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void Fiber::pause() {
  paused_ = true;
  swapcontext(&own_, &caller_);
}

void Fiber::enter(unsigned high, unsigned low) {
  auto* self = reinterpret_cast<Fiber*>(std::uint64_t{high} << 32 | low);
  try {
    self->function_();
  } catch (...) {
    self->failure_ = std::current_exception();
  }
}

}  // namespace tilewright
