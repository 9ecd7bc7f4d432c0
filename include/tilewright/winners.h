#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tilewright/tune.h"

namespace tilewright::tune {

/// The CPU's model, and the instruction set and thread count that kernels would use now.
std::string this_machine();

/// What a winner holds for.
struct WinnerKey {
  /// For people to read, such as "matmul(M=512, N=512)".
  std::string problem;
  /// A digest of all else that the choice depends on, the set of candidates above all.
  std::string content;
  std::string machine = this_machine();

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 sees a pointer in the defaulted body
  friend auto operator<=>(const WinnerKey&, const WinnerKey&) = default;
};

struct Winner {
  WinnerKey key;
  /// Of the candidate.
  std::string name;
  Timing timing;
  /// In UTC, as 2027-01-31T23:59:59Z.
  std::string date;
  /// Any other fields, with names of lower-case letters, digits and underscores.
  std::map<std::string, std::string> extras;
};

/// Winners in a text file, which docs/autotuning.md describes.
///
/// Any number of processes and threads may share the file, each with a store of its own. A store
/// whose file cannot be used says so, and remembers what it is given for as long as it lives.
class WinnerStore {
 public:
  using Notify = std::function<void(const std::string& message)>;

  /// `winners.txt` in the cache directory, or empty if there is no such directory.
  static std::filesystem::path default_path();

  /// `notify` hears of each trouble with the file once. By default, standard error does.
  explicit WinnerStore(std::filesystem::path path = default_path(), Notify notify = {});

  /// Each of these reads the file anew.
  [[nodiscard]] std::vector<Winner> all();
  [[nodiscard]] std::optional<Winner> find(const WinnerKey& key);
  /// Dates the winner, and replaces any other of its key.
  void save(Winner winner);
  /// Takes in another file's winners, and returns how many were new or newer. Throws ValueError,
  /// and changes nothing, if either file is of no use.
  int merge(const std::filesystem::path& other);

 private:
  using Winners = std::map<WinnerKey, Winner>;

  /// Returns why the change could not be written, or nothing.
  std::string update(const std::function<void(Winners&)>& change);
  void notify_once(const std::string& message);

  std::filesystem::path path_;
  Notify notify_;
  std::vector<std::string> notified_;
  Winners unsaved_;
};

}  // namespace tilewright::tune
