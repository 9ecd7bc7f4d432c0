// Global and shared memory. Kernels are compiled with -fsanitize=thread, which makes them call the
// functions at the end of this file before each access; the sanitizer's own library is not used.

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "device.h"

namespace harness {
namespace {

constexpr std::size_t kSharedRoom = std::size_t{1} << 20;
constexpr std::size_t kRoom = std::size_t{1} << 32;
/// Between allocations, so that a stray access meets none.
constexpr std::size_t kGap = 4096;
/// The rest of a huge allocation takes no memory until it is touched.
constexpr std::size_t kMostGarbage = std::size_t{1} << 24;
constexpr std::int16_t kSeveral = -1;

/// Who last touched a byte, and between which barriers.
struct History {
  std::uint32_t write_span;
  std::uint32_t read_span;
  std::int16_t writer;
  std::int16_t reader;
};

template <class T>
T* map_lazily(std::size_t count, int protection) {
  return static_cast<T*>(mmap(nullptr, count * sizeof(T), protection,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
}

struct Allocation {
  std::size_t bytes;
  int device;
};

/// Shared memory comes first, then global memory.
char* const kMemory = map_lazily<char>(kRoom, PROT_NONE);
History* const kHistory = map_lazily<History>(kRoom, PROT_READ | PROT_WRITE);
auto& alive = *new std::map<const char*, Allocation>;
std::size_t used = kSharedRoom;
std::size_t reserved = 0;
std::size_t shared_bytes = 0;
int device_at_work = -1;

void note(History& history, Touch kind, std::uint32_t span, int thread, const char* space) {
  const bool alone = kind != Touch::read_for_warp;
  const bool after_write = history.write_span == span && (history.writer != thread || !alone);
  const bool after_read =
      kind == Touch::write && history.read_span == span && history.reader != thread;
  if (after_write || after_read) {
    fail(std::string("a data race in ") + space + " memory: no barrier lies between a " +
         (after_write ? "write" : "read") + " and another thread's " +
         (kind == Touch::write ? "write" : "read"));
  }
  if (kind == Touch::write) {
    history.write_span = span;
    history.writer = static_cast<std::int16_t>(thread);
    return;
  }
  const bool only = alone && (history.read_span != span || history.reader == thread);
  history.reader = only ? static_cast<std::int16_t>(thread) : kSeveral;
  history.read_span = span;
}

void check_place(const void* address, std::size_t bytes, Space space) {
  const std::size_t offset = static_cast<const char*>(address) - kMemory;
  const bool shared = offset < kSharedRoom;
  if (!is_on_device(address) || space == (shared ? Space::global : Space::shared)) {
    fail("an access to the wrong kind of memory");
  }
  if (offset % bytes != 0) fail("a misaligned access of " + std::to_string(bytes) + " bytes");
  if (shared ? offset < kGap || offset + bytes > kGap + shared_bytes : !is_alive(address, bytes)) {
    fail(shared ? "an access outside shared memory" : "an access outside every allocation");
  }
}

/// A kernel's stack and arguments lie elsewhere.
void touch_if_on_device(const void* address, std::size_t bytes, Touch kind) {
  if (is_on_device(address)) touch(address, bytes, kind);
}

void touch_bytes(const char* address, std::size_t bytes, Touch kind) {
  for (std::size_t i = 0; i < bytes && is_on_device(address); ++i) touch(address + i, 1, kind);
}

}  // namespace

char* reserve(std::size_t bytes) {
  const std::size_t room = (bytes + 2 * kGap) / kGap * kGap;
  if (bytes > kRoom || used + room > kRoom) return nullptr;
  ++reserved;
  used += room;
  return kMemory + used - room + kGap / 2;
}

void unreserve() {
  if (--reserved == 0) used = kSharedRoom;
}

void begin_life(char* address, std::size_t bytes, int device) {
  alive[address] = {bytes, device};
  std::memset(address, kGarbage, std::min(bytes, kMostGarbage));
}

bool end_life(char* address) { return alive.erase(address) == 1; }

bool is_on_device(const void* address) {
  return reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(kMemory) <
         kRoom;
}

bool is_alive(const void* address, std::size_t bytes) {
  const char* first = static_cast<const char*>(address);
  auto found = alive.upper_bound(first);
  if (found == alive.begin()) return false;
  --found;
  return found->second.device == device_at_work &&
         first + bytes <= found->first + found->second.bytes;
}

DeviceAtWork::DeviceAtWork(int device) {
  device_at_work = device;
  mprotect(kMemory, kRoom, PROT_READ | PROT_WRITE);
}

DeviceAtWork::~DeviceAtWork() { mprotect(kMemory, kRoom, PROT_NONE); }

char* shared_memory() { return kMemory + kGap; }

void reset_shared_memory(std::size_t bytes) {
  shared_bytes = bytes;
  std::memset(shared_memory(), kGarbage, bytes);
}

void touch(const void* address, std::size_t bytes, Touch kind, Space space) {
  check_place(address, bytes, space);
  const std::size_t offset = static_cast<const char*>(address) - kMemory;
  const std::uint32_t span = current_span();
  const int thread = thread_index();
  for (std::size_t i = 0; i < bytes; ++i) {
    note(kHistory[offset + i], kind, span, thread, offset < kSharedRoom ? "shared" : "global");
  }
}

void load(void* to, const void* from, int bytes) {
  touch(from, bytes, Touch::read);
  std::memcpy(to, from, bytes);
}

void store(void* to, const void* from, int bytes, bool shared) {
  touch(to, bytes, Touch::write, shared ? Space::shared : Space::global);
  std::memcpy(to, from, bytes);
}

void atomic(const void* cell, int bytes, bool adds) {
  // It races with plain writes, but not with its own kind. A swap may span cells that others own,
  // and may go to the host's memory.
  if (adds) touch(cell, bytes, Touch::read);
  if (reinterpret_cast<std::uintptr_t>(cell) % bytes != 0) fail("a misaligned atomic");
}

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {
#define HARNESS_ACCESS(bytes)                                                           \
  void __tsan_read##bytes(void* cell) { touch_if_on_device(cell, bytes, Touch::read); } \
  void __tsan_write##bytes(void* cell) { touch_if_on_device(cell, bytes, Touch::write); }
HARNESS_ACCESS(1)
HARNESS_ACCESS(2)
HARNESS_ACCESS(4)
HARNESS_ACCESS(8)
HARNESS_ACCESS(16)
void __tsan_read_range(char* first, std::size_t bytes) { touch_bytes(first, bytes, Touch::read); }
void __tsan_write_range(char* first, std::size_t bytes) { touch_bytes(first, bytes, Touch::write); }
void __tsan_init() {}
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

}  // namespace harness
