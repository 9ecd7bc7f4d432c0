// A stand-in for libcuda.so.1, with two devices: one like an A100, and one with less shared memory.

#include <dlfcn.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <functional>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "controls.h"
#include "device.h"

namespace harness {
namespace {

enum Status : int {
  kSuccess = 0,
  kInvalidValue = 1,
  kOutOfMemory = 2,
  kNotInitialized = 3,
  kInvalidDevice = 101,
  kInvalidImage = 200,
  kInvalidContext = 201,
  kNotFound = 500,
  kLaunchFailed = 719,
  kCaptureUnsupported = 900,
  kUnknown = 999,
};

struct Model {
  const char* name;
  int minor;
  int shared_bytes;
};
constexpr std::array<Model, 2> kModels{
    {{"Simulated sm_80", 0, 163 << 10}, {"Simulated sm_86", 6, 99 << 10}}};
constexpr int kMultiprocessors = 2;
constexpr int kDefaultSharedBytes = 48 << 10;
constexpr int kRelaxedCapture = 2;

struct Module {
  void* library;
  int device;
};

struct Function {
  const Entry* entry;
  int device;
  unsigned shared_bytes;
};

/// Returns what went wrong, or an empty string.
using Operation = std::function<std::string()>;
using Stream = std::pair<int, void*>;
using Clock = std::chrono::steady_clock;

struct Driver {
  std::mutex mutex;
  bool started = false;
  std::map<Stream, std::vector<Operation>> queues;
  bool capturing = false;
  Stream captured;
  std::vector<Operation> graph;
  int waits = 0;
  std::string broken;
  std::string problem;
};

Driver& driver = *new Driver;
thread_local std::array<int, 64> contexts;
thread_local int depth = 0;
thread_local int capture_mode = 0;

int device() { return contexts[depth - 1]; }

enum class Needs { nothing, start, context };

int serve(const char* name, Needs needs, const std::function<int()>& body) {
  const std::lock_guard lock(driver.mutex);
  if (driver.broken == name) {
    driver.broken.clear();
    return kUnknown;
  }
  if (needs != Needs::nothing && !driver.started) return kNotInitialized;
  return needs == Needs::context && depth == 0 ? kInvalidContext : body();
}

template <class T, class Value>
int give(T* result, Value value) {
  *result = value;
  return kSuccess;
}

bool forbidden_by_capture() { return driver.capturing && capture_mode != kRelaxedCapture; }

int enqueue(void* stream, Operation operation) {
  const Stream key{device(), stream};
  if (driver.capturing && key != driver.captured) return kCaptureUnsupported;
  (driver.capturing ? driver.graph : driver.queues[key]).push_back(std::move(operation));
  return kSuccess;
}

int wait_for(const std::function<bool(const Stream&)>& awaited) {
  if (driver.capturing) return kCaptureUnsupported;
  ++driver.waits;
  driver.problem.clear();
  const DeviceAtWork open(device());
  for (auto& [stream, queue] : driver.queues) {
    if (!awaited(stream)) continue;
    for (const Operation& operation : std::exchange(queue, {})) {
      std::string problem = operation();
      if (driver.problem.empty()) driver.problem = std::move(problem);
    }
  }
  return driver.problem.empty() ? kSuccess : kLaunchFailed;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int cuInit(unsigned flags) {
  return serve(__func__, Needs::nothing, [&] { return give(&driver.started, flags == 0); });
}

int cuGetErrorString(int status, const char** text) {
  return give(text, status == kLaunchFailed ? driver.problem.c_str() : "simulated error");
}

int cuDriverGetVersion(int* version) { return give(version, 13000); }

int cuDeviceGetCount(int* count) {
  return serve(__func__, Needs::start, [&] { return give(count, kModels.size()); });
}

int cuDeviceGet(int* handle, int ordinal) {
  return serve(__func__, Needs::start, [&] {
    return ordinal >= 0 && ordinal < std::ssize(kModels) ? give(handle, ordinal) : kInvalidDevice;
  });
}

int cuDeviceGetName(char* name, int room, int handle) {
  std::snprintf(name, room, "%s", kModels.at(handle).name);
  return kSuccess;
}

int cuDeviceGetAttribute(int* value, int attribute, int handle) {
  const Model& model = kModels.at(handle);
  const std::map<int, int> known{
      {16, kMultiprocessors}, {75, 8}, {76, model.minor}, {97, model.shared_bytes}};
  return known.contains(attribute) ? give(value, known.at(attribute)) : kInvalidValue;
}

int cuDevicePrimaryCtxRetain(const Model** context, int handle) {
  return give(context, &kModels.at(handle));
}

int cuCtxPushCurrent_v2(const Model* context) {
  return serve(__func__, Needs::start,
               [&] { return give(&contexts.at(depth++), context - kModels.data()); });
}

int cuCtxPopCurrent_v2(const Model** context) {
  return serve(__func__, Needs::context,
               [&] { return give(context, &kModels[contexts[--depth]]); });
}

int cuCtxSynchronize() {
  return serve(__func__, Needs::context, [] {
    return wait_for([](const Stream& other) { return other.first == device(); });
  });
}

int cuStreamSynchronize(void* stream) {
  return serve(__func__, Needs::context, [&] {
    return wait_for([&](const Stream& other) { return other == Stream(device(), stream); });
  });
}

int cuThreadExchangeStreamCaptureMode(int* mode) {
  std::swap(*mode, capture_mode);
  return kSuccess;
}

/// An image is the size of a shared library, and then the library.
int cuModuleLoadData(Module** module, const char* image) {
  return serve(__func__, Needs::context, [&]() -> int {
    if (forbidden_by_capture()) return kCaptureUnsupported;
    ssize_t size = 0;
    std::memcpy(&size, image, sizeof size);
    // The loader tells libraries apart by their paths, so each has a file of its own.
    std::string path = HARNESS_SCRATCH "/module-XXXXXX";
    const int file = mkstemp(path.data());
    const bool written = write(file, image + sizeof size, size) == size;
    close(file);
    void* library = written ? dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL) : nullptr;
    unlink(path.c_str());
    if (library == nullptr) std::fprintf(stderr, "%s\n", dlerror());
    return library == nullptr ? kInvalidImage : give(module, new Module{library, device()});
  });
}

int cuModuleGetFunction(Function** function, const Module* module, const char* name) {
  return serve(__func__, Needs::context, [&]() -> int {
    const void* entry = dlsym(module->library, (std::string(name) + "_entry").c_str());
    if (entry == nullptr) return kNotFound;
    return give(function, new Function{static_cast<const Entry*>(entry), module->device,
                                       kDefaultSharedBytes});
  });
}

int cuFuncSetAttribute(Function* function, int attribute, int value) {
  return serve(__func__, Needs::context, [&] {
    const bool valid = attribute == 8 && value >= 0 && value <= kModels[device()].shared_bytes;
    return valid ? give(&function->shared_bytes, value) : kInvalidValue;
  });
}

int cuLaunchKernel(const Function* function, unsigned blocks, unsigned blocks_y, unsigned blocks_z,
                   unsigned threads, unsigned threads_y, unsigned threads_z, unsigned shared_bytes,
                   void* stream, char** arguments, void** extra) {
  return serve(__func__, Needs::context, [&]() -> int {
    const Entry& entry = *function->entry;
    if (function->device != device()) return kInvalidContext;
    if (blocks - 1 >= INT32_MAX || blocks_y * blocks_z * threads_y * threads_z != 1 ||
        threads == 0 || static_cast<int>(threads) > entry.threads ||
        shared_bytes > function->shared_bytes || extra != nullptr) {
      return kInvalidValue;
    }
    std::vector<std::vector<char>> values(entry.parameters);
    for (int i = 0; i < entry.parameters; ++i)
      values[i].assign(arguments[i], arguments[i] + entry.sizes[i]);
    const LaunchShape shape{static_cast<int>(blocks), static_cast<int>(threads), shared_bytes};
    return enqueue(stream, [&entry, shape, values]() mutable {
      std::vector<void*> pointers(values.size());
      for (std::size_t i = 0; i < values.size(); ++i) pointers[i] = values[i].data();
      return run_kernel(entry, shape, pointers.data());
    });
  });
}

int cuMemAllocAsync(char** result, std::size_t bytes, void* stream) {
  return serve(__func__, Needs::context, [&]() -> int {
    char* address = *result = reserve(bytes);
    if (address == nullptr) return kOutOfMemory;
    return enqueue(stream, [=, owner = device()] {
      begin_life(address, bytes, owner);
      return "";
    });
  });
}

int cuMemFreeAsync(char* address, void* stream) {
  return serve(__func__, Needs::context, [&] {
    return enqueue(stream, [address, in_graph = driver.capturing] {
      if (!in_graph) unreserve();
      return end_life(address) ? "" : "memory is freed twice, or before it is allocated";
    });
  });
}

int cuMemsetD8Async(char* address, unsigned char value, std::size_t bytes, void* stream) {
  return serve(__func__, Needs::context, [&] {
    return enqueue(stream, [=] {
      if (!is_alive(address, bytes)) return "a fill outside every allocation";
      std::memset(address, value, bytes);
      return "";
    });
  });
}

int cuMemcpyAsync(char* to, const char* from, std::size_t bytes, void* stream) {
  return serve(__func__, Needs::context, [&] {
    // Pageable memory is read before the call returns.
    const std::string staged = is_on_device(from) ? "" : std::string(from, bytes);
    return enqueue(stream, [=] {
      for (const char* side : {static_cast<const char*>(to), from}) {
        if (is_on_device(side) && !is_alive(side, bytes)) return "a copy outside every allocation";
      }
      std::memcpy(to, is_on_device(from) ? from : staged.data(), bytes);
      return "";
    });
  });
}

int cuMemHostAlloc(char** result, std::size_t bytes, unsigned flags) {
  return serve(__func__, Needs::context, [&]() -> int {
    if (forbidden_by_capture()) return kCaptureUnsupported;
    *result = static_cast<char*>(std::memset(new char[bytes], kGarbage, bytes));
    return (flags & 2) != 0 ? kSuccess : kInvalidValue;
  });
}

int cuMemHostGetDevicePointer_v2(void** result, void* address, unsigned flags) {
  return serve(__func__, Needs::context,
               [&] { return flags == 0 ? give(result, address) : kInvalidValue; });
}

int cuEventCreate(Clock::time_point** event, unsigned /*flags*/) {
  return serve(__func__, Needs::context, [&] { return give(event, new Clock::time_point); });
}

int cuEventDestroy_v2(const Clock::time_point* event) {
  delete event;
  return kSuccess;
}

int cuEventRecord(Clock::time_point* event, void* stream) {
  return serve(__func__, Needs::context, [&] {
    return enqueue(stream, [event] {
      *event = Clock::now();
      return "";
    });
  });
}

int cuEventElapsedTime(float* milliseconds, const Clock::time_point* start,
                       const Clock::time_point* stop) {
  return give(milliseconds, std::chrono::duration<float, std::milli>(*stop - *start).count());
}

int harness_pending(int device, void* stream) {
  return static_cast<int>(driver.queues[{device, stream}].size());
}

int harness_waits() { return driver.waits; }

void harness_begin_capture(void* stream) {
  driver.capturing = true;
  driver.captured = {0, stream};
  driver.graph.clear();
}

int harness_end_capture() {
  driver.capturing = false;
  return static_cast<int>(driver.graph.size());
}

void harness_replay() {
  std::vector<Operation>& queue = driver.queues[driver.captured];
  queue.insert(queue.end(), driver.graph.begin(), driver.graph.end());
}

void harness_break(const char* function) { driver.broken = function; }
}
// NOLINTEND(readability-identifier-naming)

}  // namespace harness
