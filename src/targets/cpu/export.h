#pragma once

#include <string>
#include <vector>

#include "passes/specialize_strides.h"
#include "targets/cpu/isa.h"

namespace tilewright::cpu {

/// A program as C++ that needs only tiles/cpu, tiles/standalone and OpenMP.
struct ExportedFunction {
  /// Defines `const char* tw::NAME::run(...)`, which returns null or else what went wrong. Several
  /// may be joined into one file.
  std::string source;
  /// What `run` takes, in order: the program's parameters, and then its sizes that are symbols. A
  /// tensor is a pointer. Unless it is dense or has a layout of its own, "NAME_strides" follows,
  /// which points to a stride for each dimension.
  std::vector<std::string> parameters;
};

/// `contiguity` is as for `specialize_strides`, and `name` is an identifier. The function checks no
/// arguments, and no written tensor may overlap another. Throws CompileError for a program that
/// prints or has mixed launches or signals, as those need the runtime.
ExportedFunction export_function(const Program& program, const std::vector<Contiguity>& contiguity,
                                 const std::string& name, const Isa& isa);

}  // namespace tilewright::cpu
