#pragma once

#include <vector>

#include "cuda/abi.h"
#include "runtime/cuda_driver.h"
#include "tilewright/program.h"

namespace tilewright::cuda {

/// Keeps a module's sites for good, and returns the number of the first among all of the process.
std::int64_t register_sites(const std::vector<Stmt>& sites);

/// The record of the session's device, as kernels address it.
tw::Fault* fault_record(const Session& session);

/// Throws the fault that a device has recorded, if any, and makes room for the next. It does not
/// wait. A negative `device` stands for all of them.
void raise_fault(int device);

}  // namespace tilewright::cuda
