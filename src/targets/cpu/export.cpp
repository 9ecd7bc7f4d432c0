// Prints what the launcher does at run time, as a function around the emitted launches.

#include "targets/cpu/export.h"

#include <algorithm>
#include <set>

#include "runtime/parallel.h"
#include "runtime/signature.h"
#include "targets/cpu/expr_printer.h"
#include "targets/cpu/module.h"

namespace tilewright::cpu {
namespace {

void check_standalone(const Program& program, const Module& module) {
  const auto needs_team = [](const LaunchPlan& plan) {
    return plan.functions.size() > 1 || plan.signals || plan.block_barriers;
  };
  const auto prints = [](const Stmt& site) { return site.as<Print>() != nullptr; };
  if (std::ranges::any_of(module.launches, needs_team) ||
      std::ranges::any_of(module.sites, prints)) {
    throw CompileError("a kernel with scopes, signals or T.print cannot be exported",
                       program.where);
  }
}

class Exporter {
 public:
  Exporter(const Program& program, const std::vector<Contiguity>& contiguity)
      : program_(program), signature_(program, {}), scalars_(program.scalars()), exprs_(out_) {
    std::set<int> strides;
    int tensor = 0;
    for (const Parameter& parameter : program.parameters) {
      if (!parameter.buffer.defined()) {
        add_scalar(parameter.scalar);
        continue;
      }
      const Signature::TensorSlot& slot = signature_.tensors()[tensor];
      strides.insert(slot.strides.begin(), slot.strides.end());
      add_tensor(slot, contiguity[tensor++]);
    }
    for (int i = std::ssize(scalars_) - std::ssize(program.symbols); i < std::ssize(scalars_);
         ++i) {
      if (!strides.contains(i)) add_scalar(scalars_[i]);
    }
  }

  ExportedFunction run(const Module& module, const std::string& name) {
    out_.line("#include \"standalone/launch.h\"\n\nnamespace tw::", name, " {\n");
    out_.braced(cat("static const char* run(", join(declarations_, std::identity()), ')'), [&] {
      for (const std::string& line : stride_lines_) out_.line(line);
      declare_context();
      for (const LaunchPlan& plan : module.launches) launch(plan);
      out_.line("return nullptr;");
    });
    out_.line("\n}  // namespace tw::", name);
    return {module.source + '\n' + out_.text(), parameters_};
  }

 private:
  void add_scalar(const Expr& scalar) {
    parameters_.push_back(scalar->name);
    declarations_.push_back(cat(type_name(scalar.dtype()), ' ', out_.name(scalar)));
  }

  void add_tensor(const Signature::TensorSlot& slot, Contiguity contiguity) {
    const std::string& name = out_.name(slot.buffer);
    parameters_.push_back(slot.buffer->name);
    declarations_.push_back(cat(slot.written ? "" : "const ", "void* ", name));
    const bool given = contiguity != Contiguity::dense && !slot.strides.empty();
    if (given) {
      parameters_.push_back(slot.buffer->name + "_strides");
      declarations_.push_back(cat("const i64* ", name, "_strides"));
    }
    for (std::size_t dim = 0; dim < slot.strides.size(); ++dim) {
      stride_lines_.push_back(cat("const i64 ", out_.name(scalars_[slot.strides[dim]]), " = ",
                                  given ? cat(name, "_strides[", dim, ']') : "0", ';'));
    }
  }

  void declare_context() {
    for (const Buffer& workspace : program_.workspaces) {
      const std::string& name = out_.name(workspace);
      out_.line("Memory ", name, "_memory;");
      out_.line("void* const ", name, " = ", name, "_memory.at_least(",
                exprs_.scalar(workspace.storage_size() * size_of(workspace->dtype)), ");");
      out_.line("if (", name, " == nullptr) return kOutOfMemory;");
    }
    const auto pointer = [&](const Buffer& t) {
      return cat("const_cast<void*>(", out_.name(t), "), ");
    };
    const auto word = [&](const Expr& scalar) { return cat("word(", out_.name(scalar), "), "); };
    // The last of each keeps an array from being empty.
    out_.line("void* const tensors[] = {", join(program_.tensors(), pointer, ""), "nullptr};");
    out_.line("const i64 scalars[] = {", join(scalars_, word, ""), "0};");
    out_.line("Context context{};\n  context.tensors = tensors;\n  context.scalars = scalars;");
  }

  void launch(const LaunchPlan& plan) {
    Expr blocks = to_index(1);
    for (const Expr& extent : plan.grid) blocks = blocks * max(extent, 0);
    const Function& function = plan.functions[0];
    out_.braced("", [&] {
      if (plan.locks) out_.line("int locks[kLockCount * kLockSpacing] = {};");
      out_.line("context.locks = ", plan.locks ? "locks;" : "nullptr;");
      out_.line("const i64 blocks = ", exprs_.scalar(blocks), ';');
      out_.line("const i64 arena_bytes = ", exprs_.scalar(function.arena_bytes), ';');
      out_.line("const f64 cycles = ", exprs_.scalar(cast(plan.block_cycles, DType::float64)), ';');
      out_.line("const char* failure = launch(", function.symbol,
                ", context, blocks, arena_bytes, blocks * cycles >= ", kParallelCycles, ");");
      out_.line("if (failure != nullptr) return failure;");
    });
  }

  const Program& program_;
  Signature signature_;
  Exprs scalars_;
  SourceWriter out_;
  ExprPrinter exprs_;
  std::vector<std::string> parameters_;
  std::vector<std::string> declarations_;
  std::vector<std::string> stride_lines_;
};

}  // namespace

ExportedFunction export_function(const Program& program, const std::vector<Contiguity>& contiguity,
                                 const std::string& name, const Isa& isa) {
  const Module module = emit(lower(specialize_strides(program, contiguity), isa), isa, name);
  check_standalone(program, module);
  return Exporter(program, contiguity).run(module, name);
}

}  // namespace tilewright::cpu
