#pragma once

#include <array>
#include <functional>

#include "library/mhc/roles.h"
#include "library/mhc/schedule.h"
#include "tilewright/builder.h"

namespace tilewright::mhc {

class Draft;

/// All that a kernel depends on. The numbers of tokens, channels and iterations are not among it.
struct Variant {
  void (*write)(Draft&) = nullptr;
  Target target = Target::automatic;
  Widths widths;
  DTypes inputs;
  DTypes outputs;

  friend bool operator==(const Variant&, const Variant&) = default;
};

/// Its parameters are iters, eps, norm_eps, the inputs and the outputs, those in order of Role.
Kernel build(const char* name, const Variant& variant);

/// `count` indices from `first` on.
struct Run {
  Expr first;
  Expr count;

  [[nodiscard]] Subscript all() const { return slice(first, first + count); }
  /// The same number from zero, as in a tile.
  [[nodiscard]] Subscript local() const { return slice(0, count); }
};

/// The `index`th run of `length` among `total`.
inline Run nth_run(const Expr& index, std::int64_t length, const Expr& total) {
  return {index * length, min(length, total - index * length)};
}

inline Expr as_float(const Expr& value) { return cast(value, DType::float32); }

/// A program that is being written, with its parameters declared.
class Draft : public Builder {
 public:
  Draft(const char* name, const Variant& variant);

  [[nodiscard]] bool takes(Role role) const { return inputs_[index(role)].defined(); }
  [[nodiscard]] bool gives(Role role) const { return outputs_[index(role)].defined(); }
  [[nodiscard]] const Buffer& in(Role role) const { return inputs_[index(role)]; }
  [[nodiscard]] const Buffer& out(Role role) const { return outputs_[index(role)]; }

  /// An element of an input, as float32.
  template <class... Indices>
  [[nodiscard]] Expr read(Role role, const Indices&... indices) const {
    return as_float(in(role)(indices...));
  }

  Buffer floats(std::string name, const Exprs& shape, Here where = Here::here()) {
    return tile(std::move(name), shape, DType::float32, Space::automatic, where);
  }
  Buffer doubles(std::string name, const Exprs& shape, Here where = Here::here()) {
    return tile(std::move(name), shape, DType::float64, Space::automatic, where);
  }

  /// value(i) for each stream, bound to names.
  Exprs each_stream(const std::function<Expr(int)>& value);

  /// An extent of a grid or a workspace, or zero where it is not needed. One kernel thus holds the
  /// launches both for up to kFewTokens tokens and for more.
  [[nodiscard]] Expr if_few(const Expr& extent) const { return only(tokens <= kFewTokens, extent); }
  [[nodiscard]] Expr if_many(const Expr& extent) const { return only(tokens > kFewTokens, extent); }

  /// A launch with a block for each `schedule.tokens` tokens.
  void launch_on_tokens(const std::function<void(const Run&)>& body);

  /// The sum over all channels of each of the `count` values of terms(channel), in float64.
  Buffer sum_over_channels(int count, const std::function<Exprs(const Expr&)>& terms);

  const Widths widths;
  const int n = widths.streams;
  const int rows = widths.rows();
  const Schedule schedule;
  const Expr tokens = variable("tokens");
  const Expr channels = variable("channels");
  const Expr iters = scalar("iters", DType::int32);
  const Expr eps = scalar("eps", DType::float32);
  const Expr norm_eps = scalar("norm_eps", DType::float32);

 private:
  using Buffers = std::array<Buffer, kRoles>;

  Buffers declare(const DTypes& dtypes);
  /// The minimum tells proofs of bounds that an index stays below `extent`.
  static Expr only(const Expr& needed, const Expr& extent) {
    return min(extent, select(needed, extent, 0));
  }

  Buffers inputs_;
  Buffers outputs_;
};

/// start + weights[0] * values[0] + .., in that order. `start` may be undefined.
Expr weighted_sum(const Exprs& weights, const Exprs& values, Expr start = {});

}  // namespace tilewright::mhc
