#include <algorithm>

#include "cuda/abi.h"
#include "passes/passes.h"
#include "targets/cuda/module.h"
#include "targets/cuda/stmt_printer.h"

namespace tilewright::cuda {
namespace {

/// The threads of each instance of a mixed block.
constexpr int kMixedThreads = 128;

class LaunchEmitter {
 public:
  LaunchEmitter(const Program& program, Launch launch, const Gpu& gpu, const Alignment& alignment,
                SourceWriter& out, std::vector<Stmt>& sites)
      : program_(program),
        launch_(std::move(launch)),
        alignment_(alignment),
        out_(out),
        sites_(sites),
        mixed_(is_mixed(launch_)),
        bodies_(instance_bodies(launch_)),
        plan_{launch_.where, out.fresh("launch"), launch_.grid} {
    plan_.shared_bytes = mixed_ ? tw::kSignalBytes : 0;
    for (Block* body : bodies_) {
      Mapping& mapping = mappings_.emplace_back(
          map_threads(*body, Facts(program, launch_), mixed_ ? kMixedThreads : 0));
      // The two Vector instances come second, and share what is left.
      const int copies = static_cast<int>(mappings_.size());
      place_tiles(*body, mapping, (gpu.shared_bytes - plan_.shared_bytes) / (mixed_ ? 2 : 1));
      insert_barriers(*body, mapping);
      plan_.threads += copies * mapping.threads;
      plan_.shared_bytes += copies * mapping.shared_bytes;
      plan_.scratch_bytes.insert(plan_.scratch_bytes.end(), copies, mapping.scratch_bytes);
    }
  }

  LaunchPlan print() {
    out_.line();
    // Unless it is told that one block will do, the compiler spills registers to make room for
    // more.
    out_.braced(cat("extern \"C\" __global__ void __launch_bounds__(", plan_.threads, ", 1) ",
                    plan_.symbol, '(', parameters(), ')'),
                [&] { print_function(); });
    return plan_;
  }

 private:
  std::string parameters() {
    std::string list = "const Grid grid";
    const std::set<Buffer> written = Effects(launch_.body).writes;
    for (const Buffer& tensor : program_.tensors()) {
      // Loads through a restricted pointer may move across barriers.
      const bool fixed = !written.contains(tensor);
      list += cat(fixed ? ", const " : ", ", type_name(tensor->dtype),
                  fixed ? "* __restrict__ " : "* ", out_.name(tensor));
    }
    for (const Expr& scalar : program_.scalars()) list += cat(", i64 ", out_.name(scalar), "_bits");
    return list;
  }

  void print_function() {
    for (const Expr& scalar : program_.scalars()) {
      const char* type = type_name(scalar.dtype());
      const std::string& name = out_.name(scalar);
      out_.line("const ", type, ' ', name, " = from_bits<", type, ">(", name, "_bits);");
    }
    out_.line("const Team<", mappings_[0].threads, mixed_ ? ", true" : ", false", "> team{};");
    if (mixed_) out_.line("Signals& signals = *reinterpret_cast<Signals*>(ptx::shared_memory());");
    const Expr block = variable("block");
    const std::string& b = out_.name(block);
    if (std::ranges::all_of(plan_.scratch_bytes, [](const Expr& n) { return n.equals(0); })) {
      out_.line("const i64 ", b, " = ptx::block_index();");
      return mixed_ ? print_mixed(block) : print_instance(0, block);
    }
    out_.braced(cat("for (i64 ", b, " = ptx::block_index(); ", b, " < grid.blocks; ", b,
                    " += ptx::block_count())"),
                [&] {
                  if (mixed_) return print_mixed(block);
                  print_stoppable(0, block);
                  out_.line("team.sync();");
                });
  }

  void print_mixed(const Expr& block) {
    out_.line("signals.reset();");
    out_.braced("if (team.instance() == 0)", [&] { print_stoppable(0, block); });
    out_.braced("else", [&] { print_stoppable(1, block); });
    out_.line("signals.send(team, Signal::finished, 0, grid, 0);");
  }

  void print_stoppable(int which, const Expr& block) {
    const std::string name = out_.fresh("instance");
    out_.braced(cat("const auto ", name, " = [&]"), [&] { print_instance(which, block); });
    out_.line("; ", name, "();");
  }

  void print_instance(int which, const Expr& block) {
    const Mapping& mapping = mappings_[which];
    ExprPrinter exprs(out_, mapping, alignment_);
    const Expr& sub_block = launch_.sub_block;
    out_.line("const i64 ", out_.name(sub_block), which == 0 ? " = 0;" : " = team.instance() - 1;");
    exprs.declare_block_indices(launch_, block);

    Expr shared = to_index(mixed_ ? tw::kSignalBytes : 0);
    Expr scratch = to_index(0);
    if (which == 1) {
      shared = shared + mappings_[0].shared_bytes + sub_block * mapping.shared_bytes;
      scratch = mappings_[0].scratch_bytes + sub_block * mapping.scratch_bytes;
    }
    out_.line("char* const shared = ptx::shared_memory() + ", exprs.value(shared), ';');
    if (!mapping.scratch_bytes.equals(0)) {
      out_.line("char* const scratch = grid.scratch + ptx::block_index() * grid.scratch_bytes + (",
                exprs.value(scratch), ");");
    }
    for (const auto& [tile, place] : mapping.memory) {
      out_.line("auto* const ", out_.name(tile), " = reinterpret_cast<", type_name(tile->dtype),
                "*>(", place.shared ? "shared + (" : "scratch + (", exprs.value(place.start),
                "));");
    }
    for (const auto& [tile, registers] : mapping.registers) {
      out_.line(type_name(tile->dtype), ' ', out_.name(tile), '[', registers.slots(), "] = {};");
    }
    StmtPrinter(out_, exprs, sites_, mixed_).print(*bodies_[which]);
  }

  const Program& program_;
  Launch launch_;
  const Alignment& alignment_;
  SourceWriter& out_;
  std::vector<Stmt>& sites_;
  bool mixed_;
  /// Of the only or the Cube instance, and of the Vector instances.
  std::vector<Block*> bodies_;
  std::vector<Mapping> mappings_;
  LaunchPlan plan_;
};

}  // namespace

Module emit(const Program& lowered, const Gpu& gpu, const Alignment& alignment) {
  Module module;
  SourceWriter out;
  out.line("// ", quoted(lowered.name), " for CUDA, generated by Tilewright.");
  out.line("#include \"cuda/kernel.h\"");
  out.line("\nnamespace tw {");
  for (const Launch& launch : lowered.launches) {
    module.launches.push_back(
        LaunchEmitter(lowered, launch, gpu, alignment, out, module.sites).print());
  }
  out.line("\n}  // namespace tw");
  module.source = out.text();
  return module;
}

}  // namespace tilewright::cuda
