#include "targets/cpu/stmt_printer.h"

#include <algorithm>
#include <map>
#include <utility>

#include "analysis/lanes.h"
#include "ir/scalar_ops.h"
#include "ir/tile_ops.h"

namespace tilewright::cpu {
namespace {

/// So many need no second chain each to hide their latency, and have no registers for one.
constexpr std::size_t kReductionsToFillPipes = 4;

const char* combiner_name(Op op) {
  static const std::map<Op, const char*> kNames{
      {Op::add, "Add"},        {Op::mul, "Mul"},      {Op::min, "Min"},       {Op::max, "Max"},
      {Op::bit_and, "BitAnd"}, {Op::bit_or, "BitOr"}, {Op::bit_xor, "BitXor"}};
  return kNames.at(op);
}

bool is_scanned(const Expr& result, const Block& body) {
  return contains(body, [&](const Stmt& stmt) {
    const auto* node = stmt.as<Accumulate>();
    return node != nullptr && same(node->result, result) && node->running.defined();
  });
}

}  // namespace

std::string stream_name(SourceWriter& out, const Buffer& tensor, int number) {
  return cat(out.name(tensor), "_stream", number);
}

void StmtPrinter::print(const Block& block) {
  for (const Stmt& stmt : block) {
    out_.locate(stmt.where);
    current_ = &stmt;
    std::visit([&](const auto& node) { print(node); }, stmt.node);
  }
}

void StmtPrinter::print_masked(const Block& block, const Mask& mask) {
  const Mask outer = std::exchange(mask_, mask);
  print(block);
  mask_ = outer;
}

std::string StmtPrinter::value_for(const Expr& var, const Expr& value) {
  return exprs_.varies(var) ? exprs_.vector(value, mask_) : exprs_.scalar(value);
}

std::string StmtPrinter::type_of(const Expr& var) {
  const char* type = type_name(var.dtype());
  return exprs_.varies(var) ? cat("Vec<", type, '>') : type;
}

std::size_t StmtPrinter::site() {
  sites_.push_back(*current_);
  return sites_.size() - 1;
}

void StmtPrinter::print(const Let& let) {
  const std::string value = value_for(let.var, let.value);
  out_.line("const ", type_of(let.var), ' ', out_.name(let.var), " = ", value, ';');
}

void StmtPrinter::print(const Store& store) {
  const auto run = open_runs_.find(store.buffer);
  if (run == open_runs_.end() && exprs_.has_lanes())
    return out_.line(exprs_.vector_store(store, mask_));
  const std::string value =
      exprs_.has_lanes() ? exprs_.vector(store.value, mask_) : exprs_.scalar(store.value);
  const bool whole = run != open_runs_.end() && mask_.name.empty();
  out_.line(!exprs_.has_lanes() ? "write("
            : whole             ? run->second.front().stream + ".put("
                                : "store(",
            run == open_runs_.end() ? exprs_.address(store.buffer, store.indices)
                                    : run->second.front().place,
            ", ", value, mask_.argument(), ");");
  if (run == open_runs_.end()) return;
  std::rotate(run->second.begin(), run->second.begin() + 1, run->second.end());
}

void StmtPrinter::print(const TileOp& op) { out_.line(matrix_call(op, exprs_, isa_), ';'); }

void StmtPrinter::print(const For& loop) {
  for (const auto& [result, combine] : loop.reductions) {
    combines_[result] = combine;
    const std::string start =
        value_for(result, constant(result.dtype(), identity(combine, result.dtype())));
    out_.line(type_of(result), ' ', out_.name(result), " = ", start, ';');
  }
  const std::string& i = out_.name(loop.var);
  const std::string start = exprs_.scalar(loop.start);
  out_.braced(
      cat("for (i64 ", i, " = ", start, "; ", exprs_.scalar(loop.var < loop.stop), "; ++", i, ')'),
      [&] { print(loop.body); });
}

void StmtPrinter::print(const If& branch) {
  if (!exprs_.varies(branch.condition)) {
    out_.braced(cat("if (", exprs_.scalar(branch.condition), ')'),
                [&] { print(branch.then_body); });
    if (!branch.else_body.empty()) out_.braced("else", [&] { print(branch.else_body); });
    return;
  }
  const auto arm = [&](const Block& body, const Mask& lanes) {
    out_.braced(cat("if (any(", lanes.name, "))"), [&] { print_masked(body, {lanes.name}); });
  };
  const Mask taken = exprs_.narrowed(mask_, exprs_.vector(branch.condition, mask_));
  arm(branch.then_body, taken);
  if (!branch.else_body.empty()) {
    arm(branch.else_body, exprs_.narrowed(mask_, cat("bit_not(", taken.name, ')')));
  }
}

void StmtPrinter::print(const Scope&) { throw InternalError("a scope was left in a CPU program"); }

void StmtPrinter::print(const Signal& signal) {
  out_.line("if (!context->signal(context, ", site(), ", ", exprs_.scalar(signal.id),
            ")) return kStopped;");
}

void StmtPrinter::print(const Print& node) {
  const Region& region = node.region;
  const auto axis = [&](const Axis& along) {
    return cat(exprs_.scalar(along.extent), ", ", exprs_.scalar(region.stride(along)), ", ");
  };
  const std::string layout = out_.fresh("layout");
  out_.line("const i64 ", layout, "[] = {", join(region.axes, axis, ""), "0};");
  out_.line("context->print(context, ", site(), ", ", exprs_.address(region.buffer, region.origin),
            ", ", layout, ");");
}

void StmtPrinter::print(const Accumulate& node) {
  std::string step;
  if (const auto reducer = reducers_.find(node.result); reducer != reducers_.end()) {
    step = cat(reducer->second, ".add(", exprs_.vector(node.value, mask_), mask_.argument(), ')');
  } else {
    const Expr next = call(combines_.at(node.result), {node.result, node.value});
    step = value_for(node.result, next);
    step = cat(out_.name(node.result), " = ", step);
  }
  if (!node.running.defined()) return out_.line(step, ';');
  out_.line("const ", type_of(node.running), ' ', out_.name(node.running), " = ", step, ';');
}

void StmtPrinter::print(const Check& check) {
  const std::size_t number = site();
  const Expr fails = check.condition && !demand(check);
  const auto fail = [&](const std::string& index) {
    out_.line("return fail(context, ", number, ", ", index, ", ", exprs_.scalar(check.extent),
              ");");
  };
  if (!exprs_.varies(fails)) {
    out_.braced(cat("if (rarely(", exprs_.scalar(fails), "))"),
                [&] { fail(exprs_.scalar(check.index)); });
    return;
  }
  const std::string failed = exprs_.narrowed(mask_, exprs_.vector(fails, mask_)).name;
  out_.braced(cat("if (rarely(any(", failed, ")))"), [&] {
    fail(cat("lane(", exprs_.vector(check.index, {failed}), ", first_lane(", failed, "))"));
  });
}

void StmtPrinter::print(const Locked& locked) {
  out_.braced("", [&] {
    out_.line("const Critical critical(context, ", exprs_.scalar(locked.key), ");");
    print(locked.body);
  });
}

void StmtPrinter::print(const Prefetch& prefetch) {
  out_.line(prefetch.far ? "prefetch_far(" : "prefetch(",
            exprs_.address(prefetch.buffer, prefetch.indices), ");");
}

void StmtPrinter::open_streams(const VectorLoop& loop) {
  for (const Stmt& stmt : loop.body) {
    const auto* store = stmt.as<Store>();
    if (store == nullptr || std::ranges::count(loop.streams, store->buffer, &Stream::tensor) == 0)
      continue;
    const std::string run = out_.fresh("run");
    const std::string start = exprs_.address(store->buffer, store->indices);
    const bool at_once =
        loop.narrow_lanes == 0 && std::ranges::count(loop.drains, store->buffer) > 0;
    const std::string stream = stream_name(out_, store->buffer, streams_used_[store->buffer]++);
    out_.line("auto* const ", run, " = ", stream, ".open(", start, ", ", exprs_.scalar(loop.stop),
              at_once ? ", true);" : ");");
    open_runs_[store->buffer].push_back({stream, cat(run, " + ", out_.name(loop.var))});
  }
}

void StmtPrinter::drain(const Buffer& tensor) {
  const auto runs = open_runs_.find(tensor);
  if (runs == open_runs_.end()) return out_.line(stream_name(out_, tensor, 0), ".step();");
  for (const OpenRun& run : runs->second) out_.line(run.stream, ".step();");
}

void StmtPrinter::print_lanes(const VectorLoop& loop, const Block& body, const Mask& mask) {
  exprs_.set_lanes(loop.var, varying_variables(body, loop.var),
                   Facts().with_range(loop.var, 0, loop.stop));
  print_masked(body, mask);
  exprs_.set_lanes({}, {});
}

/// Our vectors hold 32 bits a lane. For a fixed number of scalar steps, the host compiler finds the
/// instructions on bytes and words by itself.
void StmtPrinter::print_narrow_lanes(const VectorLoop& loop, const Block& body) {
  const std::string& j = out_.name(loop.var);
  out_.line("const i64 start = ", j, ';');
  out_.line("TW_INDEPENDENT");
  out_.braced(cat("for (i64 step = 0; step < ", loop.narrow_lanes, "; ++step)"), [&] {
    out_.line("const i64 ", j, " = start + step;");
    print(body);
  });
}

/// Each C++ loop goes as far as it can, and leaves the rest to the next.
void StmtPrinter::print_steps(const VectorLoop& loop) {
  const std::string& j = out_.name(loop.var);
  Block work;
  Block prefetches;
  for (const Stmt& stmt : loop.steady) (stmt.as<Prefetch>() ? prefetches : work).push_back(stmt);
  const auto steady = [&](bool narrow, bool hinted) {
    const int width = narrow ? loop.narrow_lanes : lanes_;
    if ((loop.steady_stop < width || loop.stop < width).equals(1)) return;
    out_.braced(cat("for (const i64 end = ", exprs_.scalar(loop.steady_stop), "; ",
                    hinted ? "large && " : "", j, " + ", width, " <= end; ", j, " += ", width, ')'),
                [&] {
                  narrow ? print_narrow_lanes(loop, work) : print_lanes(loop, work, {});
                  if (!hinted) return;
                  print(prefetches);
                  for (const Buffer& tensor : loop.drains) drain(tensor);
                });
  };
  if (!prefetches.empty() || !loop.drains.empty()) steady(loop.narrow_lanes > 0, true);
  if (loop.narrow_lanes > 0) steady(true, false);
  steady(false, false);

  const bool whole_vectors = (loop.stop % lanes_).equals(0);
  if (whole_vectors && same(loop.stop, loop.steady_stop)) return;
  out_.braced(cat("for (const i64 end = ", exprs_.scalar(loop.stop), "; ", j, " < end; ", j,
                  " += ", lanes_, ')'),
              [&] {
                const std::string tail =
                    whole_vectors ? ""
                                  : exprs_.narrowed({}, cat("lanes_below(end - ", j, ')')).name;
                print_lanes(loop, loop.body, {tail});
              });
}

void StmtPrinter::print(const VectorLoop& loop) {
  for (const auto& [result, combine] : loop.reductions) {
    reducers_[result] = out_.fresh("lanes");
    const std::string kind = cat(combiner_name(combine), ", ", type_name(result.dtype()));
    const int chains = loop.reductions.size() < kReductionsToFillPipes ? 2 : 1;
    out_.line(is_scanned(result, loop.body) ? cat("Scanner<", kind, "> ")
                                            : cat("Reducer<", kind, ", ", chains, "> "),
              reducers_[result], ';');
  }
  out_.braced("", [&] {
    out_.line("i64 ", out_.name(loop.var), " = 0;");
    open_streams(loop);
    print_steps(loop);
  });
  for (const auto& [tensor, runs] : open_runs_) {
    for (const OpenRun& run : runs) out_.line(run.stream, ".close();");
  }
  open_runs_.clear();
  for (const Reduction& reduction : loop.reductions) {
    const Expr& result = reduction.result;
    out_.line("const ", type_of(result), ' ', out_.name(result), " = ", reducers_[result],
              ".result();");
    reducers_.erase(result);
  }
}

}  // namespace tilewright::cpu
