#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tilewright/operand.h"
#include "tilewright/program.h"

namespace tilewright {

/// How a conversion rounds. `rint` takes ties to even and `round` away from zero.
enum class Rounding : std::uint8_t { rint, round, floor, ceil, trunc, odd };

struct GemmOptions {
  /// Whether to overwrite C instead of adding to it; may be a run-time condition.
  Expr clear = false;
  bool transpose_a = false;
  bool transpose_b = false;
  /// {m, k, n}, to limit all three operands.
  Exprs size = {};
};

/// Builds a Program, statement by statement.
///
/// Each tile operation checks its own shapes and dtypes, and throws CompileError at the caller's
/// line. Inputs come first and the destination last. Inputs broadcast as in NumPy, once surplus
/// unit dimensions are dropped. Slices whose run-time extents differ work on the smaller;
/// whole dimensions that differ are a fault. An operation
/// whose source and destination overlap reads the old values.
class Builder {
 public:
  using Here = Location;

  explicit Builder(std::string name, Here where = Here::here());
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  ~Builder();

  /// The verified program. The builder is spent afterwards.
  Program finish();

  // Declarations. A `variable` that is a whole extent of a tensor is a symbolic size.

  /// A parameter with any strides or, given a layout, one contiguous run of its storage size.
  Buffer tensor(std::string name, const Exprs& shape, DType dtype, Layout layout = {},
                Here where = Here::here());
  Expr scalar(std::string name, DType dtype);
  /// An int64 parameter that is a size, so that proofs may take arithmetic on it not to overflow.
  Expr size(std::string name);
  Buffer workspace(std::string name, const Exprs& shape, DType dtype, Layout layout = {},
                   Here where = Here::here());
  /// The shape may depend on symbolic sizes and scalar parameters.
  Buffer tile(std::string name, const Exprs& shape, DType dtype, Space space = Space::automatic,
              Here where = Here::here());

  // Structure, as lambdas. Statements outside a launch run as a launch of one block.

  void launch(const Expr& grid, const std::function<void(Expr)>& body, Here where = Here::here());
  void launch(const Expr& grid_x, const Expr& grid_y, const std::function<void(Expr, Expr)>& body,
              Here where = Here::here());
  void serial(const Expr& stop, const std::function<void(Expr)>& body, Here where = Here::here());
  void serial(const Expr& start, const Expr& stop, const std::function<void(Expr)>& body,
              Here where = Here::here());
  void pipelined(const Expr& stop, int stages, const std::function<void(Expr)>& body,
                 Here where = Here::here());
  void parallel(const Expr& stop, const std::function<void(Expr)>& body, Here where = Here::here());
  void parallel(const Expr& rows, const Expr& columns, const std::function<void(Expr, Expr)>& body,
                Here where = Here::here());
  void when(const Expr& condition, const std::function<void()>& body,
            const std::function<void()>& otherwise = {}, Here where = Here::here());
  void scope(ScopeKind kind, const std::function<void()>& body, Here where = Here::here());
  void on_pipe(std::string pipe, const std::function<void()>& body, Here where = Here::here());

  // The same structure for front ends: each `begin_` is closed by one `end`.

  /// Returns one block index for each extent of the grid.
  Exprs begin_launch(const Exprs& grid, Here where = Here::here());
  Expr begin_loop(std::string name, const Expr& start, const Expr& stop, LoopKind kind,
                  int stages = 0, Here where = Here::here());
  void begin_if(const Expr& condition, Here where = Here::here());
  /// Turns to the other branch of the open `begin_if`.
  void begin_else();
  void begin_scope(ScopeKind kind, std::string pipe = "", Here where = Here::here());
  void end();
  /// Which of the open launch's two Vector instances is running.
  [[nodiscard]] Expr sub_block() const;

  // Scalars.

  /// The value as of now: any element in it is read here, once.
  Expr let(const std::string& name, const Expr& value, Here where = Here::here());
  /// Converts as `cast` does.
  void store(const Operand& point, const Expr& value, Here where = Here::here());

  // Data movement. A `size` lines up with the trailing dimensions.

  /// Clipped to tensors: cells outside read as zero and are not written. Converts with `rint`.
  /// Extents must match once unit dimensions are dropped; a point takes the other side's.
  void copy(const Operand& src, const Operand& dst, const Exprs& size = {},
            Here where = Here::here());
  /// A copy that takes max(x, 0) on the way.
  void copy_relu(const Operand& src, const Operand& dst, const Exprs& size = {},
                 Here where = Here::here());
  /// A copy that adds to the destination, safely between blocks. `src` may be a scalar.
  void atomic_add(const Operand& src, const Operand& dst, const Exprs& size = {},
                  Here where = Here::here());
  /// The region of `size` at a point, or at the origin of a whole buffer. No size changes nothing.
  [[nodiscard]] static Operand sized(const Operand& operand, const Exprs& size,
                                     Here where = Here::here());

  /// C += A B, summed in float32, int32 or the wider type of C.
  void gemm(const Operand& a, const Operand& b, const Operand& c, const GemmOptions& options = {},
            Here where = Here::here());

  // Elementwise. A scalar is first converted to the dtype of the tiles beside it.

  /// Any scalar operation but the casts. Bitwise ones act on the bits of floats, `div` truncates
  /// integers, and the first input of `select` is the condition.
  void apply(Op op, const std::vector<Operand>& inputs, const Operand& dst,
             Here where = Here::here());
  /// dst = formula(one element of each input), converted with `rint`.
  void map(const std::vector<Operand>& inputs, const Operand& dst,
           const std::function<Expr(const Exprs&)>& formula, Here where = Here::here());
  void clamp(const Operand& src, const Operand& low, const Operand& high, const Operand& dst,
             Here where = Here::here());
  /// Integers saturate. From float32 to float32, rounds to a whole number.
  void convert(const Operand& src, const Operand& dst, Rounding rounding = Rounding::rint,
               Here where = Here::here());
  /// Broadcasts a scalar or a tile.
  void fill(const Operand& src, const Operand& dst, Here where = Here::here());
  /// dst[i, j, ..] = offset + i * strides[0] + j * strides[1] + ..
  void arange(const Operand& dst, const Exprs& strides, const Expr& offset = 0,
              Here where = Here::here());

  // Reductions. Negative axes count from the end.

  /// `combine` is add, mul, min, max or a bitwise operation. `dst` has extent 1 along `axes`, or
  /// lacks them. `accumulate` combines with the old dst; `formula` first maps each element.
  void reduce(Op combine, const Operand& src, const Operand& dst, const std::vector<int>& axes,
              bool accumulate = false, const std::function<Expr(Expr)>& formula = {},
              Here where = Here::here());
  /// Inclusive.
  void scan(Op combine, const Operand& src, const Operand& dst, int axis, bool reverse = false,
            Here where = Here::here());

  // Rearrangements.

  /// A copy in row-major order.
  void reshape(const Operand& src, const Operand& dst, Here where = Here::here());
  /// As `reshape`; and if both are whole tiles of one dtype, each later statement that writes one
  /// of them writes the other too.
  void alias(const Operand& src, const Operand& dst, Here where = Here::here());
  /// Axis i of dst is axis permutation[i] of src.
  void transpose(const Operand& src, const Operand& dst, const std::vector<int>& permutation,
                 Here where = Here::here());
  void flip(const Operand& src, const Operand& dst, int axis, Here where = Here::here());
  void concat(const std::vector<Operand>& srcs, const Operand& dst, int axis,
              Here where = Here::here());
  /// Writes the padded result at the origin of dst, which may be larger.
  void pad(const Operand& src, const Operand& dst, const Expr& value, const Exprs& low,
           const Exprs& high, Here where = Here::here());
  /// dst[.., j] = src[.., indices[.., j]]
  void gather(const Operand& src, const Operand& indices, const Operand& dst,
              Here where = Here::here());
  /// dst[.., j * n + c] = srcs[c][.., j], for n sources.
  void interleave(const std::vector<Operand>& srcs, const Operand& dst, Here where = Here::here());
  /// dsts[c][.., j] = src[.., j * n + c], for n destinations, of which any may be absent.
  void deinterleave(const Operand& src, const std::vector<std::optional<Operand>>& dsts,
                    Here where = Here::here());

  // Synchronisation and debugging.

  void signal(SignalKind kind, const Expr& id = 0, std::string pipe = "",
              Here where = Here::here());
  void print(const Operand& value, std::string message = "", bool hex = false,
             Here where = Here::here());

  struct State;

 private:
  std::unique_ptr<State> state_;
};

}  // namespace tilewright
