/// What generated CPU code includes: everything but the functions of math.h.
///
/// Build with -fwrapv -fno-strict-aliasing -ffp-contract=off -fno-math-errno. No standard header is
/// included, because compile time is part of every kernel's first call.
#pragma once

#include "access.h"
#include "arithmetic.h"
#include "convert.h"
#include "gather.h"
#include "lanes.h"
#include "lock.h"
#include "reduce.h"
