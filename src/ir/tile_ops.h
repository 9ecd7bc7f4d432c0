#pragma once

#include <functional>
#include <string_view>

#include "tilewright/program.h"

namespace tilewright {

struct TileOpInfo {
  TileOpKind kind;
  std::string_view name;
  /// -1 for any number.
  int inputs;
  /// Whether every region has the output's extents.
  bool same_extents;
  /// Whether each output cell depends on the inputs' cells at the same position alone.
  bool pointwise;
  bool always_reads_output;
};

const TileOpInfo& info(TileOpKind kind);

/// Whether the old contents of the output may take part.
bool reads_output(const TileOp& op);

/// Calls `read` on each region that the operation may read. It writes all of `op.output`.
void for_each_read(const TileOp& op, const std::function<void(const Region&)>& read);

/// The operation's formula at one position, given the element of each input there.
Expr instantiate(const TileOp& op, const Exprs& elements, const Exprs& position);

/// The position of cell number `flat` in row-major order.
Exprs unflatten(Expr flat, const Exprs& extents);

bool same(const Region& a, const Region& b);

/// What a check demands, where its condition holds.
Expr demand(const Check& check);
std::string fault_message(const Check& check, std::int64_t index, std::int64_t extent);

/// The words of a failed bounds check, the same on every target.
std::string out_of_range_message(const std::string& buffer, int dim, std::int64_t index,
                                 std::int64_t extent);

}  // namespace tilewright
