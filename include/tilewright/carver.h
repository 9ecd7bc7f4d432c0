#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>
#include <vector>

#include "tilewright/architecture.h"
#include "tilewright/dtype.h"

namespace tilewright::carver {

using Extents = std::vector<std::int64_t>;

struct Axis {
  std::int64_t extent = 1;
  /// A block steps along a reduced axis, whereas the others are divided among the blocks.
  bool reduced = false;
  /// Limits on the tile sizes that are recommended.
  std::int64_t least = 1;
  std::int64_t most = std::numeric_limits<std::int64_t>::max();
  bool divisors_only = false;
};

struct Access {
  /// In the order of the tensor's dimensions.
  std::vector<int> axes;
  DType dtype = DType::float16;
};

/// A nest of loops that is to be tiled.
struct Problem {
  std::vector<Axis> axes;
  std::vector<Access> inputs;
  Access output;
  DType accumulator = DType::float32;
  /// Whether it runs on the matrix units. The axes are then M, N and K.
  bool is_matmul = false;
  /// How many times the memory of the tiles above the kernel needs, for temporaries.
  double memory_factor = 1;
  /// For a product: the vector buffer that it needs for each cell of the output tile.
  double epilogue_bytes = 0;
};

/// These throw ValueError for an extent below 1.
Problem elementwise(const Extents& shape, DType dtype);
/// `structure` has an S for each axis that is kept and an R for each that is reduced.
Problem reduction(std::string_view structure, const Extents& shape, DType dtype);

struct Product {
  std::int64_t m = 1;
  std::int64_t n = 1;
  std::int64_t k = 1;
  DType in = DType::float16;
  DType accumulator = DType::float32;
  DType out = DType::float16;
  bool transpose_a = false;
  bool transpose_b = false;
};

Problem matmul(const Product& product);
/// The same product on the vector units, as suits a single row.
Problem gemv(const Product& product);
/// The scores of attention: a product over whole heads, whose output tile goes through a softmax.
Problem attention(const Product& product);

struct Estimate {
  /// Good for ranking tiles, not as a prediction.
  double microseconds = 0;
  /// What the tiles take of the vector buffer, or for a product of the matrix buffer. The inputs
  /// and a vector kernel's output count twice, for double buffering.
  std::int64_t bytes = 0;
};

/// `tile` has a size for each axis. Nothing if it does not fit the buffers.
std::optional<Estimate> estimate(const Problem& problem, const Architecture& architecture,
                                 const Extents& tile);

struct Hint {
  /// The tile's sizes along the kept axes, and along the reduced ones.
  Extents block;
  Extents rstep;
  /// On a GPU only: the threads along each of those, or with tensor cores the tile of one warp.
  Extents thread;
  Extents reduce_thread;
  Extents warp;
  bool use_tc = false;
  Estimate estimate;
};

/// Up to `count` tiles that fit, the most promising first. Throws ValueError if none does.
std::vector<Hint> recommend(const Problem& problem, const Architecture& architecture, int count);

}  // namespace tilewright::carver
