#pragma once

#include <string>

namespace tilewright {

/// Where compiled kernels and stored winners live: $TILEWRIGHT_CACHE_DIR, else `tilewright` in
/// $XDG_CACHE_HOME or ~/.cache. It may not exist yet. Empty if the user has no home either.
std::string cache_directory();

/// What kernels are built and run with on this machine, as of now.
struct Host {
  /// The compiler's path and any arguments from CXX; if there is none, the problem says why.
  std::string compiler;
  std::string compiler_problem;
  /// Such as "avx512+bf16+int8".
  std::string isa;
  int threads = 1;
  /// The path of the OpenMP library, or empty if kernels run on one thread for want of one.
  std::string openmp;
  std::string cache_directory;
  /// If not, kernels are built anew in each process, and the problem says why.
  bool cache_writable = false;
  std::string cache_problem;
};

/// Creates the cache folder if need be. Throws ValueError for a bad TILEWRIGHT_CPU_ISA.
Host describe_host();

}  // namespace tilewright
