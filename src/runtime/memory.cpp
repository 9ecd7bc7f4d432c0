#include "runtime/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <new>

#include "runtime/fork.h"
#include "runtime/parallel.h"

namespace tilewright {
namespace {

/// From here up, malloc may hand memory back to the system at each `free`.
constexpr std::int64_t kPooledFrom = std::int64_t{128} << 10;
constexpr std::int64_t kPoolBytes = std::int64_t{512} << 20;
constexpr int kPoolEntries = 16;

struct Mapping {
  char* data = nullptr;
  std::int64_t bytes = 0;
};

char* align_up(void* address, std::int64_t unit) {
  return reinterpret_cast<char*>(round_up(reinterpret_cast<std::intptr_t>(address), unit));
}

void unmap(Mapping mapping) {
  if (mapping.bytes > 0) munmap(mapping.data, mapping.bytes);
}

Mapping map(std::int64_t bytes) {
  bytes = round_up(bytes, sysconf(_SC_PAGESIZE));
  const std::int64_t slack = bytes >= kHugePage ? kHugePage : 0;
  void* start =
      mmap(nullptr, bytes + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  if (slack == 0) return {static_cast<char*>(start), bytes};

  char* data = align_up(start, kHugePage);
  const std::int64_t before = data - static_cast<char*>(start);
  unmap({data - before, before});
  unmap({data + bytes, slack - before});
  madvise(data, bytes, MADV_HUGEPAGE);
  return {data, bytes};
}

/// Freed mappings, the oldest first. It has no destructor, as tensors may outlive static objects.
class Pool {
 public:
  /// The newest that wastes little, which is the likeliest to be in cache still; or none.
  Mapping take(std::int64_t bytes) {
    const auto lock = brief_lock();
    for (int i = count_ - 1; i >= 0; --i) {
      if (free_[i].bytes >= bytes && free_[i].bytes <= bytes + bytes / 4) return remove(i);
    }
    return {};
  }

  void give(Mapping mapping) {
    if (mapping.bytes > kPoolBytes) return unmap(mapping);
    auto lock = brief_lock();
    while (count_ == kPoolEntries || bytes_ + mapping.bytes > kPoolBytes) {
      const Mapping oldest = remove(0);
      lock.unlock();
      unmap(oldest);
      lock.lock();
    }
    free_[count_++] = mapping;
    bytes_ += mapping.bytes;
  }

 private:
  Mapping remove(int i) {
    const Mapping mapping = free_[i];
    std::copy(free_.begin() + i + 1, free_.begin() + count_--, free_.begin() + i);
    bytes_ -= mapping.bytes;
    return mapping;
  }

  std::array<Mapping, kPoolEntries> free_;
  int count_ = 0;
  std::int64_t bytes_ = 0;
};

constinit Pool pool;

void clear(char* data, std::int64_t bytes) {
  constexpr std::int64_t kPiece = std::int64_t{64} << 10;
  const std::int64_t pieces = (bytes + kPiece - 1) / kPiece;
  parallel_for(pieces, workers_for(pieces, kPiece / 32.0), [&](auto first, auto last) {
    std::memset(data + first * kPiece, 0, std::min(last * kPiece, bytes) - first * kPiece);
  });
}

}  // namespace

std::shared_ptr<void> allocate(std::int64_t bytes, Contents contents) {
  if (bytes < 0 || bytes >= kBeyondAnyMemory) throw std::bad_alloc();
  if (bytes < kPooledFrom) {
    void* start = std::malloc(bytes + kAlignment);
    if (start == nullptr) throw std::bad_alloc();
    char* data = align_up(start, kAlignment);
    if (contents == Contents::zero) std::memset(data, 0, bytes);
    return {data, [start](void*) { std::free(start); }};
  }
  Mapping mapping = pool.take(bytes);
  if (mapping.data == nullptr) {
    mapping = map(bytes);
  } else if (contents == Contents::zero) {
    clear(mapping.data, bytes);
  }
  return {mapping.data, [mapping](void*) { pool.give(mapping); }};
}

}  // namespace tilewright
