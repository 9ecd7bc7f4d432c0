#pragma once

#include <map>
#include <set>
#include <vector>

#include "ir/traverse.h"

namespace tilewright::checker {

/// The buffers whose values a check needs. Most findings follow from which cells are touched, so
/// most arithmetic can be skipped.
///
/// It starts with what decides an index, a branch or a bound. An observer that meets a question of
/// values asks for more, and the run is then repeated with those.
class ValueSlice {
 public:
  /// The program must outlive it.
  explicit ValueSlice(const Program& program);

  /// Whether this run has its values. It has those of a tensor that nothing writes.
  [[nodiscard]] bool has_values(const Buffer& buffer) const;
  [[nodiscard]] bool is_written(const Buffer& buffer) const { return writers_.contains(buffer); }
  /// Whether the contents of an argument have mattered.
  [[nodiscard]] bool depends_on_data() const;

  /// True if this run has the values. Otherwise its findings are void, and the next run has them.
  bool ask(const Buffer& buffer);
  bool ask(const Expr& expr);
  /// False if the last run had all that was asked for.
  bool prepare_another_run();

 private:
  void need(const Buffer& buffer);
  void need(const Expr& expr);
  /// What decides which cells an expression loads.
  void need_addresses(const Expr& expr);

  std::map<Buffer, std::vector<const Stmt*>> writers_;
  ExprMap<Expr> unvisited_bindings_;
  std::set<Buffer> needed_;
  std::set<Buffer> computed_;
  bool complete_ = true;
};

}  // namespace tilewright::checker
