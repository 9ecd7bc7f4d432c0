/// The part of a generated library's interface that its kernels include. It has no functions, which
/// would be compiled there with instructions that the CPU may lack.
#pragma once

#include <array>
#include <cstdint>

namespace tilewright_gemm {

using Size = std::int64_t;

/// A is m x k, B is k x n, and `out` is m x n and row-major. It must not overlap the others.
struct Arguments {
  Size m = 0;
  Size n = 0;
  Size k = 0;
  /// Matrices follow each other with no gap. For `grouped_rows`, only B has more than one.
  Size count = 1;
  const void* a = nullptr;
  const void* b = nullptr;
  void* out = nullptr;
  /// In elements, from one row to the next, or one column in that layout. Zero means no gaps.
  Size lda = 0;
  Size ldb = 0;
  Size ldc = 0;
  /// n and m elements of fp16.
  const void* scale = nullptr;
  const void* token_scale = nullptr;
  /// `count` cumulative row ends. Rows after the last are zero.
  const std::int64_t* offsets = nullptr;
};

namespace detail {

struct Call : Arguments {
  Size tile_m;
  Size tile_n;
  std::array<Size, 3> a_strides;
  std::array<Size, 3> b_strides;
  std::array<Size, 3> out_strides;
};

}  // namespace detail
}  // namespace tilewright_gemm
