#include "targets/cpu/toolchain.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>
#if defined(__GLIBC__)
#include <gnu/libc-version.h>
#endif

#include <cerrno>
#include <cstring>
#include <iomanip>
#include <sstream>
#include <system_error>

#include "ir/text.h"
#include "targets/embedded_tiles.h"

namespace tilewright::cpu {
namespace {

using Words = std::vector<std::string>;

constexpr std::size_t kMaxShownOutput = 4000;
constexpr const char* kAdvice =
    "Tilewright builds kernels with the machine's C++ compiler. Install g++ 12 or clang++ 14, or "
    "newer (Debian and Ubuntu: apt install g++; Fedora: dnf install gcc-c++; conda: conda install "
    "cxx-compiler), or set CXX to one. target=\"interpreter\" runs without a compiler, slowly";

std::string spaced(const Words& words) { return join(words, std::identity(), " "); }

bool is_program(const Path& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored) && access(path.c_str(), X_OK) == 0;
}

/// As the shell would find it; empty if it would not.
std::string find_program(const std::string& name) {
  if (name.find('/') != std::string::npos) return is_program(name) ? name : "";
  std::istringstream folders(std::getenv("PATH") != nullptr ? environment("PATH")
                                                            : "/usr/bin:/bin");
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (!folder.empty() && is_program(Path(folder) / name)) return Path(folder) / name;
  }
  return "";
}

std::string libc_version() {
#if defined(__GLIBC__)
  return gnu_get_libc_version();
#else
  return "";
#endif
}

/// Older versions lack some of the functions that the tiles call.
bool has_libmvec() {
#if defined(__GLIBC__) && defined(__x86_64__)
  return strverscmp(libc_version().c_str(), "2.35") >= 0;
#else
  return false;
#endif
}

Words compile_flags(const Isa& isa) {
  Words flags = code_flags(isa);
  flags.insert(flags.begin(), {"-std=c++20", "-fPIC", "-shared", "-pipe"});
  if (has_libmvec()) flags.emplace_back("-DTW_LIBMVEC");
  return flags;
}

/// Reading libstdc++, which kernels do not use, would double the linker's time.
Words link_flags() {
  Words flags{"-nostdlib", "-lm", "-lc", "-lgcc"};
  if (has_libmvec()) flags.insert(flags.begin() + 1, "-lmvec");
  return flags;
}

/// Tells compilers apart without running them. It covers both programs of "ccache g++".
std::string identity(const Words& compiler) {
  std::string text;
  for (const std::string& word : compiler) {
    text += word + "\n";
    std::error_code error;
    const Path program = std::filesystem::canonical(find_program(word), error);
    struct stat status {};
    if (!error && stat(program.c_str(), &status) == 0) {
      text += cat(program.string(), " ", status.st_size, " ", status.st_mtim.tv_sec, ".",
                  status.st_mtim.tv_nsec, "\n");
    }
  }
  return text;
}

/// Whether the command succeeded. Its output goes to a file: a pipe could be held open by a child
/// that another thread forks meanwhile.
bool run(Words command, const Path& log) {
  std::vector<char*> arguments;
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  const int error = posix_spawn(&child, arguments[0], &files, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) {
    throw CompileError(cat("cannot run the C++ compiler ", command[0], ": ",
                           std::generic_category().message(error), ". ", kAdvice));
  }
  // Where SIGCHLD is ignored, this waits but gives no status; the missing output then tells.
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return WIFEXITED(status) && WEXITSTATUS(status) == 0;
}

Path compile(const std::string& source, Words command, const Path& folder) {
  for (const auto& [path, text] : kCpuTiles.files) {
    make_private_folders((folder / path).parent_path());
    write_file(folder / path, text);
  }
  write_file(folder / "kernel.cpp", source);
  Path library = folder / "kernel.so";
  command.insert(command.end(), {"-I", folder, "-o", library, folder / "kernel.cpp"});
  for (const std::string& flag : link_flags()) command.push_back(flag);

  if (!run(command, folder / "log") || access(library.c_str(), R_OK) != 0) {
    throw CompileError(cat("the C++ compiler failed to build the kernel:\n", spaced(command), "\n",
                           read_file(folder / "log").substr(0, kMaxShownOutput),
                           "\nnote: ", kAdvice));
  }
  return library;
}

}  // namespace

Words code_flags(const Isa& isa) {
  Words flags{"-O2",
              "-fwrapv",
              "-fno-strict-aliasing",
              "-ffp-contract=off",
              "-fno-math-errno",
              "-fno-trapping-math",
              "-fno-exceptions"};
  for (const std::string& flag : isa.compiler_flags()) flags.push_back(flag);
  return flags;
}

Words find_compiler() {
  const std::string chosen = environment("CXX");
  if (std::string whole = find_program(chosen); !whole.empty()) return {whole};

  Words command;
  std::istringstream words(chosen);
  for (std::string word; words >> std::quoted(word);) command.push_back(word);
  if (!command.empty()) {
    command[0] = find_program(command[0]);
    if (!command[0].empty()) return command;
    throw CompileError(cat("CXX is '", chosen, "', but there is no such C++ compiler. ", kAdvice));
  }
  for (const char* name : {"c++", "g++", "clang++"}) {
    if (std::string found = find_program(name); !found.empty()) return {found};
  }
  throw CompileError(cat("no C++ compiler was found on the PATH. ", kAdvice));
}

std::unique_ptr<Library> load_source(const std::string& source, const Isa& isa) {
  Words command = find_compiler();
  utsname system{};
  uname(&system);
  const Words flags = compile_flags(isa);
  const std::string recipe =
      cat(identity(command), spaced(flags), " ", spaced(link_flags()), "\n", system.machine, " ",
          isa.name(), " ", libc_version(), "\n", kCpuTiles.hash, "\n", source);
  command.insert(command.end(), flags.begin(), flags.end());
  return KernelCache().load(recipe,
                            [&](const Path& folder) { return compile(source, command, folder); });
}

}  // namespace tilewright::cpu
