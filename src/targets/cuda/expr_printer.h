#pragma once

#include "targets/cpp/scalar_printer.h"
#include "targets/cuda/alignment.h"
#include "targets/cuda/mapping.h"
#include "targets/cuda/runs.h"

namespace tilewright::cuda {

/// Prints what one thread computes, on the functions of tiles/cuda. A buffer that the mapping does
/// not know is an array of the thread's own.
class ExprPrinter final : public ScalarPrinter {
 public:
  ExprPrinter(SourceWriter& out, const Mapping& mapping, Alignment alignment)
      : ScalarPrinter(out), mapping(mapping), alignment(std::move(alignment)) {}

  std::string value(const Expr& expr);
  [[nodiscard]] bool is_in_memory(const Buffer& buffer) const;
  [[nodiscard]] bool is_shared(const Buffer& buffer) const;
  /// In cells from the start of a buffer in memory.
  [[nodiscard]] Expr offset(const Buffer& buffer, const Exprs& indices) const;
  std::string address(const Buffer& buffer, const Exprs& indices);
  /// What may be assigned to.
  std::string cell(const Buffer& buffer, const Exprs& indices);

  /// Writes `body` under a condition, with no `if` where that is constant.
  void when(const Expr& condition, const std::function<void()>& body);
  /// Writes a loop from zero. `unroll` is its factor: 0 unrolls it whole, and -1 leaves it open.
  void repeat(const Expr& var, const Expr& stop, std::int64_t unroll,
              const std::function<void()>& body);
  /// Declares a new variable with this value, unless it is a constant or a variable already.
  Expr named(const char* name, const Expr& expr);

  /// Names each costly part of a statement's index arithmetic that uses no variable which it binds.
  /// The builder writes these out at every use, and in unrolled code NVRTC takes minutes over that.
  void name_invariants(const Stmt& stmt);

  const Mapping& mapping;
  Alignment alignment;
  /// For the variable of each enclosing dealt loop, the present slot.
  ExprMap<Expr> slots;
  /// The variables that `name_invariants` has declared in the enclosing blocks.
  ExprMap<Expr> invariants;

 private:
  std::string load_text(const Expr& load) override;
  [[nodiscard]] bool uses_operator(const Expr& call) const override;
};

/// Writes a gemm.
void print_gemm(const TileOp& op, SourceWriter& out, ExprPrinter& exprs);

/// The iterations of a dealt loop that make up one run.
struct RunRange {
  Expr var;
  Expr start;
  int length;
  /// Which of them this thread carries out.
  Expr active;
};

/// Writes the load or the store of a run: in wide accesses where it is whole and aligned.
void print_run(const Run& run, const RunRange& range, SourceWriter& out, ExprPrinter& exprs);

/// If the plan only copies a run of a tensor to shared memory, writes that as an asynchronous copy.
bool print_fetch(const RunPlan& plan, const RunRange& range, SourceWriter& out, ExprPrinter& exprs);

}  // namespace tilewright::cuda
