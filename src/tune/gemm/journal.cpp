#include "tune/gemm/journal.h"

#include <fstream>

#include "ir/text.h"
#include "library/gemm/problem_text.h"
#include "library/gemm/selection.h"
#include "runtime/sha256.h"
#include "targets/embedded_tiles.h"
#include "tilewright/host.h"

namespace tilewright::tune {
namespace {

/// Shows that a line was written to its end.
constexpr char kEnd = ';';

}  // namespace

Journal::Journal(const gemm::Problem& problem, int device) {
  const Path folder = cache_directory();
  const std::string key =
      cat(to_string(problem), gemm::machine_of(device), kCpuTiles.hash, kCudaTiles.hash);
  if (!folder.empty()) path_ = folder / "tuning" / sha256(key);
}

std::map<std::string, Timing> Journal::read() const {
  std::map<std::string, Timing> timings;
  std::istringstream lines(read_file(path_));
  for (std::string line; std::getline(lines, line);) {
    std::istringstream fields(line);
    fields.imbue(std::locale::classic());
    std::string name;
    Timing timing;
    char end = 0;
    fields >> name >> timing.median_ms >> timing.spread >> timing.samples >> end;
    if (end == kEnd && timing.median_ms > 0) timings[name] = timing;
  }
  return timings;
}

void Journal::add(const std::string& name, const Timing& timing) const {
  if (path_.empty()) return;
  make_private_folders(path_.parent_path());
  std::ofstream(path_, std::ios::app)
      << cat(name, ' ', timing.median_ms, ' ', timing.spread, ' ', timing.samples, kEnd, '\n');
}

void Journal::remove() const {
  std::error_code ignored;
  std::filesystem::remove(path_, ignored);
}

}  // namespace tilewright::tune
