// What `tilewright kernels`, `tune` and `generate` do with the GEMM manifest.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tilewright/gemm.h"
#include "tilewright/winners.h"

namespace tilewright::tune {

// Picking kernels. These throw ValueError for a filter that is malformed or matches nothing.

struct KernelFilter {
  /// Substrings of names, with commas between them. Empty matches every kernel.
  std::string kernels;
  /// "dtype:layout", such as "fp16:row". Either part may be left out.
  std::string a;
  std::string b;
  std::string c;
};

std::vector<std::string> kernel_names(const KernelFilter& filter, const Architecture& target);

/// One operation, and some of its schedules.
struct KernelFamily {
  gemm::Operation operation;
  std::vector<gemm::Schedule> schedules;
};

std::vector<KernelFamily> matching_kernels(const KernelFilter& filter, const Architecture& target);

/// Of each kind that matches, only its first operation: float16 and row-major, as far as the filter
/// allows. With no substring, the first operation of all, with every schedule that it has.
std::vector<KernelFamily> usual_kernels(const KernelFilter& filter, const Architecture& target);

// Tuning.

struct GemmJob {
  gemm::Problem problem;
  std::vector<gemm::Schedule> schedules;
  int device = gemm::kCpu;
};

/// The `usual_kernels` at each size. Grouped kinds have `groups` groups. Throws ValueError for a
/// size below 1 or above 2^32 - 1, or for groups outside 1 to 65535.
std::vector<GemmJob> jobs_for_sizes(const KernelFilter& filter, const Architecture& target,
                                    std::span<const gemm::Extents> sizes, std::int64_t groups,
                                    int device = gemm::kCpu);

/// The products that tilewright::ops has run on a device in this process, each with its
/// schedules that match.
std::vector<GemmJob> jobs_for_calls(const KernelFilter& filter, int device = gemm::kCpu);

struct GemmTrial {
  gemm::Schedule schedule;
  std::string name;
  Outcome outcome;
  /// Whether an interrupted run timed it.
  bool resumed = false;
  /// For an estimate.
  std::string busiest_pipe = {};
};

struct GemmReport {
  gemm::Problem problem;
  /// One for each schedule of the job, in the order of the search.
  std::vector<GemmTrial> trials;
  /// What tilewright::ops ran before, which always takes part, so that tuning never slows it down.
  std::optional<GemmTrial> incumbent;
  std::optional<GemmTrial> winner;
  /// Why there is no winner, or why tilewright::ops will not run it.
  std::string trouble;
  /// Whether the times varied so widely that only a clear lead could displace the incumbent.
  bool noisy = false;
  /// The time at the machine's peak rate or bandwidth, whichever is longer.
  double limit_ms = 0;
  /// Whether the times come from the cycle model. There is then no incumbent, and nothing is
  /// stored.
  bool estimated = false;

  /// Such as "matmul(a=fp16:row, b=fp16:row, out=fp16, m=256, n=512, k=1024, count=1)".
  [[nodiscard]] std::string title() const;
  [[nodiscard]] double gflops(const GemmTrial& trial) const;
};

/// Verifies and times kernels on each job's device, and stores each job's winner.
///
/// Each timing goes into a journal, from which a later tuner of the same problem goes on. The
/// journals are removed once `tune_next` has come to the end.
class GemmTuner {
 public:
  /// Jobs share what is left of the budget evenly. Throws ValueError for one that needs more than
  /// half of the machine's memory.
  GemmTuner(std::vector<GemmJob> jobs, double budget_s, WinnerStore::Notify notify = {});
  GemmTuner(const GemmTuner&) = delete;
  GemmTuner& operator=(const GemmTuner&) = delete;
  ~GemmTuner();

  /// Nothing if no job is left, or no time. `progress` is as in SearchOptions.
  std::optional<GemmReport> tune_next(const std::function<void(const Progress&)>& progress = {});

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Estimates the kernels on an Ascend chip, the most promising first, until the budget is spent.
/// Throws ValueError for a problem that is too large for the cycle model to walk through.
GemmReport rank_kernels(const GemmJob& job, const Architecture& chip, double budget_s,
                        const std::function<void(const Progress&)>& progress = {});

/// A row for each trial. `device` fills the column device_id.
std::string to_csv(std::span<const GemmReport> reports, std::string_view device);

// Generating a library.

struct GeneratedLibrary {
  int kernels = 0;
  /// Kernels that differ only in their tile sizes share a program.
  int programs = 0;
  int source_files = 0;
  int winners = 0;
  /// Stored winners of its operations that the filter leaves out.
  int winners_left_out = 0;
};

/// Writes a CMake project with the `usual_kernels` for this CPU, or with `all` that match, and the
/// stored winners that match. An empty filter stands for the winners, and what `gemm::choose` picks
/// for their operations. Throws ValueError for more than 10,000 kernels, or for a folder that holds
/// another project.
GeneratedLibrary generate_library(const KernelFilter& filter, bool all,
                                  const std::filesystem::path& folder);

}  // namespace tilewright::tune
