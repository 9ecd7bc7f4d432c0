#include "runtime/cuda_driver.h"

#include <dlfcn.h>

#include <array>
#include <atomic>
#include <cstring>
#include <map>
#include <new>
#include <vector>

#include "ir/text.h"
#include "runtime/files.h"
#include "runtime/fork.h"
#include "runtime/sha256.h"

namespace tilewright::cuda {
namespace {

// The few declarations of cuda.h that are used. Handles and device addresses are pointers.
constexpr int kOutOfMemory = 2;
constexpr int kMultiprocessorCount = 16;
constexpr int kCapabilityMajor = 75;
constexpr int kCapabilityMinor = 76;
constexpr int kMaxSharedPerBlockOptIn = 97;
constexpr int kMaxDynamicSharedBytes = 8;
constexpr int kCaptureModeRelaxed = 2;
constexpr unsigned kPortableAndMapped = 3;

using Handle = void*;
using Size = std::size_t;

/// The first failure in a destructor, which the next Session reports.
std::atomic<int> late_failure = 0;

[[noreturn]] void fail(const char* function, int status);

void* library() {
  const std::string chosen = environment("TILEWRIGHT_CUDA_DRIVER");
  const auto lock = brief_lock();
  void* handle = dlopen(chosen.empty() ? "libcuda.so.1" : chosen.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) throw CompileError(cat("the CUDA driver was not found: ", dlerror()));
  return handle;
}

template <class... Parameters>
class Function {
 public:
  Function(void* library, const char* name)
      : name_(name), call_(reinterpret_cast<int (*)(Parameters...)>(dlsym(library, name))) {
    if (call_ == nullptr) throw CompileError(cat("the CUDA driver is too old: it lacks ", name));
  }

  void operator()(Parameters... arguments) const {
    if (const int failure = status(arguments...); failure != 0) fail(name_, failure);
  }
  void in_destructor(Parameters... arguments) const {
    int none = 0;
    late_failure.compare_exchange_strong(none, status(arguments...));
  }
  [[nodiscard]] int status(Parameters... arguments) const { return call_(arguments...); }

 private:
  const char* name_;
  int (*call_)(Parameters...);
};

struct Driver {
  void* so = library();
  Function<unsigned> init{so, "cuInit"};
  Function<int, const char**> error_string{so, "cuGetErrorString"};
  Function<int*> version{so, "cuDriverGetVersion"};
  Function<int*> device_count{so, "cuDeviceGetCount"};
  Function<int*, int> device{so, "cuDeviceGet"};
  Function<char*, int, int> device_name{so, "cuDeviceGetName"};
  Function<int*, int, int> attribute{so, "cuDeviceGetAttribute"};
  Function<Handle*, int> retain_context{so, "cuDevicePrimaryCtxRetain"};
  Function<Handle> push_context{so, "cuCtxPushCurrent_v2"};
  Function<Handle*> pop_context{so, "cuCtxPopCurrent_v2"};
  Function<> synchronize_context{so, "cuCtxSynchronize"};
  Function<Handle> synchronize_stream{so, "cuStreamSynchronize"};
  Function<int*> exchange_capture_mode{so, "cuThreadExchangeStreamCaptureMode"};
  Function<Handle*, const void*> load_module{so, "cuModuleLoadData"};
  Function<Handle*, Handle, const char*> function{so, "cuModuleGetFunction"};
  Function<Handle, int, int> set_attribute{so, "cuFuncSetAttribute"};
  Function<Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Handle,
           void**, void**>
      launch{so, "cuLaunchKernel"};
  Function<void**, Size, Handle> allocate{so, "cuMemAllocAsync"};
  Function<void*, Handle> release{so, "cuMemFreeAsync"};
  Function<void*, unsigned char, Size, Handle> fill{so, "cuMemsetD8Async"};
  Function<void*, const void*, Size, Handle> copy{so, "cuMemcpyAsync"};
  Function<void**, Size, unsigned> allocate_on_host{so, "cuMemHostAlloc"};
  Function<void**, void*, unsigned> device_address{so, "cuMemHostGetDevicePointer_v2"};
  Function<Handle*, unsigned> create_event{so, "cuEventCreate"};
  Function<Handle> destroy_event{so, "cuEventDestroy_v2"};
  Function<Handle, Handle> record_event{so, "cuEventRecord"};
  Function<float*, Handle, Handle> elapsed{so, "cuEventElapsedTime"};
};

const Driver& driver() {
  static const Driver kDriver;
  return kDriver;
}

std::string describe(int status) {
  const char* text = nullptr;
  const bool known = driver().error_string.status(status, &text) == 0;
  return cat(known ? text : "unknown error", " (CUDA error ", status, ')');
}

void fail(const char* function, int status) {
  if (status == kOutOfMemory) throw std::bad_alloc();
  throw KernelError(cat(function, " failed: ", describe(status)));
}

/// Lets this thread make the calls that a capture in any thread would otherwise forbid.
class OutsideCapture {
 public:
  OutsideCapture() { driver().exchange_capture_mode(&mode_); }
  OutsideCapture(const OutsideCapture&) = delete;
  OutsideCapture& operator=(const OutsideCapture&) = delete;
  ~OutsideCapture() { driver().exchange_capture_mode.in_destructor(&mode_); }

 private:
  int mode_ = kCaptureModeRelaxed;
};

}  // namespace

struct Session::Device {
  LongMutex mutex;
  /// Set last, once the device is described.
  std::atomic<Handle> context = nullptr;
  Gpu gpu;
  std::string name;
  /// By the hash of the cubin.
  std::map<std::string, Handle> modules;
};

namespace {

Session::Device& opened(int ordinal) {
  // Never destroyed: tensors may be freed while the process exits.
  static auto& devices = *new std::vector<Session::Device>(device_count());
  if (ordinal < 0 || ordinal >= std::ssize(devices)) {
    throw ValueError(cat("there is no CUDA device ", ordinal, "; there are ", devices.size()));
  }
  Session::Device& device = devices[ordinal];
  if (device.context != nullptr) return device;
  const std::lock_guard lock(device.mutex);
  if (device.context != nullptr) return device;

  int handle = 0;
  driver().device(&handle, ordinal);
  const auto attribute = [&](int which) {
    int value = 0;
    driver().attribute(&value, which, handle);
    return value;
  };
  device.gpu = {10 * attribute(kCapabilityMajor) + attribute(kCapabilityMinor),
                attribute(kMaxSharedPerBlockOptIn), attribute(kMultiprocessorCount)};
  std::array<char, 256> name{};
  driver().device_name(name.data(), name.size() - 1, handle);
  device.name = name.data();
  Handle context = nullptr;
  driver().retain_context(&context, handle);
  device.context = context;
  return device;
}

}  // namespace

int driver_version() {
  int version = 0;
  driver().version(&version);
  return version;
}

int device_count() {
  if (const int status = driver().init.status(0); status != 0) {
    throw CompileError("the CUDA driver cannot start: " + describe(status));
  }
  int count = 0;
  driver().device_count(&count);
  return count;
}

Session::Session(const CudaQueue& queue) : queue_(queue), device_(opened(queue.device)) {
  if (const int status = late_failure.exchange(0); status != 0) fail("an earlier clean-up", status);
  driver().push_context(device_.context);
}

Session::~Session() {
  Handle popped = nullptr;
  driver().pop_context.in_destructor(&popped);
}

const Gpu& Session::gpu() const { return device_.gpu; }
const std::string& Session::device_name() const { return device_.name; }

std::shared_ptr<void> Session::allocate(std::int64_t bytes) const {
  if (bytes == 0) return nullptr;
  void* memory = nullptr;
  driver().allocate(&memory, bytes, queue_.stream);
  return {memory, [context = device_.context.load(), stream = queue_.stream](void* address) {
            Handle popped = nullptr;
            driver().push_context.in_destructor(context);
            driver().release.in_destructor(address, stream);
            driver().pop_context.in_destructor(&popped);
          }};
}

void Session::zero(void* memory, std::int64_t bytes) const {
  if (bytes > 0) driver().fill(memory, 0, bytes, queue_.stream);
}

void Session::copy(void* to, const void* from, std::int64_t bytes) const {
  if (bytes > 0) driver().copy(to, from, bytes, queue_.stream);
}

void Session::launch(void* function, std::int64_t blocks, int threads, std::int64_t shared_bytes,
                     void** arguments) const {
  driver().launch(function, blocks, 1, 1, threads, 1, 1, shared_bytes, queue_.stream, arguments,
                  nullptr);
}

void Session::synchronize() const { driver().synchronize_stream(queue_.stream); }
void Session::synchronize_device() const { driver().synchronize_context(); }

double Session::elapsed_seconds(const std::function<void()>& enqueue) const {
  const auto recorded = [&] {
    Handle event = nullptr;
    driver().create_event(&event, 0);
    std::shared_ptr<void> owner(event, [](Handle e) { driver().destroy_event.in_destructor(e); });
    driver().record_event(event, queue_.stream);
    return owner;
  };
  const std::shared_ptr<void> start = recorded();
  enqueue();
  const std::shared_ptr<void> stop = recorded();
  synchronize();
  float milliseconds = 0;
  driver().elapsed(&milliseconds, start.get(), stop.get());
  return milliseconds * 1e-3;
}

void* Session::load(const std::string& cubin, const std::string& symbol,
                    std::int64_t shared_bytes) const {
  const OutsideCapture allowed;
  const std::lock_guard lock(device_.mutex);
  Handle& module = device_.modules[sha256(cubin)];
  if (module == nullptr) {
    Handle loaded = nullptr;
    driver().load_module(&loaded, cubin.data());
    module = loaded;
  }
  Handle function = nullptr;
  driver().function(&function, module, symbol.c_str());
  driver().set_attribute(function, kMaxDynamicSharedBytes, static_cast<int>(shared_bytes));
  return function;
}

Session::Mapping Session::map_host_memory(std::int64_t bytes) const {
  const OutsideCapture allowed;
  Mapping mapping{};
  driver().allocate_on_host(&mapping.on_host, bytes, kPortableAndMapped);
  std::memset(mapping.on_host, 0, bytes);
  driver().device_address(&mapping.on_device, mapping.on_host, 0);
  return mapping;
}

}  // namespace tilewright::cuda
