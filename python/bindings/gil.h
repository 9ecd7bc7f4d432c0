#pragma once

#include <Python.h>
#include <unistd.h>

namespace tilewright::python {

/// Lets other Python threads run while it lives.
class WithoutGil {
 public:
  WithoutGil() : state_(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil() { reacquire(state_); }

 private:
  /// At exit, Python before 3.14 unwinds a daemon thread that asks for the GIL, which would abort
  /// the process at the first destructor. The thread sleeps instead, as it does in later versions.
  [[gnu::noinline]] static void reacquire(PyThreadState* state) {
    struct SleepIfUnwound {
      bool returned = false;
      ~SleepIfUnwound() {
        if (returned) return;
        for (;;) pause();
      }
    } guard;
    PyEval_RestoreThread(state);
    guard.returned = true;
  }

  PyThreadState* state_;
};

}  // namespace tilewright::python
