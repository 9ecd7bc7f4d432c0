#pragma once

#include <concepts>

namespace tilewright {

template <class Signature>
class FunctionRef;

/// A borrowed callable. Unlike std::function, it never allocates.
template <class... Parameters>
class FunctionRef<void(Parameters...)> {
 public:
  template <std::invocable<Parameters...> Callable>
  FunctionRef(const Callable& callable)
      : callable_(&callable), call_([](const void* target, Parameters... arguments) {
          (*static_cast<const Callable*>(target))(arguments...);
        }) {}

  void operator()(Parameters... arguments) const { call_(callable_, arguments...); }

 private:
  const void* callable_;
  void (*call_)(const void*, Parameters...);
};

}  // namespace tilewright
