#include "targets/cuda/stmt_printer.h"

#include <algorithm>

#include "analysis/lanes.h"
#include "ir/scalar_ops.h"
#include "ir/tile_ops.h"

namespace tilewright::cuda {
namespace {

/// Copies that are still under way would land in the tiles of the next block.
constexpr const char* kStop = "return ptx::wait_copies<0>();";
/// Loops are unrolled until a thread has about this many cells in flight.
constexpr std::int64_t kCellsInFlight = 64;
constexpr std::int64_t kMostUnrolling = 8;
/// A loop of unknown length needs further copies of its body for the remainder.
constexpr std::int64_t kMostOpenUnrolling = 2;

std::string combiner(Op op) {
  return cat(op == Op::min || op == Op::max ? "reduce_" : "", name(op));
}

/// How far threads walk a loop: to its bound if that is near, since a constant makes less code.
Expr reach(const For& loop, const Mapping& mapping) {
  const auto bound = mapping.bounds.find(loop.var);
  const bool near = bound != mapping.bounds.end() &&
                    mapping.dealt.at(loop.var).runs(bound->second)->value <= kMostUnrolling;
  return near ? bound->second : loop.stop;
}

/// The cells that a thread handles in one pass through a block, up to kCellsInFlight.
std::int64_t cells_in(const Block& block, const Mapping& mapping) {
  std::int64_t most = 1;
  for (const Stmt& stmt : block) {
    std::int64_t trips = 1;
    if (const auto* loop = stmt.as<For>()) {
      const auto spread = mapping.dealt.find(loop->var);
      trips = std::min<std::int64_t>(reach(*loop, mapping).as_int().value_or(INT32_MAX), INT32_MAX);
      if (spread != mapping.dealt.end()) trips = spread->second.slots(trips);
    }
    for (const Block* inner : children(stmt))
      most = std::max(most, trips * cells_in(*inner, mapping));
  }
  return std::min(most, kCellsInFlight);
}

}  // namespace

void StmtPrinter::print(const Block& body) {
  thread_ = variable("thread");
  out_.line("const i64 ", out_.name(thread_), " = team.thread();");
  if (contains<Check>(body)) out_.line("bool ", out_.name(sound_), " = true;");
  print_together(body, {});
}

Expr StmtPrinter::is_first(const Level& level) const {
  return call(Op::bit_and, {thread_, (mapping_.threads - 1) & ~level.bits}) == 0;
}

std::size_t StmtPrinter::site(const Stmt& stmt) {
  sites_.push_back(stmt);
  return sites_.size() - 1;
}

void StmtPrinter::print_together(const Block& block, const Level& level) {
  const ExprMap<Expr> outer = exprs_.invariants;
  for (const Stmt& stmt : block) {
    out_.locate(stmt.where);
    if (!level.dealt) exprs_.name_invariants(stmt);
    print_together(stmt, level);
  }
  exprs_.invariants = outer;
}

void StmtPrinter::print_together(const Stmt& stmt, const Level& level) {
  const Expr guard = level.active && level.sound;
  const auto* loop = stmt.as<For>();
  const bool dealt = loop != nullptr && mapping_.dealt.contains(loop->var);
  const bool collective = mapping_.is_collective(stmt);
  if (const auto* let = stmt.as<Let>()) {
    const Expr none = constant(let->var.dtype(), 0);
    return print_alone(
        Stmt{Let{let->var, let->value->reads ? select(guard, let->value, none) : let->value}});
  }
  if (stmt.as<Check>() != nullptr) {
    return print_check(stmt, guard, level.dealt ? out_.name(sound_) + " = false;" : kStop);
  }
  if (dealt || !collective) {
    const bool may_fail = !level.dealt && contains<Check>(stmt);
    Level inner = level;
    if (may_fail) inner.sound = sound_;
    dealt ? print_dealt(*loop, inner) : print_lone_leaf(stmt, inner);
    if (may_fail) out_.line("if (team.any(!", out_.name(sound_), ")) ", kStop);
  } else if (loop != nullptr) {
    start_reductions(*loop);
    print_serial(*loop, [&] { print_together(loop->body, level); });
  } else if (const auto* branch = stmt.as<If>()) {
    print_branch(*branch, level);
  } else if (const auto* scope = stmt.as<Scope>()) {
    Level inner = level;
    inner.fetching = true;
    print_together(scope->body, inner);
  } else if (const auto* op = stmt.as<TileOp>()) {
    print_gemm(*op, out_, exprs_);
  } else {
    print_signal(stmt);
  }
}

void StmtPrinter::print_branch(const If& branch, Level level) {
  const Expr& condition = branch.condition;
  if (!level.dealt || (!condition->reads && !varies_with(condition, {}, mapping_.varying))) {
    out_.braced(cat("if (", exprs_.value(condition), ')'),
                [&] { print_together(branch.then_body, level); });
    if (!branch.else_body.empty()) {
      out_.braced("else", [&] { print_together(branch.else_body, level); });
    }
    return;
  }
  // All threads walk through both arms, so that they meet at the same barriers.
  const Expr before = level.active;
  const Expr taken = exprs_.named("taken", before && level.sound && condition);
  level.active = taken;
  out_.braced("", [&] { print_together(branch.then_body, level); });
  if (branch.else_body.empty()) return;
  level.active = before && !taken;
  out_.braced("", [&] { print_together(branch.else_body, level); });
}

void StmtPrinter::print_signal(const Stmt& stmt) {
  const Signal& signal = *stmt.as<Signal>();
  const std::string id = exprs_.value(signal.id);
  if (signal.kind == SignalKind::pipe_barrier) {
    out_.line("team.sync();");
  } else if (signal.kind == SignalKind::set_flag) {
    out_.line("ptx::commit_copies();");
  } else if (signal.kind == SignalKind::wait_flag) {
    out_.line("ptx::wait_copies<", signal.id->value, ">();");
  } else if (mixed_) {
    out_.line("if (!signals.send(team, Signal::", name(signal.kind), ", ", id, ", grid, ",
              site(stmt), ")) ", kStop);
  } else if (signal.kind == SignalKind::block_wait) {
    out_.line("report(grid, ", site(stmt), ", ", id, ", kDeadlock);");
    out_.line(kStop);
  }
}

void StmtPrinter::print_dealt(const For& loop, const Level& outer) {
  const Spread& spread = mapping_.dealt.at(loop.var);
  const bool unrolled = mapping_.unrolled.contains(loop.var);
  const Expr runs = spread.runs(unrolled ? mapping_.unrolled.at(loop.var) : reach(loop, mapping_));
  const bool innermost = mapping_.is_leaf(loop.body);
  const std::int64_t factor = contains<Signal>(loop.body)
                                  ? 1
                                  : kCellsInFlight / (spread.run * cells_in(loop.body, mapping_));
  Level level = outer;
  level.dealt = true;
  level.bits |= spread.bits();
  if (!loop.stop.as_int() || loop.stop->value % spread.period() != 0) {
    level.active = level.active && loop.var < loop.stop;
  }

  start_reductions(loop);
  const Expr number = variable("run");
  exprs_.repeat(number, runs,
                unrolled ? 0
                         : std::clamp<std::int64_t>(
                               factor, 1, runs.as_int() ? kMostUnrolling : kMostOpenUnrolling),
                [&] {
                  const Expr start = exprs_.named("start", spread.start(thread_, number));
                  exprs_.alignment.multiples[start] = spread.run;
                  if (innermost) return print_innermost(loop, number, start, level);
                  for_each_cell(loop, number, start, variable("cell"), [&] {
                    Level inner = level;
                    inner.active = exprs_.named("active", level.active);
                    print_together(loop.body, inner);
                  });
                });
  const bool only_first = innermost && !mapping_.runs_in_replicas(loop.body);
  finish_reductions(loop, only_first ? (mapping_.threads - 1) & ~outer.bits : spread.bits());
}

void StmtPrinter::for_each_cell(const For& loop, const Expr& number, const Expr& start,
                                const Expr& cell, const std::function<void()>& body) {
  const int length = mapping_.dealt.at(loop.var).run;
  const auto iteration = [&](const Expr& place) {
    print_alone(Stmt{Let{loop.var, start + place}});
    exprs_.slots[loop.var] = number * length + place;
    body();
  };
  length == 1 ? iteration(0) : exprs_.repeat(cell, length, 0, [&] { iteration(cell); });
}

void StmtPrinter::print_innermost(const For& loop, const Expr& number, const Expr& start,
                                  const Level& level) {
  const int length = mapping_.dealt.at(loop.var).run;
  const Expr cell = variable("cell");
  const RunPlan plan = find_runs(loop, cell, length,
                                 [&](const Buffer& buffer) { return exprs_.is_in_memory(buffer); });
  const bool everyone = mapping_.runs_in_replicas(loop.body);
  const Expr first = is_first(level);
  const Expr runs = level.active && level.sound && (everyone ? true : first);
  const RunRange loading{loop.var, start, length, runs};
  const RunRange storing{loop.var, start, length, everyone ? runs && first : runs};
  if (level.fetching && print_fetch(plan, storing, out_, exprs_)) return;

  for (const std::vector<Run>* side : {&plan.loads, &plan.stores}) {
    for (const Run& run : *side) {
      out_.line(type_name(run.cells->dtype), ' ', out_.name(run.cells), '[', length, "] = {};");
    }
  }
  for (const Run& run : plan.loads) print_run(run, loading, out_, exprs_);
  for_each_cell(loop, number, start, cell, [&] {
    if (only_fills_runs(plan)) return print_unconditionally(plan.body);
    print_leaf([&] { print_alone(plan.body); }, plan.body, runs, everyone ? first : true);
  });
  for (const Run& run : plan.stores) print_run(run, storing, out_, exprs_);
}

bool StmtPrinter::only_fills_runs(const RunPlan& plan) const {
  const auto is_slot = [&](const Expr& index) { return mapping_.dealt.contains(index); };
  const auto is_harmless = [&](const Access& access) {
    const auto is_its_array = [&](const Run& run) { return run.cells == access.buffer; };
    if (access.writes) return std::ranges::any_of(plan.stores, is_its_array);
    return std::ranges::any_of(plan.loads, is_its_array) ||
           (mapping_.registers.contains(access.buffer) &&
            std::ranges::all_of(access.indices, [&](const Expr& index) {
              return is_slot(index) || index.equals(0);
            }));
  };
  const auto is_plain = [](const Stmt& stmt) {
    return stmt.as<Let>() || stmt.as<Store>() ||
           (stmt.as<If>() != nullptr && stmt.as<If>()->else_body.empty());
  };
  return !plan.stores.empty() && !contains(plan.body, std::not_fn(is_plain)) &&
         std::ranges::all_of(element_accesses(plan.body), is_harmless);
}

void StmtPrinter::print_unconditionally(const Block& block) {
  for (const Stmt& stmt : block) {
    out_.locate(stmt.where);
    stmt.as<If>() != nullptr ? print_unconditionally(stmt.as<If>()->then_body) : print_alone(stmt);
  }
}

void StmtPrinter::print_lone_leaf(const Stmt& stmt, const Level& level) {
  const Block leaf{stmt};
  const bool everyone = mapping_.runs_in_replicas(leaf);
  const Expr first = is_first(level);
  const auto* loop = stmt.as<For>();
  if (loop != nullptr) start_reductions(*loop);
  const auto body = [&] {
    loop != nullptr ? print_serial(*loop, [&] { print_alone(loop->body); }) : print_alone(stmt);
  };
  print_leaf(body, leaf, level.active && level.sound && (everyone ? true : first),
             everyone ? first : true);
  // The other replicas hold the identity, so this hands them the result.
  if (loop != nullptr && !everyone) finish_reductions(*loop, (mapping_.threads - 1) & ~level.bits);
}

void StmtPrinter::start_reductions(const For& loop) {
  for (const auto& [result, combine] : loop.reductions) {
    combines_[result] = combine;
    out_.line(type_name(result.dtype()), ' ', out_.name(result), " = ",
              exprs_.value(constant(result.dtype(), identity(combine, result.dtype()))), ';');
  }
}

void StmtPrinter::finish_reductions(const For& loop, int bits) {
  if (bits == 0) return;
  for (const auto& [result, combine] : loop.reductions) {
    const char* type = type_name(result.dtype());
    out_.line(out_.name(result), " = team.reduce<", bits, ">(", out_.name(result), ", shared, [](",
              type, " a, ", type, " b) { return ", combiner(combine), "(a, b); });");
  }
}

void StmtPrinter::print_leaf(const std::function<void()>& body, const Block& leaf, const Expr& runs,
                             const Expr& stores) {
  stores_ = stores;
  leaf_end_ = contains<Check>(leaf) ? out_.fresh("failed") : "";
  exprs_.when(runs, body);
  if (!leaf_end_.empty()) out_.line(leaf_end_, ":;");
}

void StmtPrinter::print_alone(const Block& block) {
  for (const Stmt& stmt : block) {
    out_.locate(stmt.where);
    print_alone(stmt);
  }
}

void StmtPrinter::print_alone(const Stmt& stmt) {
  const auto declare = [&](const Expr& var, const std::string& value) {
    out_.line("const ", type_name(var.dtype()), ' ', out_.name(var), " = ", value, ';');
  };
  if (const auto* let = stmt.as<Let>()) {
    declare(let->var, exprs_.value(let->value));
  } else if (const auto* store = stmt.as<Store>()) {
    const bool guarded = exprs_.is_in_memory(store->buffer) && !stores_.equals(1);
    const std::string cell = exprs_.cell(store->buffer, store->indices);
    out_.line(guarded ? cat("if (", exprs_.value(stores_), ") ") : "", cell, " = ",
              exprs_.value(store->value), ';');
  } else if (const auto* loop = stmt.as<For>()) {
    start_reductions(*loop);
    print_serial(*loop, [&] { print_alone(loop->body); });
  } else if (const auto* branch = stmt.as<If>()) {
    out_.braced(cat("if (", exprs_.value(branch->condition), ')'),
                [&] { print_alone(branch->then_body); });
    if (!branch->else_body.empty()) out_.braced("else", [&] { print_alone(branch->else_body); });
  } else if (const auto* step = stmt.as<Accumulate>()) {
    const std::string& result = out_.name(step->result);
    out_.line(result, " = ", combiner(combines_.at(step->result)), '(', result, ", ",
              exprs_.value(step->value), ");");
    if (step->running.defined()) declare(step->running, result);
  } else if (stmt.as<Check>() != nullptr) {
    print_check(stmt, true, cat(out_.name(sound_), " = false; goto ", leaf_end_, ';'));
  } else if (const auto* locked = stmt.as<Locked>()) {
    for (const Stmt& inner : locked->body) print_atomic(std::get<Store>(inner.node));
  } else {
    throw InternalError("a statement for the CPU was left in a GPU program");
  }
}

void StmtPrinter::print_atomic(const Store& store) {
  const DType dtype = store.buffer->dtype;
  const Expr cell = load(store.buffer, store.indices);
  const Expr old = variable_for("old", cell);
  const Expr value = substitute(store.value, {{cell, old}});
  const std::string address = exprs_.address(store.buffer, store.indices);
  exprs_.when(stores_, [&] {
    if (value.is(Op::add) && same(value->operands[0], old) && !uses(value->operands[1], old)) {
      out_.line("atomic_add(", address, ", ", exprs_.value(value->operands[1]), ");");
    } else {
      out_.line("atomic_update(", address, ", [&](", type_name(dtype), ' ', out_.name(old),
                ") { return ", exprs_.value(value), "; });");
    }
  });
}

void StmtPrinter::print_serial(const For& loop, const std::function<void()>& body) {
  const auto bound = mapping_.unrolled.find(loop.var);
  if (bound == mapping_.unrolled.end()) {
    return exprs_.repeat(loop.var, loop.stop, contains<TileOp>(loop.body) ? 1 : -1, body);
  }
  exprs_.repeat(loop.var, bound->second, 0, [&] {
    exprs_.when(loop.stop.equals(bound->second) ? true : loop.var < loop.stop, body);
  });
}

void StmtPrinter::print_check(const Stmt& stmt, const Expr& guard, const std::string& then) {
  const Check& check = *stmt.as<Check>();
  exprs_.when(guard && check.condition && !demand(check), [&] {
    out_.line("report(grid, ", site(stmt), ", ", exprs_.value(check.index), ", ",
              exprs_.value(check.extent), ");");
    out_.line(then);
  });
}

}  // namespace tilewright::cuda
