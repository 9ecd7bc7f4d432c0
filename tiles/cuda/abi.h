/// What generated code and the launcher agree on. Both include this file.
#pragma once

namespace tw {

/// The first failed check on a device. It lies in the host's memory, so that the host can look at
/// it without waiting for the device.
struct Fault {
  unsigned claimed;
  /// Set once the rest is written.
  unsigned ready;
  long long site;
  long long index;
  long long extent;
};

/// The first parameter of a kernel. A pointer for each tensor follows, then the bits of each
/// scalar.
struct Grid {
  long long blocks;
  /// For the tiles that do not fit on the chip: `scratch_bytes` for each thread block.
  char* scratch;
  long long scratch_bytes;
  Fault* fault;
  /// Added to the site of a fault, to tell the kernels of a process apart.
  long long first_site;
};

/// How many ids may have signals that nobody has taken yet, in one block of a mixed launch.
constexpr int kSignalIds = 32;
/// The shared memory that their counts take.
constexpr int kSignalBytes = 1024;
/// As the extent of a signal's fault, whose index is its id.
constexpr int kDeadlock = 0;
constexpr int kTooManyIds = 1;

}  // namespace tw
