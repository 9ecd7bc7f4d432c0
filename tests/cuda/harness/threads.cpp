// The threads of one block at a time, as fibers that run until they have to wait.

// A checked longjmp refuses to change stacks, and swapcontext makes a system call each time.
#undef _FORTIFY_SOURCE

#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstring>
#include <deque>
#include <numeric>
#include <random>
#include <vector>

#include "device.h"

namespace harness {
namespace {

constexpr int kMostThreads = 1024;
constexpr std::size_t kStackBytes = std::size_t{1} << 20;
constexpr int kBarriers = 16;
constexpr std::int64_t kMostPauses = 20'000'000;

struct Copy {
  void* to;
  const void* from;
  int bytes;
  int read;
};

struct Thread {
  enum class State { ready, waiting, finished };

  char* stack = nullptr;
  /// Where it goes on, and where it starts a kernel.
  std::jmp_buf context;
  std::jmp_buf start;
  State state = State::finished;
  std::uint32_t span = 0;
  bool vote = false;
  std::vector<Copy> uncommitted;
  std::deque<std::vector<Copy>> groups;
};

struct Barrier {
  std::vector<int> arrived;
  int expected = 0;
  bool reduces = false;
};

struct Warp {
  int arrived = 0;
  WarpInstruction instruction = nullptr;
  std::array<Operands, kWarpSize> lanes;
};

struct Machine {
  std::array<Thread, kMostThreads> threads;
  std::array<Barrier, kBarriers> barriers;
  std::array<Warp, kMostThreads / kWarpSize> warps;
  std::jmp_buf scheduler;
  const Entry* entry = nullptr;
  void** arguments = nullptr;
  LaunchShape shape{};
  int block = 0;
  int running = 0;
  std::uint32_t spans = 0;
  std::int64_t pauses = 0;
  std::string problem;
  std::mt19937 random;
};

Machine& machine = *new Machine;

Thread& self() { return machine.threads[machine.running]; }

void give_way(Thread::State state) {
  self().state = state;
  if (_setjmp(self().context) == 0) _longjmp(machine.scheduler, 1);
}

void thread_main() {
  if (_setjmp(self().start) == 0) _longjmp(machine.scheduler, 1);
  machine.entry->call(machine.arguments);
  if (!self().uncommitted.empty() ||
      !std::ranges::all_of(self().groups, &std::vector<Copy>::empty)) {
    fail("a thread ends with an asynchronous copy under way");
  }
  give_way(Thread::State::finished);
}

void create_stack() {
  self().stack = static_cast<char*>(mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE,
                                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = self().stack, .ss_size = kStackBytes};
  makecontext(&context, thread_main, 0);
  if (_setjmp(machine.scheduler) == 0) setcontext(&context);
}

void resume(int thread) {
  machine.running = thread;
  if (_setjmp(machine.scheduler) == 0) _longjmp(self().context, 1);
}

/// Forwards, backwards or shuffled.
std::vector<int> in_some_order(int count) {
  std::vector<int> order(count);
  std::iota(order.begin(), order.end(), 0);
  const unsigned choice = machine.random() % 3;
  if (choice == 1) std::ranges::reverse(order);
  if (choice == 2) std::ranges::shuffle(order, machine.random);
  return order;
}

void run_block() {
  reset_shared_memory(machine.shape.shared_bytes);
  machine.barriers = {};
  for (Warp& warp : machine.warps) warp.arrived = 0;
  ++machine.spans;
  const std::vector<int> order = in_some_order(machine.shape.threads);
  for (const int thread : order) {
    machine.running = thread;
    if (self().stack == nullptr) create_stack();
    std::memcpy(self().context, self().start, sizeof(std::jmp_buf));
    self().state = Thread::State::ready;
    self().span = machine.spans;
    self().uncommitted.clear();
    self().groups.clear();
  }
  for (bool moved = true; moved;) {
    moved = false;
    for (const int thread : order) {
      if (machine.threads[thread].state != Thread::State::ready) continue;
      resume(thread);
      if (!machine.problem.empty()) return;
      moved = true;
    }
  }
  for (const int thread : order) {
    if (machine.threads[thread].state == Thread::State::finished) continue;
    machine.problem = "threads wait for others that have ended or wait elsewhere";
  }
}

}  // namespace

std::string run_kernel(const Entry& entry, const LaunchShape& shape, void** arguments) {
  machine.entry = &entry;
  machine.shape = shape;
  machine.arguments = arguments;
  machine.problem.clear();
  machine.pauses = 0;
  for (const int block : in_some_order(shape.blocks)) {
    machine.block = block;
    if (machine.problem.empty()) run_block();
  }
  return machine.problem;
}

void fail(const std::string& problem) {
  machine.problem = problem + ", in thread " + std::to_string(machine.running) + " of block " +
                    std::to_string(machine.block);
  _longjmp(machine.scheduler, 1);
}

int thread_index() { return machine.running; }
int block_index() { return machine.block; }
int block_count() { return machine.shape.blocks; }
std::uint32_t current_span() { return self().span; }

void pause() {
  if (++machine.pauses > kMostPauses) fail("the kernel spins for ever");
  give_way(Thread::State::ready);
}

bool barrier(int id, int threads, bool reduces, bool vote) {
  if (id < 0 || id >= kBarriers || threads % kWarpSize != 0) fail("no such barrier");
  Barrier& meeting = machine.barriers[id];
  const int expected = threads == 0 ? machine.shape.threads : threads;
  if (meeting.arrived.empty()) meeting = {{}, expected, reduces};
  if (meeting.expected != expected || meeting.reduces != reduces) fail("barriers do not match");
  self().vote = vote;
  meeting.arrived.push_back(machine.running);
  const bool last = std::ssize(meeting.arrived) == expected;
  if (last) {
    const bool any =
        std::ranges::any_of(meeting.arrived, [](int i) { return machine.threads[i].vote; });
    ++machine.spans;
    for (const int i : meeting.arrived) {
      Thread& thread = machine.threads[i];
      thread.state = Thread::State::ready;
      thread.span = machine.spans;
      thread.vote = any;
    }
    meeting.arrived.clear();
  }
  give_way(last ? Thread::State::ready : Thread::State::waiting);
  return self().vote;
}

void with_warp(WarpInstruction instruction, const Operands& operands) {
  const int first = machine.running / kWarpSize * kWarpSize;
  Warp& warp = machine.warps[first / kWarpSize];
  if (warp.arrived++ == 0) warp.instruction = instruction;
  warp.lanes[machine.running - first] = operands;
  if (warp.instruction != instruction) fail("the lanes of a warp are at different instructions");
  if (warp.arrived < kWarpSize) return give_way(Thread::State::waiting);
  warp.arrived = 0;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    if (warp.lanes[lane].mode != operands.mode) fail("the lanes of a warp disagree on an operand");
    machine.threads[first + lane].state = Thread::State::ready;
  }
  instruction(warp.lanes.data());
}

void copy_async(void* to, const void* from, int bytes, int read) {
  if ((bytes != 4 && bytes != 8 && bytes != 16) || (read != 0 && read != bytes) ||
      reinterpret_cast<std::uintptr_t>(from) % bytes != 0) {
    fail("an asynchronous copy has a bad size or a misaligned source");
  }
  if (read > 0) touch(from, bytes, Touch::read, Space::global);
  // It may land at any time from now on.
  touch(to, bytes, Touch::write, Space::shared);
  std::memset(to, kGarbage, bytes);
  self().uncommitted.push_back({to, from, bytes, read});
}

void commit_copies() {
  self().groups.push_back(std::move(self().uncommitted));
  self().uncommitted.clear();
}

void wait_copies(int pending) {
  for (; std::ssize(self().groups) > pending; self().groups.pop_front()) {
    for (const auto& [to, from, bytes, read] : self().groups.front()) {
      touch(to, bytes, Touch::write);
      std::memset(to, 0, bytes);
      if (read > 0) std::memcpy(to, from, read);
    }
  }
}

}  // namespace harness
