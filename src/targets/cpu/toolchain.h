#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runtime/cache.h"
#include "targets/cpu/isa.h"

namespace tilewright::cpu {

/// The command that runs the host's C++ compiler: CXX, which may hold arguments, or else the first
/// of c++, g++ and clang++ on the PATH. Throws CompileError, saying what to install.
std::vector<std::string> find_compiler();

/// The flags that generated code relies on, apart from those for the standard and for linking.
std::vector<std::string> code_flags(const Isa& isa);

/// Compiles generated code, unless the cache has it, and loads it. Throws CompileError.
std::unique_ptr<Library> load_source(const std::string& source, const Isa& isa);

}  // namespace tilewright::cpu
