#pragma once

#include <span>
#include <string_view>

namespace tilewright::cpu {

struct EmbeddedFile {
  /// As generated code includes it, such as "cpu/vector.h".
  std::string_view path;
  std::string_view text;
};

/// The headers in tiles/cpu and a hash of them all. cmake/embed.cmake writes the definitions.
extern const std::span<const EmbeddedFile> kTileHeaders;
extern const std::string_view kTileHeadersHash;

}  // namespace tilewright::cpu
