#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace tilewright {

using Path = std::filesystem::path;

/// Empty if it is not set.
std::string environment(const char* variable);

/// Empty if it cannot be read.
std::string read_file(const Path& path);
/// Makes a new file that only its owner may use. Throws std::system_error.
void write_file(const Path& path, std::string_view contents);
/// Makes a folder, and those above it that are missing, for the owner alone. Fails silently.
void make_private_folders(const Path& path);

/// A new private folder, removed with its contents at the end.
class TemporaryFolder {
 public:
  /// Throws std::system_error.
  explicit TemporaryFolder(const Path& parent);
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  [[nodiscard]] const Path& path() const { return path_; }

 private:
  Path path_;
};

}  // namespace tilewright
