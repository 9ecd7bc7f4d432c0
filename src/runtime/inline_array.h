#pragma once

#include <cstddef>
#include <span>

namespace tilewright {

/// An uninitialised array of run-time size that uses the heap only above `kInline` elements.
template <class T, std::size_t kInline>
class InlineArray {
 public:
  explicit InlineArray(std::size_t size)
      : data_(size > kInline ? new T[size] : inline_), size_(size) {}
  InlineArray(const InlineArray&) = delete;
  InlineArray& operator=(const InlineArray&) = delete;
  ~InlineArray() {
    if (size_ > kInline) delete[] data_;
  }

  T& operator[](std::size_t i) { return data_[i]; }
  const T& operator[](std::size_t i) const { return data_[i]; }
  [[nodiscard]] const T* data() const { return data_; }
  [[nodiscard]] std::span<const T> span() const { return {data_, size_}; }

 private:
  T* data_;
  std::size_t size_;
  T inline_[kInline];
};

}  // namespace tilewright
