#pragma once

#include <span>
#include <string_view>

namespace tilewright {

struct EmbeddedFile {
  /// As generated code includes it, such as "cpu/vector.h".
  std::string_view path;
  std::string_view text;
};

/// The headers in one folder of tiles/, and a hash of them all.
struct EmbeddedTiles {
  std::span<const EmbeddedFile> files;
  std::string_view hash;
};

/// cmake/embed.cmake writes the definitions.
extern const EmbeddedTiles kCpuTiles;
extern const EmbeddedTiles kStandaloneTiles;
extern const EmbeddedTiles kCudaTiles;

}  // namespace tilewright
