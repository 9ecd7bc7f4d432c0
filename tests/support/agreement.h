#pragma once

#include "targets/target.h"

namespace tilewright::test {

/// Expects a back end to give the interpreter's results on seeded random programs.
/// TILEWRIGHT_FIRST_SEED and TILEWRIGHT_SEEDS choose other and more of them.
void expect_agreement(const Backend& backend, unsigned default_count);

}  // namespace tilewright::test
