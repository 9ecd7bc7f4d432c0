#pragma once

#include "tilewright/autotune.h"
#include "tilewright/builder.h"
#include "tilewright/carver.h"
#include "tilewright/error.h"
#include "tilewright/gemm.h"
#include "tilewright/gemm_tools.h"
#include "tilewright/host.h"
#include "tilewright/kernel.h"
#include "tilewright/ops.h"
#include "tilewright/program.h"
#include "tilewright/tensor.h"
