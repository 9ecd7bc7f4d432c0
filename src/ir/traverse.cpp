#include "ir/traverse.h"

#include <algorithm>
#include <array>

#include "ir/scalar_ops.h"

namespace tilewright {
namespace {

Exprs map_operands(const Expr& expr, const std::function<Expr(const Expr&)>& change) {
  Exprs operands;
  operands.reserve(expr->operands.size());
  for (const Expr& operand : expr->operands) operands.push_back(change(operand));
  return operands;
}

void walk_mutable(Stmt& stmt, const std::function<void(Stmt&)>& visit) {
  visit(stmt);
  for (Block* block : children(stmt)) {
    for (Stmt& inner : *block) walk_mutable(inner, visit);
  }
}

/// The places where a statement itself introduces or names a variable without evaluating it.
void for_each_binding(Stmt& stmt, const std::function<void(Expr&)>& visit) {
  const auto loop = [&](auto& node) {
    visit(node.var);
    for (Reduction& reduction : node.reductions) visit(reduction.result);
  };
  if (auto* let = stmt.as<Let>()) visit(let->var);
  if (auto* node = stmt.as<For>()) loop(*node);
  if (auto* node = stmt.as<VectorLoop>()) loop(*node);
  if (auto* node = stmt.as<Accumulate>()) {
    visit(node->result);
    if (node->running.defined()) visit(node->running);
  }
}

/// The buffers that a statement itself names outside its expressions.
void for_each_buffer(Stmt& stmt, const std::function<void(Buffer&)>& visit) {
  for_each_region(stmt, [&](Region& region) { visit(region.buffer); });
  if (auto* store = stmt.as<Store>()) visit(store->buffer);
  if (auto* prefetch = stmt.as<Prefetch>()) visit(prefetch->buffer);
}

/// Lets a traversal be written once; the caller only reads through the result.
Stmt& for_reading(const Stmt& stmt) { return const_cast<Stmt&>(stmt); }

}  // namespace

void walk(const Expr& expr, const std::function<void(const Expr&)>& visit) {
  visit(expr);
  for (const Expr& operand : expr->operands) walk(operand, visit);
}

bool contains(const Expr& expr, const std::function<bool(const Expr&)>& matches) {
  return matches(expr) || std::any_of(expr->operands.begin(), expr->operands.end(),
                                      [&](const Expr& inner) { return contains(inner, matches); });
}

bool uses(const Expr& expr, const Expr& var) {
  return contains(expr, [&](const Expr& node) { return same(node, var); });
}

Expr with_operands(const Expr& expr, Exprs operands) {
  if (std::equal(operands.begin(), operands.end(), expr->operands.begin(),
                 [](const Expr& a, const Expr& b) { return a.get() == b.get(); })) {
    return expr;
  }
  if (expr.is(ExprKind::load)) return load(expr->buffer, std::move(operands));
  if (expr.is(Op::cast)) return cast(operands[0], expr.dtype());
  if (expr.is(Op::bitcast)) return bitcast(operands[0], expr.dtype());
  return cast(call(expr->op, std::move(operands)), expr.dtype());
}

Expr rewrite(const Expr& expr, const std::function<Expr(const Expr&)>& change) {
  const auto inner = [&](const Expr& operand) { return rewrite(operand, change); };
  return change(with_operands(expr, map_operands(expr, inner)));
}

Expr substitute(const Expr& expr, const ExprMap<Expr>& replacements) {
  if (const auto found = replacements.find(expr); found != replacements.end()) return found->second;
  const auto inner = [&](const Expr& operand) { return substitute(operand, replacements); };
  return with_operands(expr, map_operands(expr, inner));
}

Bits evaluate(const Expr& expr, const std::function<Bits(const Expr&)>& value_of) {
  if (expr.is(ExprKind::constant)) return expr->value;
  if (!expr.is(ExprKind::call)) return value_of(expr);
  std::array<Bits, 3> values{};
  const std::size_t count = expr->operands.size();
  for (std::size_t i = 0; i < count; ++i) values[i] = evaluate(expr->operands[i], value_of);
  const std::array<const Bits*, 3> operands{&values[0], &values[1], &values[2]};
  Bits result = 0;
  apply_call(*expr.get(), std::span(operands).first(count), &result, 1);
  return result;
}

Exprs conjuncts(const Expr& condition) {
  if (!condition.is(Op::bit_and)) return {condition};
  Exprs terms = conjuncts(condition->operands[0]);
  for (Expr& term : conjuncts(condition->operands[1])) terms.push_back(std::move(term));
  return terms;
}

std::vector<Block*> children(Stmt& stmt) {
  if (auto* loop = stmt.as<For>()) return {&loop->body};
  if (auto* branch = stmt.as<If>()) return {&branch->then_body, &branch->else_body};
  if (auto* scope = stmt.as<Scope>()) return {&scope->body};
  if (auto* locked = stmt.as<Locked>()) return {&locked->body};
  if (auto* loop = stmt.as<VectorLoop>()) return {&loop->body, &loop->steady};
  return {};
}

std::vector<const Block*> children(const Stmt& stmt) {
  const std::vector<Block*> blocks = children(for_reading(stmt));
  return {blocks.begin(), blocks.end()};
}

void walk(const Stmt& stmt, const std::function<void(const Stmt&)>& visit) {
  walk_mutable(for_reading(stmt), std::cref(visit));
}

void walk(const Block& block, const std::function<void(const Stmt&)>& visit) {
  for (const Stmt& stmt : block) walk(stmt, visit);
}

bool contains(const Stmt& stmt, const std::function<bool(const Stmt&)>& matches) {
  bool found = false;
  walk(stmt, [&](const Stmt& inner) { found = found || matches(inner); });
  return found;
}

bool contains(const Block& block, const std::function<bool(const Stmt&)>& matches) {
  return std::any_of(block.begin(), block.end(),
                     [&](const Stmt& stmt) { return contains(stmt, matches); });
}

void for_each_block(Block& block, const std::function<void(Block&)>& visit) {
  for (Stmt& stmt : block) {
    for (Block* inner : children(stmt)) for_each_block(*inner, visit);
  }
  visit(block);
}

void for_each_region(Stmt& stmt, const std::function<void(Region&)>& visit) {
  if (auto* print = stmt.as<Print>()) visit(print->region);
  if (auto* op = stmt.as<TileOp>()) {
    for (Region& input : op->inputs) visit(input);
    visit(op->output);
    for (Region& hint : op->upcoming) visit(hint);
  }
}

void for_each_expr(Stmt& stmt, const std::function<void(Expr&)>& visit) {
  const auto each = [&](auto&... exprs) { ((exprs.defined() ? visit(exprs) : void()), ...); };
  const auto all = [&](Exprs& exprs) { std::for_each(exprs.begin(), exprs.end(), visit); };
  for_each_region(stmt, [&](Region& region) {
    all(region.origin);
    for (Axis& axis : region.axes) visit(axis.extent);
  });
  std::visit(Match{
                 [&](Let& node) { each(node.value); },
                 [&](Store& node) { all(node.indices), each(node.value); },
                 [&](TileOp& node) { each(node.value, node.accumulate); },
                 [&](For& node) { each(node.start, node.stop); },
                 [&](If& node) { each(node.condition); },
                 [&](Scope&) {},
                 [&](Signal& node) { each(node.id); },
                 [&](Print&) {},
                 [&](Accumulate& node) { each(node.value); },
                 [&](Check& node) { each(node.condition, node.index, node.extent); },
                 [&](Locked& node) { each(node.key); },
                 [&](Prefetch& node) { all(node.indices); },
                 [&](VectorLoop& node) { each(node.stop, node.steady_stop); },
             },
             stmt.node);
}

void for_each_expr(const Stmt& stmt, const std::function<void(const Expr&)>& visit) {
  for_each_expr(for_reading(stmt), std::function<void(Expr&)>(std::cref(visit)));
}

Exprs defined_variables(const Stmt& stmt) {
  Exprs defined;
  const auto results = [&](const auto& loop) {
    for (const Reduction& reduction : loop.reductions) defined.push_back(reduction.result);
  };
  if (const auto* let = stmt.as<Let>()) defined.push_back(let->var);
  if (const auto* loop = stmt.as<For>()) results(*loop);
  if (const auto* loop = stmt.as<VectorLoop>()) results(*loop);
  if (const auto* node = stmt.as<Accumulate>(); node != nullptr && node->running.defined()) {
    defined.push_back(node->running);
  }
  return defined;
}

void rewrite(Stmt& stmt, const std::function<Expr(const Expr&)>& change) {
  walk_mutable(stmt, [&](Stmt& inner) { for_each_expr(inner, [&](Expr& e) { e = change(e); }); });
}

void substitute(Block& block, const ExprMap<Expr>& replacements) {
  for (Stmt& stmt : block) {
    rewrite(stmt, [&](const Expr& expr) { return substitute(expr, replacements); });
  }
}

void replace_buffers(Stmt& stmt, const std::map<Buffer, Buffer>& replacements) {
  const auto replaced = [&](const Buffer& buffer) {
    const auto found = replacements.find(buffer);
    return found == replacements.end() ? buffer : found->second;
  };
  walk_mutable(stmt, [&](Stmt& inner) {
    for_each_buffer(inner, [&](Buffer& buffer) { buffer = replaced(buffer); });
  });
  rewrite(stmt, [&](const Expr& expr) {
    if (!expr->reads) return expr;
    return rewrite(expr, [&](const Expr& node) {
      return node.is(ExprKind::load) ? load(replaced(node->buffer), node->operands) : node;
    });
  });
}

void rename_variables(Block& block) {
  ExprMap<Expr> renamed;
  for (Stmt& stmt : block) {
    walk_mutable(stmt, [&](Stmt& inner) {
      for_each_binding(inner, [&](Expr& var) {
        // The result that a statement accumulates into may belong to a loop outside the block.
        const auto* accumulate = inner.as<Accumulate>();
        if (accumulate == nullptr || &var != &accumulate->result) {
          renamed.try_emplace(var, variable_for(var->name, var));
        }
        var = substitute(var, renamed);
      });
    });
  }
  substitute(block, renamed);
}

std::set<Buffer> buffers_of(const Block& block) {
  std::set<Buffer> buffers;
  walk(block, [&](const Stmt& stmt) {
    for_each_buffer(for_reading(stmt), [&](Buffer& buffer) { buffers.insert(buffer); });
    for_each_expr(stmt, [&](const Expr& expr) {
      walk(expr, [&](const Expr& node) {
        if (node.is(ExprKind::load)) buffers.insert(node->buffer);
      });
    });
  });
  return buffers;
}

bool is_mixed(const Launch& launch) {
  return contains(launch.body, [](const Stmt& stmt) {
    const auto* scope = stmt.as<Scope>();
    return scope != nullptr && scope->kind == ScopeKind::vector;
  });
}

}  // namespace tilewright
