#include <algorithm>

#include "runtime/memory.h"
#include "targets/cpp/scalar_printer.h"
#include "targets/cuda/alignment.h"
#include "targets/cuda/mapping.h"

namespace tilewright::cuda {
namespace {

/// Once round the banks of shared memory.
constexpr std::int64_t kLineBytes = 128;
constexpr std::int64_t kExchangeBytesPerThread = 8;

/// Lays out an operand of gemms, and returns its size.
std::int64_t swizzle(const Buffer& tile, MemoryTile& place) {
  const int size = size_of(tile->dtype);
  const std::int64_t width = tile->shape.back()->value;
  std::int64_t bytes = round_up(width * size, kWideBytes);
  if (bytes % kLineBytes == 0 || kLineBytes % bytes == 0) {
    place.patterns = std::min(bytes, kLineBytes) / kWideBytes;
    place.rows_alike = kLineBytes / kWideBytes / place.patterns;
  } else if (bytes / kWideBytes % 2 == 0) {
    // An odd number of runs shifts each row to other banks by itself.
    bytes += kWideBytes;
  }
  place.pitch = bytes / size;
  return tile.storage_size()->value / width * bytes;
}

}  // namespace

Expr MemoryTile::offset(const Buffer& tile, const Exprs& indices) const {
  if (pitch == 0) return tile.offset(indices);
  Expr row = to_index(0);
  for (int dim = 0; dim + 1 < tile.rank(); ++dim) row = row * tile->shape[dim] + indices[dim];
  if (patterns == 1) return row * pitch + indices.back();
  const Expr pattern = floordiv(indices[tile.rank() - 2], rows_alike) % patterns;
  return row * pitch +
         call(Op::bit_xor, {indices.back(), pattern * (kWideBytes / size_of(tile->dtype))});
}

void place_tiles(const Block& body, Mapping& mapping, std::int64_t shared_bytes) {
  std::set<Buffer> operands;
  bool reduces = false;
  walk(body, [&](const Stmt& stmt) {
    reduces = reduces || stmt.as<Accumulate>() != nullptr;
    if (const auto* op = stmt.as<TileOp>())
      operands.insert({op->inputs[0].buffer, op->inputs[1].buffer});
  });
  const auto fixed_bytes = [](const Buffer& tile) { return tile_bytes(tile).as_int(); };
  std::vector<Buffer> tiles;
  std::ranges::copy_if(buffers_of(body), std::back_inserter(tiles), [&](const Buffer& buffer) {
    return !buffer.is_tensor() && !mapping.registers.contains(buffer);
  });
  std::ranges::stable_sort(tiles, {}, [&](const Buffer& tile) {
    return std::pair(!operands.contains(tile), fixed_bytes(tile).value_or(INT64_MAX));
  });

  mapping.shared_bytes = reduces ? mapping.threads * kExchangeBytesPerThread : 0;
  mapping.scratch_bytes = to_index(0);
  for (const Buffer& tile : tiles) {
    MemoryTile place{.start = to_index(mapping.shared_bytes)};
    std::int64_t bytes = fixed_bytes(tile).value_or(shared_bytes + 1);
    if (operands.contains(tile) && tile.rank() > 1 && !tile.is_blocked() && 0 < bytes &&
        bytes <= shared_bytes) {
      bytes = swizzle(tile, place);
    }
    if (mapping.shared_bytes + round_up(bytes, kLineBytes) <= shared_bytes) {
      mapping.shared_bytes += round_up(bytes, kLineBytes);
    } else {
      place = {.shared = false, .start = mapping.scratch_bytes};
      mapping.scratch_bytes =
          Facts().simplify(place.start + ceildiv(tile_bytes(tile), kLineBytes) * kLineBytes);
    }
    mapping.memory.emplace(tile, place);
  }
}

}  // namespace tilewright::cuda
