#include "cuda/machine_code.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cuda/harness/controls.h"
#include "cuda/on_cuda.h"
#include "tilewright/cuda.h"

namespace tilewright::test {
namespace {

/// Such a source takes NVRTC several seconds.
constexpr std::size_t kLongSource = 20000;

std::vector<std::string> watched;

std::string disassemble(const std::string& cubin) {
  const TemporaryFolder folder(std::filesystem::temp_directory_path());
  std::string program = NVIDIA_WHEELS "/bin/nvdisasm";
  std::string input = folder.path() / "kernel.cubin";
  const Path output = folder.path() / "kernel.sass";
  write_file(input, cubin);
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, output.c_str(), O_WRONLY | O_CREAT, 0600);
  char* arguments[] = {program.data(), input.data(), nullptr};
  pid_t child = 0;
  int status = posix_spawn(&child, program.c_str(), &files, nullptr, arguments, environ);
  posix_spawn_file_actions_destroy(&files);
  EXPECT_TRUE(status == 0 && waitpid(child, &status, 0) == child && status == 0) << program;
  return read_file(output);
}

}  // namespace

void expect_machine_code(const std::string& source, const std::vector<std::string>& instructions) {
  const ScopedVariable compiler("TILEWRIGHT_NVRTC", NVIDIA_WHEELS "/lib/libnvrtc.so.13");
  const std::string title = source.substr(0, source.find('\n'));
  for (const int architecture : {80, 90}) {
    if (architecture == 80 && source.size() > kLongSource && !sweeps()) continue;
    const std::string code = disassemble(cuda::cubin(source, architecture));
    const auto has = [&](const std::string& text) { return code.find(' ' + text) != code.npos; };
    for (const std::string& instruction : instructions) {
      EXPECT_TRUE(has(instruction))
          << title << " lacks " << instruction << " on sm_" << architecture;
    }
    EXPECT_FALSE(has("STL") || has("LDL")) << title << " spills on sm_" << architecture;
  }
}

MachineCodeWatch::MachineCodeWatch(std::vector<std::string> instructions)
    : instructions_(std::move(instructions)), cache_(std::filesystem::temp_directory_path()) {
  cache_variable_.emplace("TILEWRIGHT_CACHE_DIR", cache_.path());
  watched.clear();
  harness_watch([](const char* source) { watched.emplace_back(source); });
}

MachineCodeWatch::~MachineCodeWatch() {
  harness_watch(nullptr);
  cache_variable_.reset();
  EXPECT_TRUE(!watched.empty() || !on_harness()) << "no kernel was built";
  for (const std::string& source : watched) expect_machine_code(source, instructions_);
}

}  // namespace tilewright::test
