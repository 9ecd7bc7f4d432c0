// The tensors that mHC programs take and give. Both a call's checks and a program's parameters
// follow from this table.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tilewright/dtype.h"

namespace tilewright::mhc {

inline constexpr int kMaxStreams = 8;

enum class Role : std::uint8_t {
  // clang-format off
  x, y, h, h_in, h_out,
  phi, alpha, bias, norm_weight,
  logits, pre_mix, h_pre, h_post, h_res,
  hc_before_norm, inv_rms,
  // clang-format on
};
inline constexpr int kValueRoles = static_cast<int>(Role::inv_rms) + 1;
/// Each has a gradient.
inline constexpr int kRoles = 2 * kValueRoles;

constexpr int index(Role role) { return static_cast<int>(role); }
constexpr Role grad(Role role) { return static_cast<Role>(index(role) + kValueRoles); }
constexpr Role value_of(Role role) { return static_cast<Role>(index(role) % kValueRoles); }

enum class Dim : std::uint8_t { tokens, streams, channels, rows, gates, one };

enum class Holds : std::uint8_t { stream, parameter, coefficients, saved };

struct RoleInfo {
  const char* name;
  Holds holds;
  /// As programs see it. A call has any leading dimensions for the tokens, and a parameter's
  /// streams and channels as one dimension.
  std::vector<Dim> shape;
};

const RoleInfo& info(Role role);
std::string name(Role role);

/// The dtype of each tensor that is present.
using DTypes = std::array<std::optional<DType>, kRoles>;

/// The extents that a program is built for.
struct Widths {
  int streams = 0;
  /// The head has the first of the three gates alone.
  int gates = 3;

  [[nodiscard]] int rows() const { return gates == 1 ? streams : streams * (2 + streams); }

  template <class Extent>
  [[nodiscard]] Extent extent(Dim dim, const Extent& tokens, const Extent& channels) const {
    if (dim == Dim::tokens) return tokens;
    if (dim == Dim::channels) return channels;
    return dim == Dim::streams ? streams
           : dim == Dim::rows  ? rows()
           : dim == Dim::gates ? gates
                               : 1;
  }

  friend bool operator==(const Widths&, const Widths&) = default;
};

}  // namespace tilewright::mhc
