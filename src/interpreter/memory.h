#pragma once

#include <cstdint>
#include <vector>

#include "interpreter/window.h"
#include "ir/scalar_code.h"

namespace tilewright::interpreter {

/// The cells of a region, in row-major order.
using Values = std::vector<Bits>;

/// An access outside its buffer.
class OutOfRange : public KernelError {
 public:
  using KernelError::KernelError;
};

/// The buffers as one instance sees them. Every access goes through here, and one that is out of
/// range throws OutOfRange at the current statement.
class Memory final : public ScalarCode::Loader {
 public:
  Memory(const std::vector<Array>& arrays, char* arena) : arrays_(arrays), arena_(arena) {}

  void enter(const Stmt& statement) { statement_ = &statement; }
  [[nodiscard]] const Stmt& statement() const { return *statement_; }
  [[nodiscard]] const Array& array(int number) const { return arrays_[number]; }

  Bits load(int array, const Bits* indices) override;
  void store(int array, const Bits* indices, Bits value);

  [[nodiscard]] Values read(const Window& window) const;
  /// Writes as many cells as there are values.
  void write(const Window& window, const Values& values);
  void add(const Window& window, const Values& values);

  /// Faults unless `index` is in [0, extent).
  void check(const std::string& buffer, int dim, std::int64_t index, std::int64_t extent) const;
  /// Faults if the window leaves its buffer without being clipped, or is absurdly large.
  void check(const Window& window) const;

 private:
  [[nodiscard]] char* base(const Array& array) const;
  /// Null if the array has no values.
  [[nodiscard]] char* locate(const Array& array, const Bits* indices) const;

  const std::vector<Array>& arrays_;
  char* arena_;
  const Stmt* statement_ = nullptr;
};

}  // namespace tilewright::interpreter
