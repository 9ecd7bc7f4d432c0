#include "runtime/openmp.h"

#include <dlfcn.h>
#include <link.h>

#include <atomic>
#include <fstream>
#include <initializer_list>
#include <list>
#include <optional>
#include <sstream>
#include <string_view>

#include "runtime/fork.h"

namespace tilewright {
namespace {

/// Grows with each library that the process loads.
unsigned long long load_count() {
  unsigned long long count = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* library, std::size_t, void* out) {
        *static_cast<unsigned long long*>(out) = library->dlpi_adds;
        return 1;
      },
      &count);
  return count;
}

/// The first loaded library whose file name has one of these prefixes. It stays loaded.
void* loaded_library(std::initializer_list<std::string_view> prefixes) {
  std::list<std::string> paths;
  dl_iterate_phdr(
      [](dl_phdr_info* library, std::size_t, void* out) {
        static_cast<std::list<std::string>*>(out)->emplace_back(library->dlpi_name);
        return 0;
      },
      &paths);
  for (const std::string& path : paths) {
    const std::string_view file = std::string_view(path).substr(path.rfind('/') + 1);
    for (const std::string_view prefix : prefixes) {
      if (file.starts_with(prefix)) return dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    }
  }
  return nullptr;
}

void* loaded_openmp() { return loaded_library({"libgomp", "libomp.", "libomp-", "libiomp"}); }

template <class Function>
bool resolve(void* scope, const char* symbol, Function*& function) {
  void* address = dlsym(scope, symbol);
  if (address != nullptr) function = reinterpret_cast<Function*>(address);
  return address != nullptr;
}

std::optional<OpenMp> openmp_in(void* scope) {
  OpenMp found;
  Dl_info library{};
  if (!resolve(scope, "GOMP_parallel", found.parallel) ||
      !resolve(scope, "omp_get_max_threads", found.max_threads) ||
      !resolve(scope, "omp_get_thread_num", found.thread_number) ||
      !resolve(scope, "omp_get_num_threads", found.team_size) ||
      !resolve(scope, "omp_in_parallel", found.in_parallel) ||
      dladdr(reinterpret_cast<void*>(found.parallel), &library) == 0) {
    return std::nullopt;
  }
  found.path = library.dli_fname;
  return found;
}

std::optional<OpenMp> discover() {
  void* torch = loaded_library({"libtorch_cpu."});
  std::optional<OpenMp> found = openmp_in(RTLD_DEFAULT);
  if (!found && torch != nullptr) found = openmp_in(torch);
  if (!found) {
    void* library = loaded_openmp();
    if (library == nullptr) library = dlopen("libgomp.so.1", RTLD_NOW | RTLD_LOCAL);
    if (library != nullptr) found = openmp_in(library);
  }
  // OpenMP keeps its count per thread. at::get_num_threads carries PyTorch's to the calling one.
  if (found && torch != nullptr) resolve(torch, "_ZN2at15get_num_threadsEv", found->max_threads);
  return found;
}

/// Whether the process was forked, with OpenMP loaded, before we were there to see it.
bool inherited_openmp() {
  constexpr unsigned long kForkedWithoutExec = 0x40;
  std::string status;
  std::getline(std::ifstream("/proc/self/stat"), status);
  std::istringstream fields(status.substr(status.rfind(')') + 1));
  std::string skipped;
  for (int i = 0; i < 6; ++i) fields >> skipped;
  unsigned long flags = 0;
  fields >> flags;
  return (flags & kForkedWithoutExec) != 0 && loaded_openmp() != nullptr;
}

const bool kInherited = inherited_openmp();

std::atomic<unsigned long long> chosen_at = 0;
std::atomic<const OpenMp*> chosen = nullptr;

}  // namespace

const OpenMp* openmp() {
  if (kInherited || forked()) return nullptr;
  const unsigned long long loads = load_count();
  if (loads != chosen_at) {
    const std::optional<OpenMp> found = discover();
    const auto lock = brief_lock();
    const OpenMp* old = chosen;
    // Other threads may still be using the old choice, so it is never freed.
    if (found && (old == nullptr || old->parallel != found->parallel ||
                  old->max_threads != found->max_threads)) {
      chosen = new OpenMp(*found);
    }
    chosen_at = loads;
  }
  return chosen;
}

}  // namespace tilewright
