#pragma once

#include <string>
#include <vector>

#include "runtime/cuda_driver.h"
#include "targets/cuda/alignment.h"
#include "tilewright/program.h"

namespace tilewright::cuda {

/// One __global__ function, whose parameters tiles/cuda/abi.h describes.
struct LaunchPlan {
  Location where;
  std::string symbol;
  Exprs grid;
  int threads = 0;
  std::int64_t shared_bytes = 0;
  /// The tiles of each instance that lie in global memory. Unless all are zero, a thread block runs
  /// many blocks. These expressions depend on the program's scalars alone.
  Exprs scratch_bytes;
};

/// A program as CUDA source, and all that the launcher needs to run it.
struct Module {
  std::string source;
  std::vector<LaunchPlan> launches;
  /// The Check and Signal statements, by the site number that generated code reports.
  std::vector<Stmt> sites;
};

/// The program after the GPU's passes. It has the same meaning, and the interpreter runs it.
/// Throws CompileError at a statement that a GPU cannot run.
Program lower(Program program, const Gpu& gpu);

/// Maps a lowered program onto threads, and prints it.
Module emit(const Program& lowered, const Gpu& gpu, const Alignment& alignment);

/// The source of a program, for tensors that are as aligned as can be.
std::string source_for(const Program& program, const Gpu& gpu);

/// "NVRTC 13.0 from" and its path. Throws CompileError if there is none.
std::string describe_compiler();

}  // namespace tilewright::cuda
