/// Writes a large output past the caches, which saves reading each line before it is overwritten.
#pragma once

#include "vector.h"

namespace tw {

/// Collects runs of consecutive elements in a small buffer, and sends them on as whole, aligned
/// cache lines. A run leaves while the next is computed, so memory and arithmetic overlap. Runs
/// that follow each other in memory share the line between them.
template <class T, i64 kCapacity>
class Stream {
 public:
  static constexpr i64 kLine = 64;
  static constexpr i64 kHalf = (kCapacity + 3 * kLine - 1) / kLine * kLine;

  /// `buffer` is aligned to a line, and has 2 * kCapacity + 6 * kLine bytes. A stream that is not
  /// `enabled` hands out the destination itself.
  TW_INLINE Stream(char* buffer, bool enabled) : buffer_(buffer), run_(buffer), enabled_(enabled) {}
  Stream(const Stream&) = delete;
  TW_INLINE ~Stream() {
    if (!enabled_) return;
    flush();
    stream_fence();
  }

  /// Where to put the `count` elements for `destination`. All must be written before `close`.
  /// If there is nothing else for the run to overlap with, whole lines had better leave `at_once`.
  TW_INLINE T* open(T* destination, i64 count, bool at_once = false) {
    if (!enabled_) return destination;
    bytes_ = count * i64(sizeof(T));
    direct_ =
        at_once && within_line(reinterpret_cast<char*>(destination)) == 0 && bytes_ % kLine == 0;
    if (direct_ || bytes_ <= 0 || bytes_ > kCapacity) {
      flush();
      bytes_ = 0;
      return destination;
    }
    start_ = reinterpret_cast<char*>(destination);
    run_ = from_ < until_ && run_ == buffer_ ? buffer_ + kHalf : buffer_;
    if (start_ == end_) {
      __builtin_memmove(run_, until_, kLine);
      carried_ = rest_;
      rest_ = 0;
    } else {
      send_rest();
      carried_ = 0;
      // A line that is only partly ours does pass through the cache.
      if (within_line(start_) != 0) prefetch(start_);
      if (within_line(start_ + bytes_) != 0) prefetch(start_ + bytes_ - 1);
    }
    return reinterpret_cast<T*>(run_ + within_line(start_));
  }

  /// Stores a vector of the open run, at a multiple of kLanes from its start.
  TW_INLINE void put(T* place, Vec<T> values) const {
    direct_ ? stream(place, values) : store(place, values);
  }

  TW_INLINE void close() {
    if (bytes_ == 0) return;
    send_lines();
    char* const first = start_ - carried_;
    end_ = start_ + bytes_;
    from_ = run_;
    to_ = start_ - within_line(start_);
    until_ = run_ + (end_ - within_line(end_) - to_);
    if (first != to_ && from_ < until_) {
      __builtin_memcpy(first, from_ + within_line(first), kLine - within_line(first));
      from_ += kLine;
      to_ += kLine;
    }
    rest_ = min(end_ - first, within_line(end_));
  }

  /// Sends on at least as much as one vector holds, if that much is waiting.
  TW_INLINE void step() {
    for (i64 sent = 0; sent < i64(sizeof(T)) * kLanes && from_ < until_; sent += kLine) send_line();
  }

 private:
  static TW_INLINE i64 within_line(const char* address) {
    return reinterpret_cast<i64>(address) & (kLine - 1);
  }

  TW_INLINE void send_line() {
#pragma GCC unroll 4
    for (int i = 0; i < kLine / 4; i += kLanes) {
      stream(reinterpret_cast<i32*>(to_) + i, load(reinterpret_cast<const i32*>(from_) + i));
    }
    from_ += kLine;
    to_ += kLine;
  }

  TW_INLINE void send_lines() {
    while (from_ < until_) send_line();
  }

  TW_INLINE void send_rest() {
    if (rest_ > 0) __builtin_memcpy(end_ - rest_, until_ + within_line(end_ - rest_), rest_);
    rest_ = 0;
  }

  TW_INLINE void flush() {
    send_lines();
    send_rest();
    end_ = nullptr;
  }

  char* buffer_;
  /// The open run: the half of the buffer that it is in, its destination and its length.
  char* run_;
  char* start_ = nullptr;
  i64 bytes_ = 0;
  /// The bytes just before it, which it took over from the last run.
  i64 carried_ = 0;
  /// The whole lines that wait, and where the first of them goes.
  const char* from_ = nullptr;
  const char* until_ = nullptr;
  char* to_ = nullptr;
  /// The `rest_` bytes before `end_` wait in the line at `until_`.
  char* end_ = nullptr;
  i64 rest_ = 0;
  bool enabled_;
  /// The open run goes straight to its destination.
  bool direct_ = false;
};

}  // namespace tw
