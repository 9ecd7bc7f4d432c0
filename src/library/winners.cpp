#include "tilewright/winners.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <ctime>
#include <iomanip>
#include <iostream>
#include <system_error>
#include <thread>

#include "ir/text.h"
#include "library/winners_text.h"
#include "runtime/files.h"
#include "tilewright/error.h"
#include "tilewright/host.h"

namespace tilewright::tune {
namespace {

namespace fs = std::filesystem;

/// A process that is stopped while it holds the lock must not hang the others.
constexpr std::chrono::seconds kLockPatience{10};

class OpenFile {
 public:
  OpenFile(const Path& path, int flags) : file_(open(path.c_str(), flags | O_CLOEXEC, 0600)) {
    if (file_ < 0) fail("open " + path.string());
  }
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile() {
    flock(file_, LOCK_UN);  // closing would not release it while a forked child lives
    close(file_);
  }

  void lock() const {
    const auto deadline = std::chrono::steady_clock::now() + kLockPatience;
    while (flock(file_, LOCK_EX | LOCK_NB) != 0) {
      if (errno != EWOULDBLOCK || std::chrono::steady_clock::now() > deadline) fail("lock it");
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }

  void sync() const {
    if (fsync(file_) != 0) fail("write it");
  }

 private:
  [[noreturn]] static void fail(const std::string& action) {
    throw std::system_error(errno, std::generic_category(), "cannot " + action);
  }

  int file_;
};

/// Throws std::runtime_error for a file that must be left as it is.
ParsedWinners read_winners(const Path& path) {
  if (!fs::is_regular_file(path) || access(path.c_str(), R_OK) != 0) {
    throw std::runtime_error("it is not a file that can be read");
  }
  ParsedWinners parsed = parse_winners(read_file(path));
  if (parsed.format > kWinnersFormat) {
    throw std::runtime_error(cat("it has format ", parsed.format, " and this release reads up to ",
                                 kWinnersFormat, "; upgrade Tilewright"));
  }
  return parsed;
}

ParsedWinners read_if_present(const Path& path) {
  return fs::exists(path) ? read_winners(path) : ParsedWinners{};
}

Path set_aside(const Path& path) {
  for (int number = 1;; ++number) {
    Path aside = cat(path.string(), ".damaged-", number);
    if (fs::copy_file(path, aside, fs::copy_options::skip_existing)) return aside;
  }
}

void replace_file(const Path& path, const std::string& text) {
  const TemporaryFolder folder(path.parent_path());
  const Path draft = folder.path() / "draft";
  write_file(draft, text);
  OpenFile(draft, O_WRONLY).sync();
  if (fs::exists(path)) fs::permissions(draft, fs::status(path).permissions());
  fs::rename(draft, path);
}

std::string now() {
  const std::time_t seconds = std::time(nullptr);
  std::tm parts{};
  return cat(std::put_time(gmtime_r(&seconds, &parts), "%Y-%m-%dT%H:%M:%SZ"));
}

}  // namespace

Path WinnerStore::default_path() {
  const Path folder = cache_directory();
  return folder.empty() ? folder : folder / "winners.txt";
}

WinnerStore::WinnerStore(Path path, Notify notify)
    : path_(std::move(path)), notify_(std::move(notify)) {
  if (!notify_)
    notify_ = [](const std::string& text) { std::cerr << "tilewright: " + text + "\n"; };
}

std::vector<Winner> WinnerStore::all() {
  ParsedWinners parsed;
  std::string trouble;
  try {
    parsed = read_if_present(path_);
  } catch (const std::runtime_error& error) {
    trouble = error.what();
  }
  if (!parsed.damage.empty()) {
    trouble = update([](Winners&) {});
    if (!trouble.empty()) trouble = cat("it is damaged at ", parsed.damage, "; ", trouble);
  }
  if (!trouble.empty()) notify_once(cat("cannot keep winners in ", path_.string(), ": ", trouble));

  for (const auto& [key, winner] : unsaved_) parsed.winners.insert_or_assign(key, winner);
  std::vector<Winner> winners;
  winners.reserve(parsed.winners.size());
  for (auto& [key, winner] : parsed.winners) winners.push_back(std::move(winner));
  return winners;
}

std::optional<Winner> WinnerStore::find(const WinnerKey& key) {
  for (Winner& winner : all()) {
    if (winner.key == key) return std::move(winner);
  }
  return std::nullopt;
}

void WinnerStore::save(Winner winner) {
  winner.date = now();
  if (const std::string damage = parse_winners(format_winners({{winner.key, winner}})).damage;
      !damage.empty()) {
    throw ValueError("this winner could not be read back: " + damage);
  }
  unsaved_.insert_or_assign(winner.key, winner);
  const std::string trouble = update([&](Winners& winners) {
    for (const auto& [key, unsaved] : unsaved_) winners.insert_or_assign(key, unsaved);
  });
  if (trouble.empty()) return unsaved_.clear();
  notify_once(cat("cannot keep winners in ", path_.string(), ": ", trouble));
}

int WinnerStore::merge(const Path& other) {
  ParsedWinners incoming;
  try {
    incoming = read_winners(other);
  } catch (const std::runtime_error& error) {
    throw ValueError(cat("cannot merge ", other.string(), ": ", error.what()));
  }
  if (!incoming.damage.empty()) {
    throw ValueError(cat("cannot merge ", other.string(), ": ", incoming.damage));
  }
  int taken = 0;
  const std::string trouble = update([&](Winners& winners) {
    for (const auto& [key, winner] : incoming.winners) taken += keep_later(winners, winner) ? 1 : 0;
  });
  if (!trouble.empty()) throw ValueError(cat("cannot merge into ", path_.string(), ": ", trouble));
  return taken;
}

std::string WinnerStore::update(const std::function<void(Winners&)>& change) {
  if (path_.empty()) return "there is no cache directory; set TILEWRIGHT_CACHE_DIR";
  std::string notice;
  try {
    // If it is a link, the file that it leads to is the one to replace.
    const Path path = fs::weakly_canonical(fs::absolute(path_));
    make_private_folders(path.parent_path());
    const OpenFile lock(path.string() + ".lock", O_RDWR | O_CREAT);
    lock.lock();
    ParsedWinners parsed = read_if_present(path);
    if (!parsed.damage.empty()) {
      notice = cat(path.string(), " was damaged at ", parsed.damage, ". It is set aside as ",
                   set_aside(path).filename().string(),
                   "; intact winners kept: ", parsed.winners.size());
    }
    change(parsed.winners);
    replace_file(path, format_winners(parsed.winners));
  } catch (const std::runtime_error& error) {
    return error.what();
  }
  if (!notice.empty()) notify_once(notice);
  return "";
}

void WinnerStore::notify_once(const std::string& message) {
  if (std::find(notified_.begin(), notified_.end(), message) != notified_.end()) return;
  notified_.push_back(message);
  notify_(message);
}

}  // namespace tilewright::tune
