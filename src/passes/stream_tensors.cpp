#include "passes/passes.h"

namespace tilewright {
void stream_tensors(Block&, const Facts&, int) {}
}  // namespace tilewright
