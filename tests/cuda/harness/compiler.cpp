// A stand-in for NVRTC, which builds the source into a shared library for the host.

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

#include "controls.h"

namespace harness {
namespace {

namespace fs = std::filesystem;

constexpr int kCompilationFailed = 6;

struct Program {
  std::string source;
  std::vector<const char*> headers;
  std::vector<const char*> paths;
  std::string log;
  std::string image;
};

void (*watching)(const char* source) = nullptr;

std::string read_file(const fs::path& path) {
  return (std::ostringstream() << std::ifstream(path, std::ios::binary).rdbuf()).str();
}

/// An Entry for each kernel in the source.
std::string exports(const std::string& source) {
  const std::string marker = "\nextern \"C\" __global__ void __launch_bounds__(";
  std::ostringstream text;
  for (auto at = source.find(marker); at != std::string::npos; at = source.find(marker, at + 1)) {
    std::istringstream line(source.substr(at + marker.size(), 100));
    int threads = 0;
    std::string name;
    std::getline((line >> threads).ignore(100, ')').ignore(), name, '(');
    text << "extern \"C\" const harness::Entry " << name << "_entry = harness::Export<tw::" << name
         << ">::entry(" << threads << ");\n";
  }
  return text.str();
}

bool build(const fs::path& folder) {
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&build), &self);
  // What C++ leaves undefined traps here, since NVRTC may make anything of it.
  std::vector<std::string> words{
      HARNESS_COMPILER,
      "-std=c++17",
      "-O0",
      "-w",
      "-pipe",
      "-fPIC",
      "-shared",
      "-nostdlib",
      "-fno-exceptions",
      "-fno-asynchronous-unwind-tables",
      "-fvisibility-inlines-hidden",
      "-ffp-contract=off",
      "-fsanitize=thread,bounds,signed-integer-overflow,float-cast-overflow",
      "-fsanitize-undefined-trap-on-error",
      "--param=tsan-instrument-func-entry-exit=0",
      "-I",
      HARNESS_SOURCES,
      "-I",
      fs::path(HARNESS_SOURCES) / "../../../tiles",
      "-o",
      folder / "kernel.so",
      folder / "kernel.cpp",
      self.dli_fname};
  std::vector<char*> arguments(words.size() + 1);
  for (std::size_t i = 0; i < words.size(); ++i) arguments[i] = words[i].data();
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDERR_FILENO, (folder / "log").c_str(),
                                   O_WRONLY | O_CREAT, 0600);
  pid_t child = 0;
  int status = posix_spawn(&child, arguments[0], &files, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&files);
  return status == 0 && waitpid(child, &status, 0) == child && status == 0;
}

/// Whether the real NVRTC, if TILEWRIGHT_HARNESS_NVRTC names it, compiles the program too.
bool passes_real_compiler(Program& program, std::vector<const char*> options) {
  const char* path = std::getenv("TILEWRIGHT_HARNESS_NVRTC");
  if (path == nullptr) return true;
  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  const auto call = [&](const char* name, auto... arguments) {
    return reinterpret_cast<int (*)(decltype(arguments)...)>(dlsym(library, name))(arguments...);
  };
  bool passes = library != nullptr;
  for (const char* architecture : {"--gpu-architecture=sm_80", "--gpu-architecture=sm_90"}) {
    if (!passes) break;
    options[0] = architecture;
    void* real = nullptr;
    std::size_t size = 0;
    call("nvrtcCreateProgram", &real, program.source.c_str(), "kernel.cu",
         static_cast<int>(program.headers.size()), program.headers.data(), program.paths.data());
    passes =
        call("nvrtcCompileProgram", real, static_cast<int>(options.size()), options.data()) == 0;
    call("nvrtcGetProgramLogSize", real, &size);
    program.log.resize(size);
    call("nvrtcGetProgramLog", real, program.log.data());
    call("nvrtcDestroyProgram", &real);
  }
  return passes;
}

int give(const std::string& bytes, char* result) {
  bytes.copy(result, bytes.size());
  return 0;
}

int give(std::size_t size, std::size_t* result) {
  *result = size;
  return 0;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

/// The minor version keeps cached kernels from outliving the headers that they were built with.
int nvrtcVersion(int* major, int* minor) {
  const std::string headers =
      read_file(HARNESS_SOURCES "/cuda/ptx.h") + read_file(HARNESS_SOURCES "/instructions.h");
  *major = 13;
  *minor = static_cast<int>(std::hash<std::string>()(headers) % 1000000);
  return 0;
}

int nvrtcCreateProgram(Program** program, const char* source, const char* /*name*/, int count,
                       const char* const* headers, const char* const* paths) {
  if (watching != nullptr) watching(source);
  *program = new Program{source, {headers, headers + count}, {paths, paths + count}};
  return 0;
}

void harness_watch(void (*watcher)(const char* source)) { watching = watcher; }

int nvrtcDestroyProgram(Program** program) {
  delete *program;
  return 0;
}

int nvrtcCompileProgram(Program* program, int count, const char* const* options) {
  if (!passes_real_compiler(*program, {options, options + count})) return kCompilationFailed;
  std::string folder = HARNESS_SCRATCH "/build-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) return kCompilationFailed;
  std::ofstream(folder + "/kernel.cpp") << program->source << exports(program->source);
  const bool built = build(folder);
  program->log = read_file(folder + "/log") + '\0';
  const std::string library = read_file(folder + "/kernel.so");
  const std::size_t size = library.size();
  program->image = std::string(reinterpret_cast<const char*>(&size), sizeof size) + library;
  fs::remove_all(folder);
  return built ? 0 : kCompilationFailed;
}

int nvrtcGetCUBINSize(Program* program, std::size_t* size) {
  return give(program->image.size(), size);
}
int nvrtcGetCUBIN(Program* program, char* image) { return give(program->image, image); }
int nvrtcGetProgramLogSize(Program* program, std::size_t* size) {
  return give(program->log.size(), size);
}
int nvrtcGetProgramLog(Program* program, char* log) { return give(program->log, log); }
}
// NOLINTEND(readability-identifier-naming)

}  // namespace harness
