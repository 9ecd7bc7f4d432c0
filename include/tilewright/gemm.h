// The kernels behind tilewright::ops' matrix products: what each computes, how, and what it costs.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tilewright/architecture.h"
#include "tilewright/kernel.h"

namespace tilewright::gemm {

/// How a matrix lies in memory. `row` and `column` take any strides, and are fast where that
/// dimension's elements are adjacent. `packed` is what the CPU at hand multiplies fastest as B.
enum class Order : std::uint8_t { row, column, zn, nz, packed };

struct Matrix {
  DType dtype = DType::float16;
  Order order = Order::row;

  friend bool operator==(const Matrix&, const Matrix&) = default;
};

enum class Activation : std::uint8_t { none, relu, silu, gelu, gelu_tanh };

enum class Form : std::uint8_t {
  batched,       ///< `count` products of one size
  grouped_rows,  ///< `count` runs of the rows of A, each times a B of its own
  grouped_free,  ///< `count` products of any sizes, each a call of the batched program
};

/// out = activation(A B * scale[column] * token_scale[row] + bias[column]), rounded once.
/// Floats are summed in float32, and int8 in int32.
struct Operation {
  Form form = Form::batched;
  Matrix a;
  Matrix b;
  DType out = DType::float16;
  Activation activation = Activation::none;
  /// The dtypes of the vectors that it has. `offsets` is for `grouped_rows`.
  std::optional<DType> bias;
  std::optional<DType> scale;
  std::optional<DType> token_scale;
  std::optional<DType> offsets;

  friend bool operator==(const Operation&, const Operation&) = default;
};

struct Extents {
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;

  friend bool operator==(const Extents&, const Extents&) = default;
};

/// For `grouped_rows`, m counts the rows of all groups. For `grouped_free`, the size is typical.
struct Problem {
  Operation operation;
  Extents size;
  std::int64_t count = 1;

  friend bool operator==(const Problem&, const Problem&) = default;
};

enum class Strategy : std::uint8_t {
  basic,
  preload,    ///< loads run further ahead
  repack_a,   ///< these three first copy operands to a workspace,
  repack_b,   ///< in the order that the target
  repack_ab,  ///< reads best
  ascend950,  ///< the basic one, with the larger tiles of that chip
  small_m,    ///< so few rows that B is read once, where it lies
  split_k,    ///< `small_m` over parts of K, whose sums are then added in order
};

/// Blocks walk bands of `offset` rows of tiles, or of columns if `direction` is 1, to and fro.
/// With an offset of 0 they walk single ones, all the same way.
struct Swizzle {
  int offset = 0;
  int direction = 0;

  friend bool operator==(const Swizzle&, const Swizzle&) = default;
};

struct Schedule {
  Strategy strategy = Strategy::basic;
  /// What a block loads at a time, and what it multiplies at a time; they differ in k alone.
  /// A CPU shrinks the outer m and n to cut the output evenly.
  Extents outer;
  Extents inner;
  int stages = 2;
  Swizzle swizzle;
  int splits = 1;

  friend bool operator==(const Schedule&, const Schedule&) = default;
};

/// One kernel.
struct Entry {
  Operation operation;
  Schedule schedule;

  friend bool operator==(const Entry&, const Entry&) = default;
};

// The manifest.

/// "fp16", "int8"; "RowMajor", "zN"; "gelu_tanh".
std::string_view short_name(DType dtype);
std::string_view name(Order order);
std::string_view name(Activation activation);

/// Such as "00_basic_matmul".
std::string_view kind(const Entry& entry);
/// Letters, digits and underscores. Entries that differ have names that differ.
std::string name(const Entry& entry);

/// Visits each kernel of the target's manifest whose name holds `substring`.
void for_each_entry(const Architecture& target, std::string_view substring,
                    const std::function<void(const Entry&, const std::string& name)>& visit);

/// The schedules for any operation, in the manifest or not. No two are the same on this target.
std::vector<Schedule> schedules(const Operation& operation, const Architecture& target);

// Choosing.

/// Where a function takes a `device`, it is the number of a CUDA device, or this.
inline constexpr int kCpu = -1;

/// False where the workspace would grow with m x n. Any schedule gives the right result.
bool suits(const Schedule& schedule, const Problem& problem);

double estimate_seconds(const Problem& problem, const Schedule& schedule,
                        const Architecture& target);

/// What runs where nothing is tuned. It makes no full copy of a large operand, and the order of its
/// sums does not depend on the number of cores.
Schedule choose(const Problem& problem, const Architecture& target);

// Running.

/// Of `count` matrices of `rows` x `columns`, one after the other. Not for `row` and `column`.
Layout blocked_layout(const Matrix& matrix, const Expr& rows, const Expr& columns);

/// The tensors of a call. One with a blocked order is a contiguous run of its layout's size.
struct Operands {
  /// count x m x k, count x k x n and count x m x n, whatever their order. For `grouped_rows`,
  /// `a` and `out` have a count of 1.
  TensorView a;
  TensorView b;
  TensorView out;
  /// Of n, n, m and `count` elements. Offsets are cumulative row ends; ones that decrease or pass
  /// m are clamped, and rows after the last are products of nothing.
  TensorView bias;
  TensorView scale;
  TensorView token_scale;
  TensorView offsets;
};

/// Its parameters are the scalars count, m, n, k, tile_m and tile_n, and then those of the Operands
/// that it has. A `column` operand is passed transposed. On a CPU, entries that differ only in
/// their outer m and n mostly have the same program.
Program program(const Entry& entry, const Architecture& target);

/// What that program is called with. Here the tile shrinks; any tile_m and tile_n give one result.
std::vector<Argument> arguments(const Entry& entry, const Extents& size, std::int64_t count,
                                const Operands& operands);

/// The program, compiled once in a process. Native code is built at its first call.
const Kernel& kernel(const Entry& entry, const Architecture& target,
                     Target runner = Target::automatic);

/// A kernel (count, rows, columns, from, to) that copies matrices from one order to another. A
/// blocked `to` must hold zeros beforehand, for its padding.
const Kernel& converter(DType dtype, Order from, Order to, Target runner = Target::automatic);

}  // namespace tilewright::gemm
