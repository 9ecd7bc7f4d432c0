#pragma once

#include <string>
#include <utility>
#include <vector>

#include "targets/cpu/isa.h"
#include "tilewright/program.h"

namespace tilewright::cpu {

/// One exported tw::Entry. Its expressions depend on the program's scalars alone.
struct Function {
  std::string symbol;
  Expr arena_bytes;
};

struct LaunchPlan {
  Location where;
  Exprs grid;
  /// One function, or the Cube and the Vector function of a mixed launch.
  std::vector<Function> functions;
  /// About how many cycles a block takes, as a float64.
  Expr block_cycles;
  bool signals = false;
  bool block_barriers = false;
  bool locks = false;
};

/// A program as C++ source, and all that the launcher needs to run it.
struct Module {
  std::string source;
  std::vector<LaunchPlan> launches;
  /// The Check, Signal and Print statements, by the site number that generated code reports.
  std::vector<Stmt> sites;
  /// The pairs for which Executable::runs_in_place holds.
  std::vector<std::pair<int, int>> in_place;
};

/// The program after the CPU's passes. It has the same meaning, and the interpreter runs it.
Program lower(Program program, const Isa& isa);

/// Prints a lowered program. With a `scope`, its functions are static ones of the namespace
/// tw::SCOPE, so that many programs can share a source file.
Module emit(const Program& lowered, const Isa& isa, const std::string& scope = "");

}  // namespace tilewright::cpu
