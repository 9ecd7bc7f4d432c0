#include "analysis/footprint.h"
#include "passes/passes.h"

namespace tilewright {

void zero_tiles(Block& body, const Facts& facts) {
  Block fills;
  for (const auto& [buffer, boxes] : footprint(body, facts).exposed) {
    if (buffer.is_tensor()) continue;
    const TileOp fill{TileOpKind::map, {}, Region::whole(buffer), constant(buffer->dtype, 0)};
    fills.push_back({fill, buffer->where});
  }
  body.insert(body.begin(), fills.begin(), fills.end());
}

}  // namespace tilewright
