#include "check/support.h"

#include "analysis/effects.h"
#include "check/vector_work.h"
#include "ir/text.h"
#include "ir/traverse.h"

namespace tilewright::checker {
namespace {

using enum Space;

bool is_float8(DType dtype) { return is_float(dtype) && size_of(dtype) == 1; }

bool has_route(Space from, Space to, const Architecture& chip) {
  const bool linked = chip.npu.links_cores;
  switch (from) {
    case global:
      return to != l0c;
    case ub:
      return to == global || to == ub || (to == l1 && linked);
    case l1:
      return to == global || to == l0a || to == l0b || (to == ub && linked);
    case l0c:
      return to == global || to == l1 || (to == ub && linked);
    default:
      return false;
  }
}

class Support {
 public:
  Support(const Placement& placement, const Architecture& chip, bool mixed, Findings& findings)
      : placement_(placement), chip_(chip), mixed_(mixed), findings_(findings) {}

  void check(const Stmt& stmt) {
    if (stmt.aliasing != Aliasing::none || !children(stmt).empty()) return;
    stmt_ = &stmt;
    if (const auto* op = stmt.as<TileOp>()) return check_operation(*op, placement_.route(stmt));
    if (const auto* signal = stmt.as<Signal>()) return check_signal(*signal);
    for (const Access& access : element_accesses({stmt})) {
      check_dtype(access.buffer, false);
      const Space space = placement_.scalar_space(access.buffer).value_or(global);
      if (space == global || space == ub) continue;
      say(error, "place", "a single element of ", access.buffer->name, " cannot be reached in ",
          title(space), "\nhelp: scalar code reaches only UB and tensors");
    }
  }

 private:
  template <class... Parts>
  void say(Finding::Severity severity, std::string_view topic, const Parts&... parts) {
    findings_.add({Kind::unsupported, severity, topic, stmt_->where},
                  [&] { return cat(parts...); });
  }

  /// Any bytes can be copied. Each buffer is reported once.
  void check_dtype(const Buffer& buffer, bool only_copied) {
    const DType dtype = buffer->dtype;
    const bool lacking = dtype == DType::float64 || (is_float8(dtype) && !chip_.npu.has_float8);
    if (!lacking || (only_copied && dtype != DType::float64) || !reported_.insert(buffer).second) {
      return;
    }
    say(error, "dtype", buffer->name, " is ", name(dtype), ", which the ", chip_.name,
        " lacks\nhelp: use ", dtype == DType::float64 ? "float32" : "float16 or bfloat16");
  }

  void check_signal(const Signal& signal) {
    if (signal.kind != SignalKind::set_flag && signal.kind != SignalKind::wait_flag) return;
    if (!placement_.pipe(*stmt_)) {
      say(error, "pipe", name(signal.kind), " is on no pipe that the chip has",
          "\nhelp: put it under T.rs(\"PIPE_MTE2\"), or whichever pipe it belongs to");
    } else if (!parse_pipe(signal.pipe)) {
      say(error, "pipe", name(signal.kind), " names the pipe ", quoted(signal.pipe),
          "\nnote: the pipes are PIPE_S, PIPE_V, PIPE_M, PIPE_MTE1, PIPE_MTE2, PIPE_MTE3 and "
          "PIPE_FIX");
    }
  }

  void check_operation(const TileOp& op, const Route& route) {
    const bool only_copied =
        is_transfer(op) && op.value.is(ExprKind::element) && op.kind != TileOpKind::atomic_add;
    for (const Region& input : op.inputs) check_dtype(input.buffer, only_copied);
    check_dtype(op.output.buffer, only_copied);
    if (op.kind == TileOpKind::gemm) {
      check_gemm(op, route);
    } else if (is_transfer(op)) {
      check_transfer(op, route);
    } else {
      check_vector(op, route);
    }
    const std::optional<ScopeKind> scope = placement_.scope(*stmt_);
    if (!scope || (scope == ScopeKind::cube) == route.on_cube || touches_no_tile(route)) return;
    say(error, "place", "this runs on a ", route.on_cube ? "Cube" : "Vector",
        " core, but is in the ", route.on_cube ? "Vector" : "Cube", " scope",
        "\nnote: a Cube core has L1, L0 and the matrix unit, and a Vector core has UB and the "
        "vector unit");
  }

  static bool touches_no_tile(const Route& route) {
    return route.pipe == Pipe::mte2 && route.output.space == global;
  }

  void check_gemm(const TileOp& op, const Route& route) {
    for (const int side : {0, 1}) {
      const Space space = route.inputs[side].space;
      if (space == l1 || space == (side == 0 ? l0a : l0b)) continue;
      misplaced(op.inputs[side].buffer, space, "the matrix unit reads its inputs from L1");
    }
    if (route.output.space != l0c) {
      misplaced(op.output.buffer, route.output.space, "the matrix unit sums in L0C");
    }

    using enum DType;
    const DType a = op.inputs[0].buffer->dtype;
    const DType b = op.inputs[1].buffer->dtype;
    const DType sum = op.output.buffer->dtype;
    const bool known = a == float16 || a == bfloat16 || a == float32 || a == int8;
    if (!(known && a == b) && !(is_float8(a) && is_float8(b))) {
      say(error, "dtype", "the matrix unit cannot multiply ", name(a), " by ", name(b),
          "\nnote: both inputs must be float16, bfloat16, float32 or int8",
          chip_.npu.has_float8 ? ", or both float8" : "");
    } else if (const DType native = a == int8 ? int32 : float32; sum != native) {
      say(op.output.buffer->space == l0c ? error : warning, "dtype", "the matrix unit sums ",
          name(a), " in ", name(native), ", but ", op.output.buffer->name, " is ", name(sum),
          "\nhelp: keep the sum in ", name(native), ", and convert as it is copied out");
    }
  }

  /// A compiler can stage a tensor, but it has to leave a tile where its author put it.
  void misplaced(const Buffer& buffer, Space space, const char* rule) {
    say(space == global ? warning : error, "place", buffer->name, " is in ", title(space), ", but ",
        rule);
  }

  void check_transfer(const TileOp& op, const Route& route) {
    const Buffer& source = op.inputs[0].buffer;
    const Buffer& target = op.output.buffer;
    const Space from = route.inputs[0].space;
    const Space to = route.output.space;
    if (from == global && to == global) {
      return say(warning, "route", "no copy engine leads from one tensor to another",
                 "\nhelp: copy ", source->name, " to a tile, and that to ", target->name);
    }
    // The compiler finds a way between tiles that it places itself.
    const bool placed = mixed_ || (source->space != automatic && target->space != automatic);
    if (placed && !has_route(from, to, chip_)) {
      return say(
          error, "route", "the ", chip_.name, " cannot copy from ", title(from), " (", source->name,
          ") to ", title(to), " (", target->name, ")",
          to == l0c ? "\nnote: only a gemm writes L0C" : "\nhelp: pass the data through a tensor");
    }
    if (op.kind == TileOpKind::atomic_add &&
        (size_of(target->dtype) > 4 || (is_integer(target->dtype) && lowest(target->dtype) == 0))) {
      say(warning, "dtype", "the copy engines cannot add ", name(target->dtype), " atomically");
    }
    if (!placed || source->dtype == target->dtype || !route.on_cube) return;
    const bool narrows =
        from == l0c && size_of(target->dtype) < 4 &&
        (is_float(target->dtype) == is_float(source->dtype) || target->dtype == DType::float16);
    if (narrows) return;
    say(error, "dtype", "a copy from ", title(from), " to ", title(to), " cannot convert ",
        name(source->dtype), " to ", name(target->dtype), "\nhelp: convert on a Vector core");
  }

  void check_vector(const TileOp& op, const Route& route) {
    if (is_fill(op) && route.on_cube) return;
    const auto require_ub = [&](const Region& region, Space space) {
      if (space != ub && space != global)
        misplaced(region.buffer, space, "the vector unit works in UB");
    };
    for (std::size_t i = 0; i < op.inputs.size(); ++i)
      require_ub(op.inputs[i], route.inputs[i].space);
    require_ub(op.output, route.output.space);

    const VectorWork work(op);
    // The 950's vector unit has these dtypes.
    if (work.widened && !chip_.npu.has_float8 && !is_float8(*work.widened) &&
        widened_.insert(*work.widened).second) {
      say(warning, "dtype", "the vector unit has no ", name(*work.widened), " arithmetic",
          "\nnote: each such operation is widened, which takes time and scratch; converting once ",
          "is cheaper");
    }
    if (work.is_scalar) {
      say(warning, "dtype",
          "the vector unit has no int64 arithmetic, so this becomes a scalar loop");
    }
  }

  const Placement& placement_;
  const Architecture& chip_;
  bool mixed_;
  Findings& findings_;
  const Stmt* stmt_ = nullptr;
  std::set<Buffer> reported_;
  std::set<DType> widened_;
};

}  // namespace

void check_support(const Launch& launch, const Placement& placement, const Architecture& chip,
                   Findings& findings) {
  Support support(placement, chip, is_mixed(launch), findings);
  walk(launch.body, [&](const Stmt& stmt) { support.check(stmt); });
}

}  // namespace tilewright::checker
