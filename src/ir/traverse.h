#pragma once

#include <functional>
#include <map>
#include <set>
#include <unordered_map>
#include <vector>

#include "tilewright/program.h"

namespace tilewright {

/// For std::visit.
template <class... Cases>
struct Match : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
Match(Cases...) -> Match<Cases...>;

struct ExprHash {
  std::size_t operator()(const Expr& expr) const { return expr->hash; }
};
struct ExprSame {
  bool operator()(const Expr& a, const Expr& b) const { return same(a, b); }
};
struct ExprLess {
  bool operator()(const Expr& a, const Expr& b) const { return compare(a, b) < 0; }
};
/// Keyed by structure. Its order differs between runs, so never iterate it to make code.
template <class T>
using ExprMap = std::unordered_map<Expr, T, ExprHash, ExprSame>;
using ExprSet = std::set<Expr, ExprLess>;

// Expressions.

/// Visits a node before its operands.
void walk(const Expr& expr, const std::function<void(const Expr&)>& visit);
bool contains(const Expr& expr, const std::function<bool(const Expr&)>& matches);
bool uses(const Expr& expr, const Expr& var);
/// The same load or call on other operands, folded again.
Expr with_operands(const Expr& expr, Exprs operands);
/// Rebuilds from the leaves up; `change` sees each node with its new operands.
Expr rewrite(const Expr& expr, const std::function<Expr(const Expr&)>& change);
/// Replaces whole subexpressions, outermost first.
Expr substitute(const Expr& expr, const ExprMap<Expr>& replacements);
/// The value of an expression with no loads, given that of each variable.
Bits evaluate(const Expr& expr, const std::function<Bits(const Expr&)>& value_of);
/// The terms of a chain of logical ands.
Exprs conjuncts(const Expr& condition);

// Statements.

/// The blocks directly inside a statement.
std::vector<Block*> children(Stmt& stmt);
std::vector<const Block*> children(const Stmt& stmt);
/// Visits a statement before those inside it.
void walk(const Stmt& stmt, const std::function<void(const Stmt&)>& visit);
void walk(const Block& block, const std::function<void(const Stmt&)>& visit);
bool contains(const Stmt& stmt, const std::function<bool(const Stmt&)>& matches);
bool contains(const Block& block, const std::function<bool(const Stmt&)>& matches);
template <class Node, class Code>
bool contains(const Code& code) {
  return contains(code, [](const Stmt& stmt) { return stmt.as<Node>() != nullptr; });
}
/// Visits every block, the inner ones first.
void for_each_block(Block& block, const std::function<void(Block&)>& visit);

/// The expressions that a statement itself evaluates; not those of its children.
void for_each_expr(Stmt& stmt, const std::function<void(Expr&)>& visit);
void for_each_expr(const Stmt& stmt, const std::function<void(const Expr&)>& visit);
/// The regions of a statement itself, hints included.
void for_each_region(Stmt& stmt, const std::function<void(Region&)>& visit);
/// The variables that a statement defines for those after it in its block.
Exprs defined_variables(const Stmt& stmt);

/// Replaces every expression of a statement and of those inside it.
void rewrite(Stmt& stmt, const std::function<Expr(const Expr&)>& change);
void substitute(Block& block, const ExprMap<Expr>& replacements);
/// Redirects every access to a buffer to another of the same rank and dtype.
void replace_buffers(Stmt& stmt, const std::map<Buffer, Buffer>& replacements);
/// Gives every variable that the block defines a new identity, so that a copy can stand beside it.
void rename_variables(Block& block);

/// Every buffer that the block names.
std::set<Buffer> buffers_of(const Block& block);
/// Whether its blocks run as one Cube and two Vector instances.
bool is_mixed(const Launch& launch);

}  // namespace tilewright
