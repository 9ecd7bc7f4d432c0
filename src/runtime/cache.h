#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "runtime/files.h"

namespace tilewright {

/// A loaded shared library, which is unloaded at the end.
class Library {
 public:
  /// Throws CompileError.
  explicit Library(const Path& path);
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;
  ~Library();

  [[nodiscard]] void* symbol(const std::string& name) const;

 private:
  void* handle_;
};

/// Makes a shared library in an empty folder, and returns its path.
using BuildLibrary = std::function<Path(const Path& folder)>;

/// Compiled kernels, kept in the `kernels` folder of the cache directory as it is set now.
///
/// An entry is one file: the library, then a checksum of it and its key. It appears by an atomic
/// rename, so any number of processes may share the folder without locks. The least recently used
/// entries go once there are more than $TILEWRIGHT_CACHE_LIMIT_MB (512 by default).
class KernelCache {
 public:
  KernelCache();

  /// Why nothing can be stored; empty if all is well.
  [[nodiscard]] std::string problem() const;

  /// The library for `recipe`, which holds everything that its contents depend on. It is built if
  /// its entry is missing or damaged, and elsewhere if the cache is of no use. Throws CompileError.
  [[nodiscard]] std::unique_ptr<Library> load(std::string_view recipe,
                                              const BuildLibrary& build) const;
  /// The same for code that is not a shared library.
  [[nodiscard]] std::string fetch(std::string_view recipe,
                                  const std::function<std::string()>& build) const;

 private:
  /// Empty if the entry is missing or damaged.
  [[nodiscard]] static std::string read(const Path& entry);
  /// `make` gets an empty folder, and returns the contents.
  void write(const Path& entry, const std::function<std::string(const Path&)>& make) const;
  void evict(std::uintmax_t limit) const;

  Path folder_;
  /// Why nothing may be loaded from the folder.
  std::string distrust_;
};

}  // namespace tilewright
