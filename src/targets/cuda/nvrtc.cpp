// Compiles CUDA source with NVRTC, which is loaded when it is first needed.

#include <dlfcn.h>

#include "ir/text.h"
#include "runtime/cache.h"
#include "runtime/fork.h"
#include "targets/cuda/module.h"
#include "targets/embedded_tiles.h"
#include "tilewright/cuda.h"

namespace tilewright::cuda {
namespace {

constexpr int kOldestArchitecture = 80;
constexpr int kNewestMajor = 13;
constexpr int kOldestMajor = 12;
constexpr std::size_t kMaxShownLog = 4000;

std::vector<std::string>& folders() {
  static auto& all = *new std::vector<std::string>{"", "/usr/local/cuda/lib64/"};
  return all;
}

/// A driver runs the cubins of its own major version and of older ones.
int newest_usable_major() {
  try {
    return std::min(driver_version() / 1000, kNewestMajor);
  } catch (const CompileError&) {
    return kNewestMajor;
  }
}

void* open_library() {
  const std::string chosen = environment("TILEWRIGHT_NVRTC");
  const int newest = newest_usable_major();
  const auto lock = brief_lock();
  if (!chosen.empty()) {
    if (void* handle = dlopen(chosen.c_str(), RTLD_NOW | RTLD_LOCAL)) return handle;
    throw CompileError(cat("TILEWRIGHT_NVRTC cannot be loaded: ", dlerror()));
  }
  for (int major = newest; major >= kOldestMajor; --major) {
    for (const std::string& folder : folders()) {
      const std::string path = cat(folder, "libnvrtc.so.", major);
      if (void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) return handle;
    }
  }
  throw CompileError(
      cat("NVRTC was not found. Kernels for CUDA devices need a driver and a "
          "libnvrtc.so of CUDA ",
          kOldestMajor,
          " or newer: install PyTorch for CUDA or the CUDA toolkit, or set "
          "TILEWRIGHT_NVRTC to the library's path"));
}

/// The library is never unloaded.
class Nvrtc {
 public:
  [[nodiscard]] std::string identity() const {
    int major = 0;
    int minor = 0;
    call("nvrtcVersion", &major, &minor);
    Dl_info found{};
    dladdr(dlsym(library_, "nvrtcVersion"), &found);
    return cat("NVRTC ", major, '.', minor, " from ", found.dli_fname);
  }

  [[nodiscard]] std::string cubin(const std::string& source,
                                  const std::vector<std::string>& options) const {
    std::vector<const char*> texts;
    std::vector<const char*> paths;
    std::vector<const char*> words;
    // These are views of whole string literals, so they end in a zero.
    for (const auto& [path, text] : kCudaTiles.files) {
      paths.push_back(path.data());
      texts.push_back(text.data());
    }
    words.reserve(options.size());
    for (const std::string& option : options) words.push_back(option.c_str());
    void* program = nullptr;
    call("nvrtcCreateProgram", &program, source.c_str(), "kernel.cu",
         static_cast<int>(texts.size()), texts.data(), paths.data());
    const int failure =
        status("nvrtcCompileProgram", program, static_cast<int>(words.size()), words.data());
    std::string result = fetch(failure == 0 ? "nvrtcGetCUBIN" : "nvrtcGetProgramLog", program);
    call("nvrtcDestroyProgram", &program);
    if (failure == 0) return result;
    throw CompileError(cat(identity(), " failed to build the kernel with ", options[0], ":\n",
                           result.substr(0, kMaxShownLog).c_str()));
  }

 private:
  template <class... Arguments>
  int status(const char* name, Arguments... arguments) const {
    void* function = dlsym(library_, name);
    if (function == nullptr) throw CompileError(cat("NVRTC lacks the function ", name));
    return reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
  }

  template <class... Arguments>
  void call(const char* name, Arguments... arguments) const {
    if (const int failure = status(name, arguments...); failure != 0) {
      throw CompileError(cat(name, " failed with NVRTC error ", failure));
    }
  }

  std::string fetch(const char* getter, void* program) const {
    std::size_t size = 0;
    call(cat(getter, "Size").c_str(), program, &size);
    std::string bytes(size, '\0');
    call(getter, program, bytes.data());
    return bytes;
  }

  void* library_ = open_library();
};

}  // namespace

void add_library_folder(const std::string& folder) {
  const auto lock = brief_lock();
  folders().push_back(folder + '/');
}

std::string describe_compiler() { return Nvrtc().identity(); }

std::string cubin(const std::string& source, int architecture) {
  if (architecture < kOldestArchitecture) {
    throw CompileError(cat("kernels need a CUDA device of compute capability 8.0 or more, not ",
                           architecture / 10, '.', architecture % 10));
  }
  // Subnormals are kept, and division and square roots are exact, by default.
  const std::vector<std::string> options{cat("--gpu-architecture=sm_", architecture), "--std=c++17",
                                         "--fmad=false", "--generate-line-info",
                                         "--disable-warnings"};
  const Nvrtc nvrtc;
  const std::string recipe = cat(nvrtc.identity(), '\n', join(options, std::identity()), '\n',
                                 kCudaTiles.hash, '\n', source);
  return KernelCache().fetch(recipe, [&] { return nvrtc.cubin(source, options); });
}

}  // namespace tilewright::cuda
