#include "ir/text.h"
#include "runtime/cache.h"
#include "runtime/openmp.h"
#include "runtime/parallel.h"
#include "targets/cpu/toolchain.h"
#include "tilewright/host.h"

namespace tilewright {

Host describe_host() {
  Host host{.isa = cpu::host_isa().name(),
            .threads = available_threads(),
            .cache_directory = cache_directory(),
            .cache_problem = KernelCache().problem()};
  host.cache_writable = host.cache_problem.empty();
  if (const OpenMp* library = openmp()) host.openmp = library->path;
  try {
    host.compiler = join(cpu::find_compiler(), std::identity(), " ");
  } catch (const CompileError& error) {
    host.compiler_problem = error.what();
  }
  return host;
}

}  // namespace tilewright
