#include "ir/text.h"

#include <array>
#include <charconv>
#include <cstdio>

#include "ir/tile_ops.h"
#include "ir/traverse.h"

namespace tilewright {
namespace {

class Printer {
 public:
  std::string text(const Expr& expr, int outer_rank = 0) {
    switch (expr->kind) {
      case ExprKind::constant:
        return format_value(expr->value, expr.dtype());
      case ExprKind::variable:
        return names_.of(expr);
      case ExprKind::load:
        return access(expr->buffer, expr->operands);
      case ExprKind::element:
        return cat('$', expr->value);
      case ExprKind::position:
        return cat('@', expr->value);
      case ExprKind::call:
        break;
    }
    if (expr.is(Op::cast)) return cat(name(expr.dtype()), '(', list(expr->operands), ')');
    if (expr.is(Op::bitcast)) return cat("as_", name(expr.dtype()), '(', list(expr->operands), ')');
    const auto [symbol, rank] = infix(expr->op);
    if (symbol == nullptr) return cat(name(expr->op), '(', list(expr->operands), ')');
    const std::string left = text(expr->operands[0], rank);
    const std::string both = cat(left, ' ', symbol, ' ', text(expr->operands[1], rank + 1));
    return rank < outer_rank ? cat('(', both, ')') : both;
  }

  std::string list(const Exprs& exprs) {
    return join(exprs, [&](const Expr& expr) { return text(expr); });
  }

  std::string text(const Program& program) {
    line("program ", program.name, ':');
    ++depth_;
    for (const Parameter& parameter : program.parameters) {
      if (parameter.buffer.defined()) {
        declare("tensor", parameter.buffer);
      } else {
        line("scalar ", text(parameter.scalar), ": ", name(parameter.dtype));
      }
    }
    for (const Buffer& workspace : program.workspaces) declare("workspace", workspace);
    for (const Launch& launch : program.launches) {
      line("launch ", list(launch.blocks), " in (", list(launch.grid), "):");
      ++depth_;
      for (const Buffer& buffer : buffers_of(launch.body)) {
        if (!buffer.is_tensor()) declare("tile", buffer);
      }
      --depth_;
      print(launch.body);
    }
    return out_;
  }

 private:
  template <class... Parts>
  void line(const Parts&... parts) {
    out_ += cat(std::string(2 * depth_, ' '), parts..., '\n');
  }

  void declare(const char* kind, const Buffer& buffer) {
    const auto stride = [&](const Stride& step) {
      if (step.block == 1) return text(step.stride);
      return cat(text(step.stride), " per ", step.block, " then ", step.inner_stride);
    };
    const std::string layout = join(buffer->layout, stride);
    const bool plain = layout == join(row_major(buffer->shape), stride);
    const bool placed = buffer->space > Space::automatic;
    line(kind, ' ', names_.of(buffer), ": ", name(buffer->dtype), '[', list(buffer->shape), ']',
         plain ? "" : cat(" strides (", layout, ')'),
         placed ? cat(" in ", name(buffer->space)) : "");
  }

  std::string access(const Buffer& buffer, const Exprs& indices) {
    return cat(names_.of(buffer), '[', list(indices), ']');
  }

  /// As the element at position (@0, @1, ..), then the extents.
  std::string text(const Region& region) {
    Exprs at;
    for (std::size_t axis = 0; axis < region.axes.size(); ++axis) {
      at.push_back(position(static_cast<int>(axis)));
    }
    return cat(region.clipped ? "clipped " : "", access(region.buffer, region.indices(at)), '<',
               list(region.extents()), '>');
  }

  std::string list(const std::vector<Region>& regions) {
    return join(regions, [&](const Region& region) { return text(region); });
  }

  std::string list(const std::vector<Reduction>& reductions) {
    const auto one = [&](const Reduction& r) { return cat(text(r.result), ": ", name(r.combine)); };
    return reductions.empty() ? "" : cat(" reducing ", join(reductions, one));
  }

  void print(const Block& block) {
    ++depth_;
    for (const Stmt& stmt : block) std::visit([&](const auto& node) { print(node); }, stmt.node);
    --depth_;
  }

  void print(const Let& let) { line("let ", text(let.var), " = ", text(let.value)); }

  void print(const Store& store) {
    line(access(store.buffer, store.indices), " = ", text(store.value));
  }

  void print(const TileOp& op) {
    const bool combines = op.kind == TileOpKind::reduce || op.kind == TileOpKind::scan;
    const bool computes = op.value.defined() && !op.value.is(ExprKind::element);
    line(info(op.kind).name, combines ? cat(' ', name(op.combine)) : "", ' ', text(op.output),
         computes ? cat(" = ", text(op.value)) : "",
         op.inputs.empty() ? "" : cat(" from ", list(op.inputs)),
         op.accumulate.equals(0) ? "" : cat(" accumulating if ", text(op.accumulate)),
         op.upcoming.empty() ? "" : cat(" fetching ", list(op.upcoming)));
  }

  void print(const For& loop) {
    constexpr std::array kKinds{"serial", "parallel", "pipelined"};
    line("for ", text(loop.var), " in ", kKinds[static_cast<int>(loop.kind)], '(',
         list({loop.start, loop.stop}), loop.stages > 0 ? cat(", stages=", loop.stages) : "", ')',
         list(loop.reductions), ':');
    print(loop.body);
  }

  void print(const If& branch) {
    line("if ", text(branch.condition), ':');
    print(branch.then_body);
    if (!branch.else_body.empty()) line("else:");
    print(branch.else_body);
  }

  void print(const Scope& scope) {
    constexpr std::array kKinds{"cube", "vector", "pipe "};
    line("on ", kKinds[static_cast<int>(scope.kind)], scope.pipe, ':');
    print(scope.body);
  }

  void print(const Signal& signal) {
    line(name(signal.kind), ' ', text(signal.id), signal.pipe.empty() ? "" : " ", signal.pipe);
  }

  void print(const Print& node) {
    line(node.hex ? "print hex " : "print ", quoted(node.message), ' ', text(node.region));
  }

  void print(const Accumulate& node) {
    line(node.running.defined() ? cat("let ", text(node.running), " = ") : "", "accumulate ",
         text(node.value), " into ", text(node.result));
  }

  void print(const Check& check) {
    line("check ", text(demand(check)),
         check.condition.equals(1) ? "" : cat(" if ", text(check.condition)));
  }

  void print(const Locked& locked) {
    line("locked ", text(locked.key), ':');
    print(locked.body);
  }

  void print(const Prefetch& node) { line("prefetch ", access(node.buffer, node.indices)); }

  void print(const VectorLoop& loop) {
    const auto streamed = [&](const Stream& stream) {
      return " streaming " + names_.of(stream.tensor);
    };
    line("for ", text(loop.var), " in vector(", text(loop.stop), ')', list(loop.reductions),
         join(loop.streams, streamed, ""), ':');
    print(loop.body);
    line("or below ", text(loop.steady_stop), ':');
    print(loop.steady);
  }

  Names names_;
  std::string out_;
  std::size_t depth_ = 0;
};

}  // namespace

Infix infix(Op op) {
  static const std::map<Op, Infix> kInfix{
      {Op::bit_or, {"|", 1}}, {Op::bit_and, {"&", 2}},   {Op::eq, {"==", 3}},
      {Op::ne, {"!=", 3}},    {Op::lt, {"<", 3}},        {Op::le, {"<=", 3}},
      {Op::add, {"+", 4}},    {Op::sub, {"-", 4}},       {Op::mul, {"*", 5}},
      {Op::div, {"/", 5}},    {Op::floordiv, {"//", 5}}, {Op::floormod, {"%", 5}}};
  const auto found = kInfix.find(op);
  return found == kInfix.end() ? Infix{} : found->second;
}

std::string format_value(Bits value, DType dtype) {
  if (dtype == DType::boolean) return value != 0 ? "true" : "false";
  if (!is_float(dtype)) return std::to_string(value);
  std::array<char, 32> digits{};
  char* const first = digits.data();
  char* const last = first + digits.size();
  const double real = to_double(value, dtype);
  std::string text(first, dtype == DType::float64
                              ? std::to_chars(first, last, real).ptr
                              : std::to_chars(first, last, static_cast<float>(real)).ptr);
  return text.find_first_not_of("-0123456789") == std::string::npos ? text + ".0" : text;
}

std::string quoted(std::string_view text) {
  std::string result = "\"";
  for (const unsigned char c : text) {
    std::array<char, 5> escaped{};
    const bool plain = c >= ' ' && c < 0x7f && c != '"' && c != '\\' && c != '?';
    std::snprintf(escaped.data(), escaped.size(), plain ? "%c" : "\\%03o", c);
    result += escaped.data();
  }
  return result + '"';
}

std::string Names::unique(std::int64_t key, const std::string& wanted) {
  const auto [entry, added] = given_.try_emplace(key, wanted);
  if (added) {
    if (const int earlier = uses_[wanted]++) entry->second += cat('.', earlier);
  }
  return entry->second;
}

std::string to_string(const Expr& expr) { return Printer().text(expr); }

std::string to_string(const Exprs& exprs) {
  return cat('(', Printer().list(exprs), exprs.size() == 1 ? ",)" : ")");
}

std::string to_string(const Program& program) { return Printer().text(program); }

}  // namespace tilewright
