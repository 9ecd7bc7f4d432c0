/// What every generated kernel includes.
#pragma once

#include "cuda/access.h"
#include "cuda/arithmetic.h"
#include "cuda/gemm.h"
#include "cuda/signals.h"
#include "cuda/team.h"
