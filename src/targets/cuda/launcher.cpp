// Builds a program for the device of each call, and queues its launches.

#include <algorithm>
#include <map>

#include "analysis/effects.h"
#include "runtime/fork.h"
#include "runtime/scheduler.h"
#include "runtime/views.h"
#include "targets/cuda/faults.h"
#include "targets/cuda/module.h"
#include "targets/target.h"
#include "tilewright/cuda.h"

namespace tilewright {
namespace cuda {
namespace {

/// Limits on the thread blocks that each have tiles in a workspace.
constexpr std::int64_t kScratchBlocksPerMultiprocessor = 2;
constexpr std::int64_t kScratchBytesInAll = std::int64_t{1} << 30;

std::vector<bool> all_aligned(const Program& program) {
  return std::vector<bool>(program.tensors().size() + pitches_of(program).size(), true);
}

class Launcher {
 public:
  Launcher(const Program& program, const LaunchPlan& plan, const std::string& cubin,
           const Session& session)
      : plan_(plan), function_(session.load(cubin, plan.symbol, plan.shared_bytes)) {
    Slots slots(program.scalars());
    grid_ = size_codes(plan.grid, slots);
    scratch_bytes_ = size_codes(plan.scratch_bytes, slots);
  }

  /// `arguments[0]` points to `grid`.
  void run(const Session& session, const Bits* scalars, tw::Grid& grid, void** arguments) const {
    grid.blocks = count_blocks(grid_, scalars, plan_.where);
    if (grid.blocks == 0) return;
    grid.scratch_bytes = 0;
    for (const ScalarCode& bytes : scratch_bytes_) {
      check_tile_bytes(bytes(scalars), plan_.where);
      grid.scratch_bytes += bytes(scalars);
    }
    std::int64_t thread_blocks = grid.blocks;
    Tensor scratch;
    if (grid.scratch_bytes > 0) {
      thread_blocks = std::min<std::int64_t>(
          {grid.blocks, kScratchBlocksPerMultiprocessor * session.gpu().multiprocessors,
           std::max<std::int64_t>(kScratchBytesInAll / grid.scratch_bytes, 1)});
      const std::int64_t bytes = thread_blocks * grid.scratch_bytes;
      scratch = Tensor({&bytes, 1}, DType::uint8, false,
                       {.device = Device::cuda, .queue = session.queue()});
    }
    grid.scratch = scratch.data<char>();
    session.launch(function_, thread_blocks, plan_.threads, plan_.shared_bytes, arguments);
  }

 private:
  LaunchPlan plan_;
  void* function_;
  std::vector<ScalarCode> grid_;
  std::vector<ScalarCode> scratch_bytes_;
};

/// A program, loaded on one device for one alignment.
class Loaded {
 public:
  Loaded(const Program& program, const std::vector<bool>& aligned, const Session& session) {
    const Gpu& gpu = session.gpu();
    const Module module = emit(lower(program, gpu), gpu, alignment_of(program, aligned));
    std::string code;
    try {
      code = cubin(module.source, gpu.architecture);
    } catch (const CompileError& error) {
      throw CompileError(error.message(), program.where);
    }
    for (const LaunchPlan& plan : module.launches)
      launchers_.emplace_back(program, plan, code, session);
    grid_ = {.fault = fault_record(session), .first_site = register_sites(module.sites)};
  }

  void run(const Session& session, const Frame& frame) const {
    tw::Grid grid = grid_;
    std::vector<void*> arguments{&grid};
    // The driver only reads through these.
    for (void* const& tensor : frame.tensors) arguments.push_back(const_cast<void**>(&tensor));
    for (const Bits& scalar : frame.scalars) arguments.push_back(const_cast<Bits*>(&scalar));
    for (const Launcher& launcher : launchers_) {
      launcher.run(session, frame.scalars.data(), grid, arguments.data());
    }
  }

 private:
  std::vector<Launcher> launchers_;
  tw::Grid grid_{};
};

/// The cells of a tensor, given the scalars of a call.
class ViewCode {
 public:
  ViewCode(const Buffer& tensor, Slots& slots) : dtype_(tensor->dtype) {
    const bool flat = tensor.is_blocked();
    Exprs strides;
    for (const Stride& step : tensor->layout) strides.push_back(step.stride);
    shape_ = size_codes(flat ? Exprs{tensor.storage_size()} : tensor->shape, slots);
    strides_ = scalar_codes(flat ? Exprs{to_index(1)} : strides, slots);
  }

  TensorView operator()(void* data, const Bits* scalars) const {
    TensorView view{.data = data, .dtype = dtype_, .rank = static_cast<int>(shape_.size())};
    for (int dim = 0; dim < view.rank; ++dim) {
      view.shape[dim] = shape_[dim](scalars);
      view.strides[dim] = strides_[dim](scalars);
    }
    return view;
  }

 private:
  DType dtype_;
  std::vector<ScalarCode> shape_;
  std::vector<ScalarCode> strides_;
};

class DeviceProgram final : public Executable {
 public:
  explicit DeviceProgram(Program program)
      : program_(std::move(program)), pitches_(pitches_of(program_)) {
    Effects effects;
    for (const Launch& launch : program_.launches) effects.add(Effects(launch.body));
    Slots slots(program_.scalars());
    for (const Buffer& tensor : program_.tensors()) {
      views_.emplace_back(tensor, slots);
      written_.push_back(effects.writes.contains(tensor));
    }
  }

  void prepare() const override { loaded(Session({}), all_aligned(program_)); }

  void run(const Frame& frame) const override {
    const Session session(frame.queue != nullptr ? *frame.queue : CudaQueue());
    raise_fault(session.queue().device);
    frame.queue != nullptr ? enqueue(session, frame) : run_from_host(session, frame);
    raise_fault(session.queue().device);
  }

 private:
  const Loaded& loaded(const Session& session, const std::vector<bool>& aligned) const {
    const std::lock_guard lock(mutex_);
    return builds_.try_emplace({session.queue().device, aligned}, program_, aligned, session)
        .first->second;
  }

  void enqueue(const Session& session, const Frame& frame) const {
    std::vector<bool> aligned;
    for (void* tensor : frame.tensors) {
      aligned.push_back(reinterpret_cast<std::uintptr_t>(tensor) % kWideBytes == 0);
    }
    for (const auto& [scalar, cells] : pitches_)
      aligned.push_back(frame.scalars[scalar] % cells == 0);
    loaded(session, aligned).run(session, frame);
  }

  /// Copies the tensors to the device, with their strides and alignment, and the written ones back.
  void run_from_host(const Session& session, const Frame& frame) const {
    std::vector<TensorView> views;
    std::vector<std::shared_ptr<void>> memory;
    std::vector<void*> on_device;
    for (std::size_t i = 0; i < views_.size(); ++i) {
      const TensorView& view =
          views.emplace_back(views_[i](frame.tensors[i], frame.scalars.data()));
      const auto [begin, end] = span_of(view);
      const std::intptr_t skew = begin % kWideBytes;
      char* first =
          static_cast<char*>(memory.emplace_back(session.allocate(end - begin + skew)).get()) +
          skew;
      session.copy(first, reinterpret_cast<void*>(begin), end - begin);
      on_device.push_back(
          end == begin ? nullptr : first + (reinterpret_cast<std::intptr_t>(view.data) - begin));
    }
    enqueue(session, {on_device, frame.scalars});
    session.synchronize();
    for (std::size_t i = 0; i < views.size(); ++i) {
      if (!written_[i]) continue;
      TensorView result = views[i];
      result.data = on_device[i];
      result.device = Device::cuda;
      copy_elements(to_host(result), views[i]);
    }
  }

  Program program_;
  std::vector<Pitch> pitches_;
  std::vector<ViewCode> views_;
  std::vector<bool> written_;
  mutable LongMutex mutex_;
  /// By device and alignment.
  mutable std::map<std::pair<int, std::vector<bool>>, Loaded> builds_;
};

}  // namespace

std::string source_for(const Program& program, const Gpu& gpu) {
  return emit(lower(program, gpu), gpu, alignment_of(program, all_aligned(program))).source;
}

}  // namespace cuda

const Backend kCudaBackend{[](const Program& program) { return cuda::source_for(program, {}); },
                           [](const Program& program) -> std::unique_ptr<Executable> {
                             return std::make_unique<cuda::DeviceProgram>(program);
                           }};

}  // namespace tilewright
