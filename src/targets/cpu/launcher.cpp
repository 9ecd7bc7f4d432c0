// Builds a program for this CPU, and hands its blocks to the generated functions.

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <utility>

#include "cpu/abi.h"
#include "ir/text.h"
#include "ir/tile_ops.h"
#include "runtime/parallel.h"
#include "runtime/print.h"
#include "runtime/scheduler.h"
#include "targets/cpu/module.h"
#include "targets/cpu/toolchain.h"
#include "targets/target.h"

namespace tilewright {
namespace cpu {
namespace {

/// The Context that generated code gets, and what its calls back need.
struct Session : tw::Context {
  const std::vector<Stmt>* sites;
  const Instance* instance;
};

bool signal(tw::Context* context, int site, std::int64_t id) {
  const auto& session = *static_cast<Session*>(context);
  return session.instance->signal((*session.sites)[site], id);
}

void collect(DType dtype, const char* data, std::span<const std::int64_t> layout,
             std::vector<Bits>& values) {
  if (layout.empty()) return values.push_back(read_element(data, dtype));
  for (std::int64_t i = 0; i < layout[0]; ++i) {
    collect(dtype, data + i * layout[1] * size_of(dtype), layout.subspan(2), values);
  }
}

void print(tw::Context* context, int site, const void* data, const std::int64_t* layout) {
  const Print& node = *(*static_cast<Session*>(context)->sites)[site].as<Print>();
  const std::size_t rank = node.region.axes.size();
  std::vector<std::int64_t> extents;
  for (std::size_t axis = 0; axis < rank; ++axis) extents.push_back(layout[2 * axis]);
  std::vector<Bits> values;
  collect(node.region.buffer->dtype, static_cast<const char*>(data), {layout, 2 * rank}, values);
  print_values(node, extents, values);
}

class Launcher {
 public:
  Launcher(const Program& program, const Module& module, const LaunchPlan& plan,
           const Library& library)
      : sites_(&module.sites),
        schedule_{.where = plan.where,
                  .mixed = plan.functions.size() > 1,
                  .signals = plan.signals || plan.block_barriers,
                  .block_barriers = plan.block_barriers},
        locks_(plan.locks),
        prints_(std::any_of(module.sites.begin(), module.sites.end(),
                            [](const Stmt& site) { return site.as<Print>() != nullptr; })) {
    Slots slots(program.scalars());
    grid_ = size_codes(plan.grid, slots);
    block_cycles_ = {cast(plan.block_cycles, DType::float64), slots};
    for (std::size_t i = 0; i < plan.functions.size(); ++i) {
      entries_[i] = reinterpret_cast<tw::Entry>(library.symbol(plan.functions[i].symbol));
      arena_bytes_[i] = ScalarCode::size(plan.functions[i].arena_bytes, slots);
    }
    if (slots.variables().size() != program.scalars().size()) {
      throw InternalError("a launch's plan depends on " + to_string(slots.variables().back()));
    }
  }

  void run(const Frame& frame) const {
    const Bits* scalars = frame.scalars.data();
    const Sizes sizes = sizes_for(frame.scalars);
    Schedule schedule = schedule_;
    schedule.blocks = sizes.blocks;
    schedule.arena_bytes = sizes.arena_bytes;
    if (!prints_) schedule.workers = workers_for(sizes.blocks, sizes.block_cycles);
    std::vector<int> locks;
    if (locks_ && schedule.workers.threads > 1) locks.resize(tw::kLockCount * tw::kLockSpacing);

    run_launch(schedule, [&](const Instance& instance) {
      Session session{{.tensors = frame.tensors.data(),
                       .scalars = scalars,
                       .arena = instance.arena,
                       .sub_block = instance.sub_block,
                       .locks = locks.empty() ? nullptr : locks.data(),
                       .signal = signal,
                       .print = print},
                      sites_,
                      &instance};
      const int site = entries_[instance.vector ? 1 : 0](&session, instance.first, instance.last);
      if (site >= 0) fault((*sites_)[site], session);
    });
  }

 private:
  struct Sizes {
    std::int64_t blocks;
    std::array<std::int64_t, 2> arena_bytes;
    double block_cycles;
  };

  /// Working these out can take longer than a small kernel, so each thread keeps the latest.
  [[nodiscard]] Sizes sizes_for(std::span<const Bits> scalars) const {
    struct Known {
      std::uint64_t launcher = 0;
      std::vector<Bits> scalars;
      Sizes sizes;
    };
    constexpr int kPlaceBits = 6;
    thread_local std::array<Known, 1 << kPlaceBits> recent;
    constexpr std::uint64_t kMixer = 0x9E3779B97F4A7C15;
    std::uint64_t hash = number_;
    for (const Bits scalar : scalars) hash = hash * 31 + scalar;
    Known& known = recent[hash * kMixer >> (64 - kPlaceBits)];
    if (known.launcher == number_ && std::ranges::equal(known.scalars, scalars)) return known.sizes;

    const Bits* values = scalars.data();
    const Sizes sizes{count_blocks(grid_, values, schedule_.where),
                      {arena_bytes_[0](values), arena_bytes_[1](values)},
                      std::bit_cast<double>(block_cycles_(values))};
    known.scalars.assign(scalars.begin(), scalars.end());
    known.launcher = number_;
    return known.sizes = sizes;
  }

  [[noreturn]] static void fault(const Stmt& site, const tw::Context& context) {
    const Check& check = *site.as<Check>();
    throw KernelError(fault_message(check, context.fault_index, context.fault_extent), site.where);
  }

  static inline std::atomic<std::uint64_t> made_ = 0;
  /// Unlike its address, no later launcher has the same.
  std::uint64_t number_ = ++made_;
  const std::vector<Stmt>* sites_;
  Schedule schedule_;
  bool locks_;
  bool prints_;
  std::vector<ScalarCode> grid_;
  ScalarCode block_cycles_;
  /// Of the only or the Cube function, and of the Vector function.
  std::array<tw::Entry, 2> entries_{};
  std::array<ScalarCode, 2> arena_bytes_;
};

class NativeProgram final : public Executable {
 public:
  NativeProgram(const Program& lowered, const Isa& isa) : module_(emit(lowered, isa)) {
    try {
      library_ = load_source(std::exchange(module_.source, ""), isa);
    } catch (const CompileError& error) {
      throw CompileError(error.message(), lowered.where);
    }
    for (const LaunchPlan& plan : module_.launches) {
      launchers_.emplace_back(lowered, module_, plan, *library_);
    }
  }

  void run(const Frame& frame) const override {
    for (const Launcher& launcher : launchers_) launcher.run(frame);
  }

  [[nodiscard]] bool runs_in_place(int read, int written) const override {
    const auto& pairs = module_.in_place;
    return std::find(pairs.begin(), pairs.end(), std::pair(read, written)) != pairs.end();
  }

 private:
  Module module_;
  std::unique_ptr<Library> library_;
  std::vector<Launcher> launchers_;
};

}  // namespace
}  // namespace cpu

const Backend kCpuBackend{[](const Program& program) {
                            const cpu::Isa isa = cpu::host_isa();
                            return cpu::emit(cpu::lower(program, isa), isa).source;
                          },
                          [](const Program& program) -> std::unique_ptr<Executable> {
                            const cpu::Isa isa = cpu::host_isa();
                            return std::make_unique<cpu::NativeProgram>(cpu::lower(program, isa),
                                                                        isa);
                          }};

}  // namespace tilewright
