#include "library/gemm/selection.h"

#include <sys/stat.h>

#include <algorithm>
#include <bit>
#include <map>
#include <memory>
#include <tuple>
#include <unordered_map>

#include "ir/text.h"
#include "library/gemm/kinds.h"
#include "library/gemm/problem_text.h"
#include "runtime/cuda_driver.h"
#include "runtime/fork.h"
#include "runtime/parallel.h"

namespace tilewright::gemm {
namespace {

/// Sets these records apart from those of `autotune`, whose content is a digest.
constexpr const char* kContent = "gemm";
constexpr std::size_t kMostRemembered = 4096;

/// The names of the winners in one state of the store's file.
struct Snapshot {
  using State = std::tuple<std::string, ino_t, off_t, time_t, long>;

  State state;
  std::map<tune::WinnerKey, std::string> names;
};

struct Key {
  Problem problem;
  ops::Format packed;
  int device;
  int threads;

  friend bool operator==(const Key&, const Key&) = default;
};

struct KeyHash {
  std::size_t operator()(const Key& key) const noexcept {
    const auto& [operation, size, count] = key.problem;
    std::size_t hash =
        static_cast<int>(operation.a.dtype) * 8 + static_cast<int>(operation.b.order);
    for (const std::int64_t part : {size.m, size.n, size.k, count}) hash = hash * 1000003 + part;
    return hash;
  }
};

struct Remembered {
  SelectedKernel selected;
  bool tuned;
  std::size_t rank;
};

/// Never freed: a daemon thread may outlive static objects.
struct Memory {
  std::shared_ptr<const Snapshot> snapshot;
  std::unordered_map<Key, Remembered, KeyHash> table;
};

/// Only under `brief_lock`, which also keeps `fork` out of its making.
Memory& memory() {
  static auto* const kMemory = new Memory;
  return *kMemory;
}

std::shared_ptr<const Snapshot> current_snapshot() {
  const std::filesystem::path path = tune::WinnerStore::default_path();
  struct stat status {};
  stat(path.c_str(), &status);
  const Snapshot::State state{path, status.st_ino, status.st_size, status.st_mtim.tv_sec,
                              status.st_mtim.tv_nsec};
  if (const auto lock = brief_lock(); memory().snapshot && memory().snapshot->state == state) {
    return memory().snapshot;
  }
  const auto snapshot = std::make_shared<Snapshot>(Snapshot{state});
  for (const tune::Winner& winner : tune::WinnerStore(path).all()) {
    if (winner.key.content == kContent) snapshot->names.emplace(winner.key, winner.name);
  }
  const auto lock = brief_lock();
  return memory().snapshot = snapshot;
}

/// Only a schedule that is safe to run can come of the file, whatever it says.
std::optional<Schedule> schedule_named(const Problem& problem, const std::string& wanted,
                                       const Architecture& target) {
  const Operation plain = parse_problem(to_string(problem))->operation;
  const std::optional<Schedule> schedule = parse_schedule(plain, wanted);
  const bool usable = schedule && admits(target, {plain, *schedule}) && suits(*schedule, problem);
  return usable ? schedule : std::nullopt;
}

}  // namespace

Architecture this_cpu() {
  // Asking the system for its caches takes far longer than a small product.
  thread_local Architecture cpu;
  if (cpu.name.empty() || cpu.matrix_cores != available_threads()) cpu = find_architecture("cpu");
  return cpu;
}

Architecture architecture_of(int device) {
  if (device == kCpu) return this_cpu();
  const cuda::Gpu gpu = cuda::Session({device}).gpu();
  Architecture nearest = find_architecture(gpu.architecture == 90 ? "h100" : "a100");
  nearest.matrix_cores = nearest.vector_cores = gpu.multiprocessors;
  nearest.matrix_buffer = nearest.vector_buffer = gpu.shared_bytes;
  return nearest;
}

std::string machine_of(int device) {
  if (device == kCpu) return tune::this_machine();
  const cuda::Session session({device});
  return cat(session.device_name(), "; multiprocessors=", session.gpu().multiprocessors);
}

ops::Format format_of(const Matrix& matrix) {
  if (matrix.order != Order::packed) return {matrix.order};
  const Layout layout = blocked_layout(matrix, 1, 1);
  return {matrix.order, static_cast<int>(layout[1].block), static_cast<int>(layout[2].block)};
}

void check_format(std::string_view subject, const ops::Format& format, DType dtype) {
  const ops::Format own = format_of({dtype, format.order});
  if (format == own) return;
  throw ValueError(cat(subject,
                       " was packed for another machine or instruction set: its layout is '",
                       to_string(format), "', and this one reads '", to_string(own),
                       "'. Pack the original matrix again here"));
}

Problem representative(Problem problem) {
  if (problem.operation.form != Form::grouped_free) return problem;
  for (std::int64_t* extent : {&problem.size.m, &problem.size.n, &problem.size.k}) {
    *extent = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(*extent)));
  }
  problem.count = 1;
  return problem;
}

tune::WinnerKey winner_key(const Problem& problem, int device) {
  return {to_string(representative(problem)), kContent, machine_of(device)};
}

std::string winner_name(const Problem& problem, const Schedule& schedule) {
  return name({parse_problem(to_string(problem))->operation, schedule});
}

std::vector<Selection> stored_winners() {
  const std::string machine = tune::this_machine();
  const std::shared_ptr<const Snapshot> snapshot = current_snapshot();
  std::vector<Selection> all;
  for (const auto& [key, winner] : snapshot->names) {
    const std::optional<Problem> problem = parse_problem(key.problem);
    if (!problem || key.machine != machine) continue;
    if (const auto schedule = schedule_named(*problem, winner, this_cpu())) {
      all.push_back({*problem, *schedule, true});
    }
  }
  return all;
}

Selection select(const Problem& problem, int device) {
  const Architecture target = architecture_of(device);
  const Problem typical = representative(problem);
  const std::shared_ptr<const Snapshot> snapshot = current_snapshot();
  const auto& names = snapshot->names;
  if (const auto found = names.empty() ? names.end() : names.find(winner_key(problem, device));
      found != names.end()) {
    if (const auto schedule = schedule_named(typical, found->second, target)) {
      return {problem, *schedule, true};
    }
  }
  return {problem, choose(typical, target)};
}

SelectedKernel select_kernel(const Problem& problem, const ops::Format& packed, int device) {
  const Key key{representative(problem), packed, device, available_threads()};
  {
    const auto lock = brief_lock();
    const auto found = memory().table.find(key);
    if (found != memory().table.end()) return found->second.selected;
  }
  const Operation& operation = problem.operation;
  if (operation.b.order == Order::packed) check_format("argument 'b'", packed, operation.b.dtype);
  const Selection selection = select(problem, device);
  const Entry entry{operation, selection.schedule};
  const SelectedKernel selected{entry, &kernel(entry, architecture_of(device))};
  const auto lock = brief_lock();
  if (memory().table.size() >= kMostRemembered) memory().table.clear();
  memory().table.emplace(key, Remembered{selected, selection.tuned, memory().table.size()});
  return selected;
}

std::vector<Selection> remembered_selections(int device) {
  const auto lock = brief_lock();
  std::map<std::size_t, Selection> ranked;
  for (const auto& [key, value] : memory().table) {
    if (key.device != device) continue;
    ranked[value.rank] = {key.problem, value.selected.entry.schedule, value.tuned};
  }
  std::vector<Selection> all;
  all.reserve(ranked.size());
  for (const auto& entry : ranked) all.push_back(entry.second);
  return all;
}

void forget_selections() {
  const auto lock = brief_lock();
  memory().table.clear();
  memory().snapshot.reset();
}

}  // namespace tilewright::gemm
