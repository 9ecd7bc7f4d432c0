/// The interface of a library that `tilewright generate` wrote.
///
///     tilewright_gemm::Registry registry;
///     tilewright_gemm::register_all_kernels(registry);
///     registry.run({}, {.m = m, .n = n, .k = k, .a = a, .b = b, .out = out});
///
/// Threads follow OMP_NUM_THREADS, and several may call at once. A wrong argument throws
/// std::invalid_argument, and a lack of memory std::runtime_error.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "tilewright_gemm_arguments.h"

namespace tilewright_gemm {

enum class DType { fp16, bf16, fp32, int8, int32 };
/// `Registry::pack` makes the last three.
enum class Layout { row, column, zN, nZ, packed };
enum class Activation { none, relu, silu, gelu, gelu_tanh };

enum class Form {
  batched,       ///< `count` products of one size
  grouped_rows,  ///< `count` runs of the rows of A, each times a B of its own
  grouped_free,  ///< as `batched`; make a call for each size
};

/// out = activation(A B), or A B * scale[column] * token_scale[row] if it is `scaled`.
struct Operation {
  DType input = DType::fp16;
  Layout a = Layout::row;
  Layout b = Layout::row;
  DType out = DType::fp16;
  Form form = Form::batched;
  Activation activation = Activation::none;
  bool scaled = false;

  friend bool operator==(const Operation&, const Operation&) = default;
};

namespace detail {

inline void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(std::string("tilewright_gemm: ") + message);
}

inline void check_status(const char* failure) {
  if (failure != nullptr) throw std::runtime_error(std::string("tilewright_gemm: ") + failure);
}

inline std::array<Size, 3> strides(Layout layout, Size rows, Size columns, Size leading) {
  const Size lines = layout == Layout::column ? columns : rows;
  const Size length = layout == Layout::column ? rows : columns;
  require(leading == 0 || layout <= Layout::column, "a blocked layout has no leading dimension");
  require(leading == 0 || leading >= length, "a leading dimension is shorter than its matrix");
  if (leading == 0) leading = length;
  return {lines * leading, leading, 1};
}

/// One edge of a kernel's tiles.
struct Tile {
  Size most;
  Size unit;

  /// The least multiple of the unit that cuts the extent into as few tiles as `most` does.
  [[nodiscard]] Size within(Size extent) const {
    const Size tiles = (extent - 1) / most + 1;
    return ((extent - 1) / (tiles * unit) + 1) * unit;
  }
};

// Sizes with no winner of their own go by their class: that of the least of these that is as large,
// or else of the last.
inline constexpr std::array<Size, 12> kRows{1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 4096};
inline constexpr std::array<Size, 6> kColumns{1, 16, 48, 256, 1024, 4096};
inline constexpr std::array<Size, 3> kDepths{64, 512, 4096};

template <std::size_t kCount>
std::size_t class_of(Size size, const std::array<Size, kCount>& bounds) {
  std::size_t place = 0;
  while (place + 1 < kCount && bounds[place] < size) ++place;
  return place;
}

}  // namespace detail

struct Kernel {
  /// As in `tilewright kernels`.
  const char* name;
  Operation operation;
  detail::Tile tile_m;
  detail::Tile tile_n;
  const char* (*program)(const detail::Call&);

  void run(const Arguments& given) const {
    using detail::require;
    using detail::strides;
    require(given.m >= 0 && given.n >= 0 && given.k >= 0 && given.count >= 0, "a size is negative");
    const bool grouped = operation.form == Form::grouped_rows;
    if (given.m == 0 || given.n == 0 || (given.count == 0 && !grouped)) return;
    require(given.out != nullptr, "out is null");
    require((given.a != nullptr && given.b != nullptr) || given.k == 0, "a or b is null");
    require(!operation.scaled || (given.scale != nullptr && given.token_scale != nullptr),
            "scale or token_scale is null");
    require(!grouped || given.offsets != nullptr, "offsets is null");
    for (Size i = 0, last = 0; grouped && i < given.count; last = given.offsets[i++]) {
      require(last <= given.offsets[i] && given.offsets[i] <= given.m,
              "offsets must not decrease, or pass m");
    }
    detail::check_status(program({given, tile_m.within(given.m), tile_n.within(given.n),
                                  strides(operation.a, given.m, given.k, given.lda),
                                  strides(operation.b, given.k, given.n, given.ldb),
                                  strides(Layout::row, given.m, given.n, given.ldc)}));
  }
};

struct Registry {
  /// Kernels are given by their places in `kernels`.
  struct Winner {
    Size m, n, k, count;
    int kernel;
  };
  struct Dispatch {
    Operation operation;
    std::vector<Winner> winners;
    /// For each class of m, then of n, then of k.
    std::vector<int> by_class;
  };
  struct Packer {
    DType dtype;
    Layout layout;
    /// Rows and columns are padded to multiples of these.
    Size rows, columns;
    const char* (*program)(Size count, Size rows, Size columns, const void* from, void* to);
  };

  std::vector<Kernel> kernels;
  std::vector<Dispatch> dispatch;
  std::vector<Packer> packers;

  /// Null if there is none.
  [[nodiscard]] const Kernel* find(std::string_view name) const {
    for (const Kernel& kernel : kernels) {
      if (kernel.name == name) return &kernel;
    }
    return nullptr;
  }

  /// The winner for these sizes, or else the kernel that the cost model chose for their class.
  [[nodiscard]] const Kernel& select(const Operation& operation, Arguments sizes) const {
    using namespace detail;
    if (operation.form == Form::grouped_free) {
      for (Size* size : {&sizes.m, &sizes.n, &sizes.k}) {
        *size = *size > 0 ? static_cast<Size>(std::bit_ceil<std::uint64_t>(*size)) : 0;
      }
      sizes.count = 1;
    }
    for (const Dispatch& table : dispatch) {
      if (table.operation != operation) continue;
      for (const auto& [m, n, k, count, kernel] : table.winners) {
        if (m == sizes.m && n == sizes.n && k == sizes.k && count == sizes.count) {
          return kernels[kernel];
        }
      }
      if (operation.form == Form::grouped_rows && sizes.count > 0) sizes.m /= sizes.count;
      const std::size_t place =
          class_of(sizes.m, kRows) * kColumns.size() + class_of(sizes.n, kColumns);
      return kernels[table.by_class[place * kDepths.size() + class_of(sizes.k, kDepths)]];
    }
    throw std::invalid_argument("tilewright_gemm: no kernel was generated for this operation");
  }

  void run(const Operation& operation, const Arguments& arguments) const {
    select(operation, arguments).run(arguments);
  }

  /// `count` row-major matrices with no gaps, in a blocked layout that one of the kernels takes.
  [[nodiscard]] std::vector<std::byte> pack(DType dtype, Layout layout, const void* from, Size rows,
                                            Size columns, Size count = 1) const {
    detail::require(rows >= 0 && columns >= 0 && count >= 0, "a size is negative");
    for (const Packer& packer : packers) {
      if (packer.dtype != dtype || packer.layout != layout) continue;
      const auto padded = [](Size size, Size unit) { return (size + unit - 1) / unit * unit; };
      const Size bytes = dtype == DType::fp32 ? 4 : dtype == DType::int8 ? 1 : 2;
      std::vector<std::byte> to(count * padded(rows, packer.rows) *
                                padded(columns, packer.columns) * bytes);
      detail::check_status(packer.program(count, rows, columns, from, to.data()));
      return to;
    }
    throw std::invalid_argument("tilewright_gemm: no kernel takes this dtype in this layout");
  }
};

/// Makes the registry hold every kernel of the library, and their dispatch tables. Throws
/// std::runtime_error on a CPU that lacks instructions that they use.
void register_all_kernels(Registry& registry);

}  // namespace tilewright_gemm
