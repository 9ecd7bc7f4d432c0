#pragma once

#include <vector>

#include "targets/cpu/expr_printer.h"
#include "targets/cpu/isa.h"

namespace tilewright::cpu {

/// Prints the statements of a lowered program.
class StmtPrinter {
 public:
  /// Statements that call back or can fail are appended to `sites`.
  StmtPrinter(SourceWriter& out, std::vector<Stmt>& sites, const Isa& isa)
      : out_(out), exprs_(out), sites_(sites), isa_(isa), lanes_(isa.lanes()) {}

  void print(const Block& block);

 private:
  void print(const Let& let);
  void print(const Store& store);
  void print(const TileOp& op);
  void print(const For& loop);
  void print(const If& branch);
  void print(const Scope& scope);
  void print(const Signal& signal);
  void print(const Print& node);
  void print(const Accumulate& node);
  void print(const Check& check);
  void print(const Locked& locked);
  void print(const Prefetch& prefetch);
  void print(const VectorLoop& loop);

  void open_streams(const VectorLoop& loop);
  void drain(const Buffer& tensor);
  void print_steps(const VectorLoop& loop);
  void print_lanes(const VectorLoop& loop, const Block& body, const Mask& mask);
  void print_narrow_lanes(const VectorLoop& loop, const Block& body);
  void print_masked(const Block& block, const Mask& mask);
  /// As a vector if `var` is one, otherwise as a scalar.
  std::string value_for(const Expr& var, const Expr& value);
  std::string type_of(const Expr& var);
  /// The number of the statement being printed.
  std::size_t site();

  SourceWriter& out_;
  ExprPrinter exprs_;
  std::vector<Stmt>& sites_;
  const Isa& isa_;
  int lanes_;
  const Stmt* current_ = nullptr;
  Mask mask_;
  /// The operation of each open reduction, or the Reducer of one that runs across lanes.
  ExprMap<Op> combines_;
  ExprMap<std::string> reducers_;
  struct OpenRun {
    std::string stream;
    /// Where the present vector goes.
    std::string place;
  };
  /// For each streamed tensor, the runs of the loop's stores to it, that of the next store first.
  std::map<Buffer, std::vector<OpenRun>> open_runs_;
  std::map<Buffer, int> streams_used_;
};

/// The tw::Stream of one store to a tensor. Those of a function are numbered in order from zero.
std::string stream_name(SourceWriter& out, const Buffer& tensor, int number);

/// The call to tiles/cpu for a gemm, a pack or a transposing copy.
std::string matrix_call(const TileOp& op, ExprPrinter& exprs, const Isa& isa);

}  // namespace tilewright::cpu
