#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "tilewright/buffer.h"

namespace tilewright {

/// A step along an axis moves `step` along dimension `dim` of the buffer. Step 0 broadcasts.
struct Axis {
  Expr extent;
  int dim = 0;
  std::int64_t step = 1;
};

/// A strided window on a buffer. Transposes, flips and broadcasts are all regions.
/// An extent below one makes it empty. No two moving axes share a dimension.
struct Region {
  Buffer buffer;
  Exprs origin;
  std::vector<Axis> axes;
  /// Cells outside the buffer read as zero and are not written. Otherwise they are a fault.
  bool clipped = false;

  static Region whole(const Buffer& buffer);

  [[nodiscard]] Exprs extents() const;
  /// The elements between neighbours along an axis, unless the buffer is blocked.
  [[nodiscard]] Expr stride(const Axis& axis) const;
  /// The buffer's indices at a position given per axis.
  [[nodiscard]] Exprs indices(const Exprs& position) const;
};

/// The tile operations. Their operands are described in one table, src/ir/tile_ops.cpp.
///
/// `value` is a formula over `element(i)` of the inputs and `position(axis)`. Unless stated, all
/// regions of an operation have the same extents. An input is either the very region of the
/// output or does not overlap it.
enum class TileOpKind : std::uint8_t {
  copy,        ///< output = value, which only converts its one input
  map,         ///< output = value
  reduce,      ///< output = `combine` over value along the axes where the output has step 0
  scan,        ///< output = running `combine` over value along the last axis
  atomic_add,  ///< output += value, safely between blocks
  gather,      ///< output[.., j] = value of inputs[0][.., inputs[1][.., j]]; a bad index is a fault
  reshape,     ///< output = value, both regions taken in row-major order
  gemm,        ///< output (m, n) = inputs[0] (m, k) times inputs[1] (k, n)
  pack,        ///< a copy of a matrix into a whole tile with a packed layout
};

/// Regions and scalars are evaluated once, before the operation; they hold no loads.
///
/// `reduce`, `scan` and `gemm` work in any order in the dtype of `value` (for `gemm`, the compute
/// type of the output) and cast each result once. A reduction over nothing gives the identity.
struct TileOp {
  TileOpKind kind = TileOpKind::map;
  std::vector<Region> inputs;
  Region output;
  Expr value;
  Op combine = Op::add;
  /// For `reduce` and `gemm`: whether the old output takes part.
  Expr accumulate = false;
  /// A hint: memory that is needed soon and worth fetching meanwhile. It may be out of range.
  std::vector<Region> upcoming;
  /// Regions of `upcoming` that a `gemm` will stream, as opposed to copy whole, come first.
  int streamed = 0;
};

struct Stmt;
using Block = std::vector<Stmt>;

/// Binds a variable until the end of the enclosing block.
struct Let {
  Expr var;
  Expr value;
};

struct Store {
  Buffer buffer;
  Exprs indices;
  Expr value;
};

/// A variable that a loop defines for the statements after it: `combine` over every value that
/// its body accumulates, in any order.
struct Reduction {
  Expr result;
  Op combine = Op::add;
};

/// Every loop means its iterations in order; the kind is a hint.
enum class LoopKind : std::uint8_t { serial, parallel, pipelined };

struct For {
  Expr var;
  Expr start;
  Expr stop;
  LoopKind kind = LoopKind::serial;
  Block body;
  int stages = 0;
  std::vector<Reduction> reductions;
};

struct If {
  Expr condition;
  Block then_body;
  Block else_body;
};

enum class ScopeKind : std::uint8_t { cube, vector, pipe };

/// Code of the Cube instance alone, of the Vector instances alone, or on one hardware queue.
struct Scope {
  ScopeKind kind = ScopeKind::pipe;
  std::string pipe;
  Block body;
};

enum class SignalKind : std::uint8_t {
  set_flag,          ///< these three order the pipes of one core, and mean nothing
  wait_flag,         ///< when statements
  pipe_barrier,      ///< run in order
  block_set,         ///< counts up: from Cube to both Vector instances, or from a Vector to Cube
  block_wait,        ///< waits for a count and takes it; Cube takes one from each Vector instance
  block_barrier,     ///< joins all blocks
  subblock_barrier,  ///< joins the two Vector instances
};

std::string_view name(SignalKind kind);

/// No tensor access moves across a signal.
struct Signal {
  SignalKind kind = SignalKind::block_set;
  Expr id;
  std::string pipe;
};

struct Print {
  std::string message;
  Region region;
  bool hex = false;
};

/// A fault if `condition` holds and `index` is not in [0, extent), along one dimension of a buffer.
struct Check {
  Expr condition;
  Expr index;
  Expr extent;
  std::string buffer;
  int dim = 0;
  /// If not empty, `index` is the extent of this other dimension, and must equal `extent` instead.
  std::string partner;
};

// Only passes make the statements from here on.

/// Adds a value to a reduction of an enclosing loop. If `running` is defined, binds it to the
/// result so far.
struct Accumulate {
  Expr result;
  Expr value;
  Expr running;
};

/// Runs its body while no other block runs one with the same key.
struct Locked {
  Expr key;
  Block body;
};

/// A hint that an element will be read soon. It may be out of range.
struct Prefetch {
  Buffer buffer;
  Exprs indices;
  /// Not so soon that it should take room in the nearest cache.
  bool far = false;
};

/// A hint that a loop stores consecutive elements of a tensor, one in each iteration and about
/// `bytes` in all, and that nothing else in the launch touches the tensor.
struct Stream {
  Buffer tensor;
  std::int64_t bytes = 0;
};

/// A loop from zero whose iterations may run in lock step. Below `steady_stop` the two bodies
/// mean the same, and `steady` is the simpler.
struct VectorLoop {
  Expr var;
  Expr stop;
  Block body;
  Expr steady_stop;
  Block steady;
  std::vector<Reduction> reductions;
  std::vector<Stream> streams;
  /// A hint: the tensors whose streams should go out to memory during this loop.
  std::vector<Buffer> drains;
  /// A hint: if not zero, `steady` works on narrow integers alone, this many of which fill a line.
  int narrow_lanes = 0;
};

/// Tiles that share their memory are separate buffers, which statements keep equal. A back end
/// that really shares the memory leaves those statements out.
enum class Aliasing : std::uint8_t {
  none,
  begins,   ///< a reshape whose output is from here on another view of its input
  mirrors,  ///< repeats the write before it on another view
};

struct Stmt {
  std::variant<Let, Store, TileOp, For, If, Scope, Signal, Print, Accumulate, Check, Locked,
               Prefetch, VectorLoop>
      node;
  Location where;
  Aliasing aliasing = Aliasing::none;

  template <class T>
  T* as() {
    return std::get_if<T>(&node);
  }
  template <class T>
  [[nodiscard]] const T* as() const {
    return std::get_if<T>(&node);
  }
};

/// A grid of blocks, which run in any order or at once. Each has its own tiles, which read as
/// zero until written.
///
/// A launch with a Vector scope is mixed: each block runs the body as one Cube instance and two
/// Vector instances, concurrently and with private tiles. Otherwise it runs the body once.
struct Launch {
  /// Block b of the flat grid has blocks[0] = b % grid[0], and so on.
  Exprs blocks;
  Exprs grid;
  /// 1 in the second Vector instance, otherwise 0.
  Expr sub_block;
  Block body;
  Location where;
};

/// A tensor if `buffer` is defined, otherwise a scalar.
struct Parameter {
  Buffer buffer;
  /// int64 for every integer dtype; `dtype` then only limits the values that a call may pass.
  Expr scalar;
  DType dtype = DType::float32;

  [[nodiscard]] const std::string& name() const {
    return buffer.defined() ? buffer->name : scalar->name;
  }
};

/// What is left to an Ascend compiler. None of it changes what a correct program computes.
struct AscendOptions {
  /// It orders the pipes of a core. Otherwise the program's own flags must.
  bool auto_sync = true;
  /// It may double the tiles that a loop loads or stores, to overlap the copies with other work.
  bool multi_buffer = true;
};

/// Launches that run one after the other.
struct Program {
  std::string name;
  std::vector<Parameter> parameters;
  /// Variables that a call binds from its tensors: each is a whole extent or stride of one.
  Exprs symbols;
  /// Tensors that last for one call and start as zero.
  std::vector<Buffer> workspaces;
  std::vector<Launch> launches;
  Location where;
  AscendOptions ascend;

  /// The tensor parameters, then the workspaces.
  [[nodiscard]] std::vector<Buffer> tensors() const;
  /// The scalar parameters, then the symbols.
  [[nodiscard]] Exprs scalars() const;
};

/// The text form.
std::string to_string(const Program& program);

/// Checks types, ranks, scoping and nesting. Throws CompileError at the offending line.
void verify(const Program& program);

}  // namespace tilewright
