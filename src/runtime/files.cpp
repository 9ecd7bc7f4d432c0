#include "runtime/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <system_error>

namespace tilewright {
namespace {

[[noreturn]] void fail(int error, const Path& path) {
  throw std::system_error(error, std::generic_category(), "cannot write " + path.string());
}

}  // namespace

std::string environment(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr ? value : "";
}

std::string read_file(const Path& path) {
  std::ostringstream contents;
  contents << std::ifstream(path, std::ios::binary).rdbuf();
  return contents.str();
}

void write_file(const Path& path, std::string_view contents) {
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (file < 0) fail(errno, path);
  int error = 0;
  while (!contents.empty() && error == 0) {
    const ssize_t written = write(file, contents.data(), contents.size());
    if (written >= 0) {
      contents.remove_prefix(written);
    } else if (errno != EINTR) {
      error = errno;
    }
  }
  if (close(file) != 0 && error == 0) error = errno;
  if (error != 0) fail(error, path);
}

void make_private_folders(const Path& path) {
  if (mkdir(path.c_str(), 0700) == 0 || errno != ENOENT || !path.has_relative_path()) return;
  make_private_folders(path.parent_path());
  mkdir(path.c_str(), 0700);
}

TemporaryFolder::TemporaryFolder(const Path& parent) {
  std::string name = parent / "tilewright-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) fail(errno, parent);
  path_ = std::filesystem::absolute(name);
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace tilewright
