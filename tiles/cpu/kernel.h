/// What every generated function includes: the vectors, and its dealings with the launcher.
#pragma once

#include "abi.h"
#include "stream.h"
#include "vector.h"

/// Precedes a loop whose iterations do not depend on each other.
#ifdef __clang__
#define TW_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define TW_INDEPENDENT _Pragma("GCC ivdep")
#endif

namespace tw {

TW_INLINE bool rarely(bool condition) { return __builtin_expect(condition, false); }

/// One element, at any alignment.
template <class T>
TW_INLINE T read(const T* address) {
  if constexpr (Same<T, bool>) {
    return read(reinterpret_cast<const u8*>(address)) != 0;
  } else if constexpr (NarrowFloat<T>) {
    return {read_unaligned<Bits<T>>(address)};
  } else {
    return read_unaligned<T>(address);
  }
}

template <class T>
TW_INLINE void write(T* address, T value) {
  // GCC vectorises stores of integers, but not of structs.
  if constexpr (NarrowFloat<T>) {
    write_unaligned(address, value.bits);
  } else {
    write_unaligned(address, value);
  }
}

template <class T>
TW_INLINE T scalar(const Context* context, int index) {
  return read(reinterpret_cast<const T*>(context->scalars + index));
}

inline int fail(Context* context, int site, i64 index, i64 extent) {
  context->fault_index = index;
  context->fault_extent = extent;
  return site;
}

/// Holds the lock for a key while it lives.
class Critical {
 public:
  TW_INLINE Critical(const Context* context, i64 key) : word_(context->locks) {
    if (word_ == nullptr) return;
    word_ += (key & (kLockCount - 1)) * kLockSpacing;
    lock(word_);
  }
  Critical(const Critical&) = delete;
  TW_INLINE ~Critical() {
    if (word_ != nullptr) unlock(word_);
  }

 private:
  i32* word_;
};

}  // namespace tw
