// A simulated CUDA device, after the model of the PTX manual. It is as unforgiving as that allows:
// threads and blocks run in changing orders, memory starts as garbage, an asynchronous copy lands
// only at its wait, and every access is checked for its bounds, its alignment and data races.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "instructions.h"

namespace harness {

inline constexpr int kWarpSize = 32;
inline constexpr unsigned char kGarbage = 0xff;

// threads.cpp

struct LaunchShape {
  int blocks;
  int threads;
  std::size_t shared_bytes;
};

/// Runs a kernel to its end. Returns what went wrong, or an empty string.
std::string run_kernel(const Entry& entry, const LaunchShape& shape, void** arguments);

/// Ends the running kernel.
[[noreturn]] void fail(const std::string& problem);

/// The span between two barriers that the running thread is in. No two spans have the same number.
std::uint32_t current_span();

/// What one lane brings to an instruction of its warp.
struct Operands {
  const void* in[2];
  void* out;
  int mode;
};
using WarpInstruction = void (*)(const Operands* lanes);
/// Waits for the whole warp, and then has one of its threads carry out the instruction.
void with_warp(WarpInstruction instruction, const Operands& operands);

// memory.cpp

/// An address that is not yet in use, or null. The host faults if it touches it.
char* reserve(std::size_t bytes);
/// Makes reserved memory usable on one device, and garbage; or ends that.
void begin_life(char* address, std::size_t bytes, int device);
bool end_life(char* address);
void unreserve();
bool is_on_device(const void* address);
bool is_alive(const void* address, std::size_t bytes);

/// While this lives, the memory of one device can be touched.
class DeviceAtWork {
 public:
  explicit DeviceAtWork(int device);
  DeviceAtWork(const DeviceAtWork&) = delete;
  DeviceAtWork& operator=(const DeviceAtWork&) = delete;
  ~DeviceAtWork();
};

/// Fills shared memory with garbage for a new block.
void reset_shared_memory(std::size_t bytes);

enum class Touch { read, read_for_warp, write };
enum class Space { any, global, shared };
/// Checks an access of the running thread, which must be aligned to its size.
void touch(const void* address, std::size_t bytes, Touch kind, Space space = Space::any);

}  // namespace harness
