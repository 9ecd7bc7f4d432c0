#include <algorithm>
#include <cmath>
#include <map>

#include "ir/scalar_ops.h"
#include "ir/text.h"
#include "ir/traverse.h"
#include "tilewright/check.h"
#include "tilewright/compare.h"

namespace tilewright {
namespace {

/// Whether its result depends on the order of a float sum or product.
bool may_reorder(const Stmt& stmt) {
  const auto* op = stmt.as<TileOp>();
  if (op == nullptr) return false;
  using enum TileOpKind;
  const bool folds = (op->kind == reduce || op->kind == scan) && is_float(op->value.dtype()) &&
                     (op->combine == Op::add || op->combine == Op::mul);
  const bool sums =
      (op->kind == gemm || op->kind == atomic_add) && is_float(op->output.buffer->dtype);
  return folds || sums;
}

/// Whether back ends may round it differently.
bool is_inexact(const Stmt& stmt) {
  bool inexact = false;
  for_each_expr(stmt, [&](const Expr& expr) {
    inexact |= contains(expr, [](const Expr& part) {
      return part.is(ExprKind::call) && is_float(part.dtype()) && !part.is(Op::sqrt) &&
             (info(part->op).type == OpClass::real || part.is(Op::pow));
    });
  });
  return inexact || may_reorder(stmt);
}

/// For the narrow floats two units in the last place, since one rounding can go either way. For the
/// others, room for a long sum in another order.
double tolerance_of(DType dtype) {
  using enum DType;
  switch (dtype) {
    case float8_e5m2:
      return 0.25;
    case float8_e4m3:
      return 0.125;
    case bfloat16:
      return 0x1p-6;
    case float16:
      return 0x1p-9;
    case float32:
      return 0x1p-14;
    default:
      return dtype == float64 ? 0x1p-40 : 0;
  }
}

/// Zero for a program that every back end must compute exactly.
double default_tolerance(const Program& program) {
  bool inexact = false;
  double most = 0;
  for (const Launch& launch : program.launches) {
    inexact |= contains(launch.body, is_inexact);
    walk(launch.body, [&](const Stmt& stmt) {
      for_each_expr(stmt, [&](const Expr& expr) {
        walk(expr, [&](const Expr& part) {
          if (part.is(ExprKind::call)) most = std::max(most, tolerance_of(part.dtype()));
        });
      });
      if (const auto* op = stmt.as<TileOp>(); op != nullptr && is_inexact(stmt)) {
        most = std::max(most, tolerance_of(op->output.buffer->dtype));
      }
    });
  }
  return inexact ? most : 0;
}

/// An exponential multiplies the relative error of a sum by the sum's size. This is the program
/// with such an error in each float32 exponent, or nothing if it has no sum or no such exponent.
std::optional<Program> with_nudged_exponents(Program program) {
  constexpr double kNudge = 1 + 0x1p-18;
  bool sums = false;
  bool nudged = false;
  const auto nudge = [&](const Expr& part) {
    if ((!part.is(Op::exp) && !part.is(Op::exp2)) || part.dtype() != DType::float32) return part;
    nudged = true;
    const Expr factor = constant(DType::float32, from_double(kNudge, DType::float32));
    return with_operands(part, {part->operands[0] * factor});
  };
  for (Launch& launch : program.launches) {
    sums |= contains(launch.body, may_reorder);
    for (Stmt& stmt : launch.body) {
      rewrite(stmt, [&](const Expr& expr) { return rewrite(expr, nudge); });
    }
  }
  return sums && nudged ? std::optional(std::move(program)) : std::nullopt;
}

double value_at(const Tensor& tensor, std::int64_t place) {
  const DType dtype = tensor.view().dtype;
  return to_double(read_element(tensor.data<char>() + place * size_of(dtype), dtype), dtype);
}

/// Gives the reference's value to each element that is no further from it than the nudged one.
void excuse(Tensor& actual, const Tensor& reference, const Tensor& nudged) {
  const DType dtype = reference.view().dtype;
  for (std::int64_t i = 0; is_float(dtype) && i < reference.view().elements(); ++i) {
    const double wanted = value_at(reference, i);
    const double room = std::abs(value_at(nudged, i) - wanted);
    if (std::isfinite(room) && std::abs(value_at(actual, i) - wanted) <= room) {
      write_element(actual.data<char>() + i * size_of(dtype), dtype, from_double(wanted, dtype));
    }
  }
}

/// The root mean square of the finite elements.
double typical_size(const Tensor& tensor) {
  const TensorView& view = tensor.view();
  double squares = 0;
  for (std::int64_t i = 0; i < view.elements(); ++i) {
    const double square = std::pow(value_at(tensor, i), 2);
    if (std::isfinite(square)) squares += square / static_cast<double>(view.elements());
  }
  return std::sqrt(squares);
}

/// What a call leaves in each parameter that it writes.
std::map<int, Tensor> results(const Kernel& kernel, std::span<const Argument> given) {
  std::map<int, Tensor> tensors;
  std::vector<Argument> arguments(given.begin(), given.end());
  for (const int place : kernel.written_arguments()) {
    // The kernel refuses what is missing or is not on the CPU.
    auto* view =
        place < std::ssize(arguments) ? std::get_if<TensorView>(&arguments[place]) : nullptr;
    if (view == nullptr || view->device != Device::cpu) continue;
    *view = tensors[kernel.inputs()[place]] = tune::copy_of(*view);
  }
  std::size_t next = 0;
  for (Tensor& output : kernel.run(arguments))
    tensors[kernel.outputs()[next++]] = std::move(output);
  return tensors;
}

Location last_write(const Program& program, const Buffer& tensor) {
  Location where = program.where;
  for (const Launch& launch : program.launches) {
    walk(launch.body, [&](const Stmt& stmt) {
      const auto* op = stmt.as<TileOp>();
      const auto* store = stmt.as<Store>();
      if ((op && op->output.buffer == tensor) || (store && store->buffer == tensor))
        where = stmt.where;
    });
  }
  return where;
}

}  // namespace

void verify(const Kernel& kernel, std::span<const Argument> arguments,
            std::optional<double> tolerance) {
  if (tolerance && !(*tolerance >= 0)) throw ValueError("the tolerance cannot be negative or NaN");
  const Program& program = kernel.program();
  const auto interpret = [&](const Program& version) {
    return results(Kernel(version, {kernel.outputs(), Target::interpreter}), arguments);
  };
  const auto expected = interpret(program);
  auto actual = results(kernel, arguments);
  std::map<int, Tensor> nudged;
  const double share = tolerance ? *tolerance : default_tolerance(program);
  for (const auto& [parameter, reference] : expected) {
    const Buffer& tensor = program.parameters[parameter].buffer;
    // A float that is rounded to an integer may land on either side.
    const double floor = share == 0                ? 0
                         : is_float(tensor->dtype) ? share * typical_size(reference)
                                                   : 1;
    const bool exact = tensor->dtype == DType::boolean;
    const tune::Tolerance allowed{share, exact ? 0 : floor, 0, 1};
    tune::Comparison outcome = tune::compare(actual.at(parameter), reference, allowed);
    if (outcome.problem.empty()) continue;
    if (const auto version = tolerance ? std::nullopt : with_nudged_exponents(program)) {
      if (nudged.empty()) nudged = interpret(*version);
      excuse(actual.at(parameter), reference, nudged.at(parameter));
      outcome = tune::compare(actual.at(parameter), reference, allowed);
      if (outcome.problem.empty()) continue;
    }
    throw KernelError(cat("against the interpreter, ", tensor->name, " ", outcome.problem,
                          "\nnote: tw.check finds races; without one, this is a bug in Tilewright "
                          "or the kernel magnifies rounding errors"),
                      last_write(program, tensor));
  }
}

}  // namespace tilewright
