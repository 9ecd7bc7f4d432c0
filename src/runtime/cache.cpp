#include "runtime/cache.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <system_error>
#include <vector>

#include "ir/text.h"
#include "runtime/fork.h"
#include "runtime/sha256.h"
#include "tilewright/error.h"
#include "tilewright/host.h"

namespace tilewright {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kKeyDigits = 40;
constexpr std::size_t kChecksumDigits = 64;
constexpr double kDefaultLimitMb = 512;
/// The folder is listed about this many times while it is being filled once.
constexpr double kListingsPerFill = 32;
constexpr std::chrono::hours kAbandonedAfter{2};
constexpr const char* kBuilds = "builds";

std::string key_of(std::string_view recipe) { return sha256(recipe).substr(0, kKeyDigits); }

std::string last_error() { return std::generic_category().message(errno); }

std::string home() {
  if (std::string set = environment("HOME"); !set.empty()) return set;
  std::array<char, 4096> strings;
  passwd entry{};
  passwd* found = nullptr;
  getpwuid_r(geteuid(), &entry, strings.data(), strings.size(), &found);
  return found != nullptr ? found->pw_dir : "";
}

double limit_bytes() {
  const double given = std::strtod(environment("TILEWRIGHT_CACHE_LIMIT_MB").c_str(), nullptr);
  return std::min(given > 0 ? given : kDefaultLimitMb, 0x1p40) * 0x1p20;
}

bool is_private(const struct stat& status) {
  return status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

std::string distrust(const Path& folder) {
  const Path parent = folder.parent_path();
  struct stat own {};
  struct stat above {};
  if (lstat(folder.c_str(), &own) != 0 || stat(parent.c_str(), &above) != 0) {
    return cat("cannot make ", folder.string(), ": ", last_error());
  }
  if (!S_ISDIR(own.st_mode)) return folder.string() + " is not a folder";
  if (!is_private(own)) return cat("another user owns or can write ", folder.string());
  // Whoever can write the parent could put another folder in its place.
  const bool shared = (above.st_mode & S_IWOTH) != 0 ||
                      ((above.st_mode & S_IWGRP) != 0 && above.st_gid != getegid());
  if ((above.st_uid != geteuid() && above.st_uid != 0) ||
      (shared && (above.st_mode & S_ISVTX) == 0)) {
    return cat("another user owns or can write ", parent.string());
  }
  return "";
}

/// The entries of a folder with their times of last change, leaving out any that vanish meanwhile.
std::vector<std::pair<fs::file_time_type, Path>> list(const Path& folder) {
  std::vector<std::pair<fs::file_time_type, Path>> entries;
  std::error_code error;
  for (fs::directory_iterator next(folder, error), end; next != end; next.increment(error)) {
    const fs::file_time_type changed = next->last_write_time(error);
    if (!error) entries.emplace_back(changed, next->path());
  }
  return entries;
}

/// Removes what killed processes have left behind.
void remove_abandoned(const Path& builds) {
  std::error_code ignored;
  for (const auto& [changed, path] : list(builds)) {
    if (fs::file_time_type::clock::now() - changed > kAbandonedAfter) fs::remove_all(path, ignored);
  }
}

std::unique_ptr<Library> build_uncached(const BuildLibrary& build) {
  const std::string chosen = environment("TMPDIR");
  try {
    const TemporaryFolder folder(access(chosen.c_str(), W_OK) == 0 ? chosen : "/tmp");
    return std::make_unique<Library>(build(folder.path()));
  } catch (const std::system_error& error) {
    throw CompileError(cat("there is nowhere to build the kernel: ", error.what(),
                           "; set TILEWRIGHT_CACHE_DIR to a folder that you can write"));
  }
}

}  // namespace

std::string cache_directory() {
  Path path = environment("TILEWRIGHT_CACHE_DIR");
  if (path.empty()) {
    const Path base = environment("XDG_CACHE_HOME");
    if (!base.is_absolute() && home().empty()) return "";
    path = (base.is_absolute() ? base : Path(home()) / ".cache") / "tilewright";
  }
  std::error_code ignored;
  return fs::absolute(path, ignored);
}

// The loader's tables must not be half changed in a forked child, hence the locks.
Library::Library(const Path& path) {
  const auto lock = brief_lock();
  handle_ = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle_ == nullptr) throw CompileError(cat("cannot load the compiled kernel: ", dlerror()));
}

Library::~Library() {
  const auto lock = brief_lock();
  dlclose(handle_);
}

void* Library::symbol(const std::string& name) const {
  void* address = dlsym(handle_, name.c_str());
  if (address == nullptr) throw CompileError("the compiled kernel lacks the function " + name);
  return address;
}

KernelCache::KernelCache() {
  const std::string directory = cache_directory();
  if (directory.empty()) {
    distrust_ = "there is no home folder; set TILEWRIGHT_CACHE_DIR";
    return;
  }
  folder_ = Path(directory) / "kernels";
  make_private_folders(folder_);
  distrust_ = distrust(folder_);
}

std::string KernelCache::problem() const {
  if (!distrust_.empty() || access(folder_.c_str(), W_OK) == 0) return distrust_;
  return cat("cannot write ", folder_.string(), ": ", last_error());
}

std::unique_ptr<Library> KernelCache::load(std::string_view recipe,
                                           const BuildLibrary& build) const {
  if (distrust_.empty()) {
    const Path entry = folder_ / (key_of(recipe) + ".so");
    try {
      if (read(entry).empty()) {
        write(entry, [&](const Path& scratch) { return read_file(build(scratch)); });
      }
      return std::make_unique<Library>(entry);
    } catch (const std::runtime_error&) {
      // The disk may be full, or forbid running code. A failure that is not the cache's recurs.
    }
  }
  return build_uncached(build);
}

std::string KernelCache::fetch(std::string_view recipe,
                               const std::function<std::string()>& build) const {
  if (!distrust_.empty()) return build();
  const Path entry = folder_ / (key_of(recipe) + ".cubin");
  std::string contents = read(entry);
  if (!contents.empty()) return contents;
  contents = build();
  try {
    write(entry, [&](const Path&) { return contents; });
  } catch (const std::system_error&) {  // The next process builds it again.
  }
  return contents;
}

std::string KernelCache::read(const Path& entry) {
  struct stat status {};
  if (lstat(entry.c_str(), &status) != 0 || !S_ISREG(status.st_mode) || !is_private(status)) {
    return "";
  }
  const std::string stored = read_file(entry);
  if (stored.size() <= kChecksumDigits) return "";
  std::string contents = stored.substr(0, stored.size() - kChecksumDigits);
  if (!stored.ends_with(sha256(entry.stem().string() + contents))) return "";
  utimensat(AT_FDCWD, entry.c_str(), nullptr, 0);
  return contents;
}

void KernelCache::write(const Path& entry,
                        const std::function<std::string(const Path&)>& make) const {
  make_private_folders(folder_ / kBuilds);
  remove_abandoned(folder_ / kBuilds);
  const TemporaryFolder scratch(folder_ / kBuilds);
  const std::string key = entry.stem();
  const std::string contents = make(scratch.path());
  write_file(scratch.path() / "entry", contents + sha256(key + contents));

  // Keys are as good as random, so processes share the work without keeping any count.
  const double limit = limit_bytes();
  const double draw = static_cast<double>(std::stoul(key.substr(0, 8), nullptr, 16)) * 0x1p-32;
  if (draw * limit < kListingsPerFill * static_cast<double>(contents.size())) {
    evict(static_cast<std::uintmax_t>(
        std::max(limit - static_cast<double>(contents.size() + kChecksumDigits), 0.0)));
  }
  // Last, so that even an entry above the limit is there to be loaded.
  fs::rename(scratch.path() / "entry", entry);
}

void KernelCache::evict(std::uintmax_t limit) const {
  auto entries = list(folder_);
  std::sort(entries.rbegin(), entries.rend());
  std::uintmax_t total = 0;
  for (const auto& [used, path] : entries) {
    std::error_code error;
    const std::uintmax_t size = fs::file_size(path, error);
    if (error || (path.extension() != ".so" && path.extension() != ".cubin")) continue;
    total += size;
    if (total > limit) fs::remove(path, error);
  }
}

}  // namespace tilewright
