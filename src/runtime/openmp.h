#pragma once

#include <string>

namespace tilewright {

/// The few entry points that we need of an OpenMP library. GNU, LLVM and Intel all export them.
struct OpenMp {
  std::string path;
  void (*parallel)(void (*work)(void*), void* data, unsigned threads, unsigned flags) = nullptr;
  int (*max_threads)() = nullptr;
  int (*thread_number)() = nullptr;
  int (*team_size)() = nullptr;
  int (*in_parallel)() = nullptr;
};

/// The library that the process already uses, so that one pool of threads serves PyTorch and us;
/// otherwise the system's. The choice is made again whenever more libraries have been loaded.
/// Null if there is none, or after `fork`, where libgomp would wait for threads that are gone.
const OpenMp* openmp();

}  // namespace tilewright
