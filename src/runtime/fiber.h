#pragma once

#include <ucontext.h>

#include <exception>
#include <functional>

namespace tilewright {

/// A function with a stack of its own, so that it can pause at any depth.
class Fiber {
 public:
  /// Throws std::bad_alloc.
  explicit Fiber(std::function<void()> function);
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;
  /// It must not be paused.
  ~Fiber();

  /// Runs until the function pauses or ends, and rethrows what it throws. Unless it is paused,
  /// it starts afresh. Any thread may call this.
  void resume();
  /// Called by the function: returns from `resume`.
  void pause();
  [[nodiscard]] bool paused() const { return paused_; }

 private:
  static void enter(unsigned high, unsigned low);

  std::function<void()> function_;
  char* stack_;
  bool paused_ = false;
  std::exception_ptr failure_;
  ucontext_t own_;
  ucontext_t caller_;
};

}  // namespace tilewright
