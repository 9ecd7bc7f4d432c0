#pragma once

#include <initializer_list>
#include <span>

#include "library/mhc/draft.h"
#include "tilewright/mhc.h"

namespace tilewright::mhc {

/// One call of an operator: checks its tensors, runs the kernel for them and shapes the results.
/// The options and the tensors must outlive it. It throws TypeError and ValueError.
class Call {
 public:
  /// `first` sets the leading dimensions, the channels, the streams' dtype and, unless `widths` has
  /// it, the number of streams.
  Call(const char* name, const ops::MhcOptions& options, Role role, const TensorView& first,
       Widths widths = {});

  Call& take(Role role, const TensorView& view);
  Call& take_if(Role role, const std::optional<TensorView>& view) {
    return view ? take(role, *view) : *this;
  }
  Call& give(std::initializer_list<Role> roles);
  /// Gives the gradients of those that it takes.
  Call& give_gradients(std::initializer_list<Role> roles);

  void run(void (*write)(Draft&));

  [[nodiscard]] Tensor result(Role role) const;
  [[nodiscard]] std::optional<Tensor> result_if(Role role) const;

  template <class Error = ValueError>
  [[noreturn]] void refuse(const std::string& argument, const std::string& problem) const {
    throw Error(std::string(name_) + ": argument '" + argument + "' " + problem);
  }

 private:
  /// A shape, without the cost of allocating one.
  struct Shape {
    std::array<std::int64_t, 2 * std::size_t{kMaxRank}> extents;
    std::size_t rank = 0;

    void add(std::int64_t extent) { extents[rank++] = extent; }
    operator std::span<const std::int64_t>() const { return {extents.data(), rank}; }
  };

  [[nodiscard]] Shape shape_in_call(Role role) const;
  [[nodiscard]] Shape shape_in_program(Role role) const;
  /// The view as the program takes it. It is of a copy, if the strides leave no other way.
  TensorView for_program(Role role, const TensorView& view);

  const char* name_;
  const ops::MhcOptions& options_;
  Role first_role_;
  const TensorView& first_;
  int leading_ = 0;
  std::int64_t tokens_ = 1;
  std::int64_t channels_ = 1;
  Variant variant_;
  std::array<const TensorView*, kRoles> inputs_{};
  std::vector<Tensor> copies_;
  std::vector<Tensor> results_;
};

}  // namespace tilewright::mhc
