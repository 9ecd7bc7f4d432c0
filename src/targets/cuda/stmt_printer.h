#pragma once

#include <vector>

#include "targets/cuda/expr_printer.h"

namespace tilewright::cuda {

/// Prints the body of one instance, as mapping.h describes it. The code has a `team` and a `grid`
/// in scope, and `signals` if it is `mixed`; it stops with `return`.
class StmtPrinter {
 public:
  /// Statements that can fail are appended to `sites`.
  StmtPrinter(SourceWriter& out, ExprPrinter& exprs, std::vector<Stmt>& sites, bool mixed)
      : out_(out), exprs_(exprs), mapping_(exprs.mapping), sites_(sites), mixed_(mixed) {}

  void print(const Block& body);

 private:
  /// What holds at some depth of dealt loops.
  struct Level {
    bool dealt = false;
    /// The bits of the thread's number that the loops use.
    int bits = 0;
    /// Whether this thread has an iteration, and takes the branches that differ between threads.
    Expr active = true;
    /// Whether it has passed its checks so far. After a failure it only keeps the others company.
    Expr sound = true;
    bool fetching = false;
  };

  // What all threads walk through.
  void print_together(const Block& block, const Level& level);
  void print_together(const Stmt& stmt, const Level& level);
  void print_branch(const If& branch, Level level);
  void print_signal(const Stmt& stmt);
  void print_dealt(const For& loop, const Level& outer);
  void print_innermost(const For& loop, const Expr& number, const Expr& start, const Level& level);
  void for_each_cell(const For& loop, const Expr& number, const Expr& start, const Expr& cell,
                     const std::function<void()>& body);
  /// Whether a body only computes the arrays of its stores, from other arrays. It then needs no
  /// branches, since each store has its own condition.
  [[nodiscard]] bool only_fills_runs(const RunPlan& plan) const;
  void print_unconditionally(const Block& block);
  void print_lone_leaf(const Stmt& stmt, const Level& level);
  void start_reductions(const For& loop);
  void finish_reductions(const For& loop, int bits);

  // What one thread runs.
  void print_leaf(const std::function<void()>& body, const Block& leaf, const Expr& runs,
                  const Expr& stores);
  void print_alone(const Block& block);
  void print_alone(const Stmt& stmt);
  void print_atomic(const Store& store);
  void print_serial(const For& loop, const std::function<void()>& body);
  void print_check(const Stmt& stmt, const Expr& guard, const std::string& then);

  /// Whether this thread is the first of its replicas.
  [[nodiscard]] Expr is_first(const Level& level) const;
  std::size_t site(const Stmt& stmt);

  SourceWriter& out_;
  ExprPrinter& exprs_;
  const Mapping& mapping_;
  std::vector<Stmt>& sites_;
  bool mixed_;
  Expr thread_;
  Expr sound_ = variable("sound", DType::boolean);
  ExprMap<Op> combines_;
  /// In a leaf: whether this thread stores to memory, and the label at the end.
  Expr stores_ = true;
  std::string leaf_end_;
};

}  // namespace tilewright::cuda
