#pragma once

#include <functional>
#include <set>
#include <vector>

#include "check/findings.h"
#include "check/placement.h"

namespace tilewright::checker {

/// The size of a buffer of one core.
std::int64_t capacity_of(Space space, const Architecture& chip);
/// How much of K the matrix unit takes at a time, with two slices in each of L0A and L0B.
std::int64_t slice_depth(std::int64_t m, std::int64_t n, std::int64_t k, DType dtype,
                         const Architecture& chip);

/// What the tiles and the scratch of one launch take of a core's buffers.
///
/// It follows Huawei's compiler: tiles that are never in use together share their room, the result
/// of an elementwise operation may replace an input, and multi-buffering is given up where it does
/// not fit. Gaps between tiles are not modelled.
class MemoryPlan {
 public:
  /// The value of an extent, or nothing if it changes within the launch.
  using Sizes = std::function<std::optional<std::int64_t>(const Expr&)>;

  MemoryPlan(const Launch& launch, const Placement& placement, const AscendOptions& options,
             const Architecture& chip, const Sizes& sizes);

  [[nodiscard]] bool fits() const { return fits(Variant{}); }
  /// More than one if it is multi-buffered.
  [[nodiscard]] int copies(const Buffer& tile) const;
  /// Adds its allocations, peaks and findings.
  void report(int launch, Report& report, Findings& findings) const;

 private:
  class Survey;

  /// A tile in one buffer, or the scratch of one operation.
  struct Item {
    std::string name;
    Buffer tile;
    Space space;
    Extents shape;
    int cell_bytes;
    Location where;
    bool estimated = false;
    int copies = 1;
    /// Whether a pipelined loop asks for those copies.
    bool staged = false;
    /// By moment: whether it is in use, with one copy and with all.
    std::vector<bool> live;
    std::vector<bool> live_buffered;
  };

  struct Variant {
    bool buffered = false;
    /// Every extent of `from` is taken as `to`.
    std::int64_t from = 0;
    std::int64_t to = 0;

    [[nodiscard]] Extents shape(const Item& item) const;
  };

  struct Crowd {
    std::int64_t bytes = 0;
    std::size_t moment = 0;
  };

  [[nodiscard]] std::int64_t bytes(const Item& item, const Variant& variant) const;
  [[nodiscard]] Crowd peak(Space space, const Variant& variant) const;
  [[nodiscard]] bool fits(const Variant& variant) const;
  /// The items of a buffer at its fullest, the largest first.
  [[nodiscard]] std::vector<const Item*> crowd(Space space, const Variant& variant) const;
  [[nodiscard]] std::string table(Space space, const Variant& variant) const;
  [[nodiscard]] std::string remedy(Space space) const;

  const Architecture& chip_;
  /// Whether the compiler may give each Vector core half of every tile in UB.
  bool divided_;
  std::vector<Item> items_;
  /// A statement has two moments: it reads, and then it writes.
  std::vector<Location> moments_;
  /// The moments that touch each buffer.
  std::set<std::pair<Space, std::size_t>> busy_;
  bool buffered_ = false;
};

}  // namespace tilewright::checker
