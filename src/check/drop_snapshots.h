#pragma once

#include "tilewright/program.h"

namespace tilewright::checker {

/// Where the builder cannot prove an input apart from the output, it first saves it in a tile of
/// its own. This undoes that, so that no finding is about a tile that the author never wrote.
/// The result is for the interpreter alone, which reads all inputs before it writes.
void drop_snapshots(Launch& launch);

}  // namespace tilewright::checker
