#include <algorithm>

#include "analysis/facts.h"
#include "ir/traverse.h"
#include "language/shapes.h"
#include "language/state.h"

namespace tilewright {
namespace {

constexpr std::size_t kMaxNesting = 64;
constexpr std::int64_t kMaxTileBytes = std::int64_t{1} << 30;
/// Smaller index arithmetic is repeated at each use, where analyses can see through it.
constexpr std::int64_t kMaxInlinedSize = 96;

Buffer declare(BufferNode node) {
  return at(node.where, [&] {
    require(std::ssize(node.shape) <= kMaxRank, node.name, " has ", node.shape.size(),
            " dimensions; the limit is ", kMaxRank);
    double bytes = size_of(node.dtype);
    for (Expr& extent : node.shape) {
      extent = Facts().simplify(to_index(extent));
      require(extent.as_int().value_or(0) >= 0, node.name, " has the negative extent ",
              to_string(extent));
      bytes *= static_cast<double>(extent.as_int().value_or(1));
    }
    require(node.space == Space::global || bytes <= kMaxTileBytes, "tile ", node.name, " of shape ",
            to_string(node.shape), " is too large; the limit is ", kMaxTileBytes >> 30, " GiB");
    require(bytes < 0x1p62, node.name, " of shape ", to_string(node.shape),
            " is too large to address");
    return Buffer(node);
  });
}

void require_tiles_private(const Program& program) {
  std::set<Buffer> seen;
  for (const Launch& launch : program.launches) {
    for (const Buffer& buffer : buffers_of(launch.body)) {
      if (buffer.is_tensor() || seen.insert(buffer).second) continue;
      throw CompileError(cat("tile ", buffer->name, " is used by two launches, but a tile ends ",
                             "with its block; pass values on through a tensor"),
                         launch.where);
    }
  }
}

}  // namespace

Builder::Builder(std::string name, Here where) : state_(std::make_unique<State>()) {
  state_->program.name = std::move(name);
  state_->program.where = where;
}

Builder::~Builder() = default;

Program Builder::finish() {
  Program& program = state_->program;
  if (!state_->open.empty() || (state_->in_launch && !state_->implicit_launch)) {
    throw CompileError("a launch, loop or branch was begun but not ended", program.where);
  }
  const Exprs scalars = program.scalars();
  ExprSet bound(scalars.begin(), scalars.end());
  for (const Parameter& parameter : program.parameters) {
    if (!parameter.buffer.defined()) continue;
    for (const Expr& extent : parameter.buffer->shape) {
      if (extent.is(ExprKind::variable) && bound.insert(extent).second) {
        program.symbols.push_back(extent);
      }
    }
  }
  require_tiles_private(program);
  verify(program);
  return std::move(program);
}

Buffer Builder::tensor(std::string name, const Exprs& shape, DType dtype, Layout layout,
                       Here where) {
  if (layout.empty()) {
    for (std::size_t dim = 0; dim < shape.size(); ++dim) {
      layout.push_back({variable(cat(name, "_stride", dim))});
      state_->program.symbols.push_back(layout.back().stride);
    }
  }
  Buffer buffer = declare({std::move(name), dtype, shape, Space::global, std::move(layout), where});
  state_->program.parameters.push_back({.buffer = buffer, .dtype = dtype});
  return buffer;
}

Expr Builder::scalar(std::string name, DType dtype) {
  // It may be a seed as well as a size, so it is as wide as its dtype.
  Expr var = variable_for(std::move(name),
                          cast(element(0, dtype), is_integer(dtype) ? DType::int64 : dtype));
  state_->program.parameters.push_back({.scalar = var, .dtype = dtype});
  return var;
}

Expr Builder::size(std::string name) {
  Expr var = variable(std::move(name));
  state_->program.parameters.push_back({.scalar = var, .dtype = DType::int64});
  return var;
}

Buffer Builder::workspace(std::string name, const Exprs& shape, DType dtype, Layout layout,
                          Here where) {
  return state_->program.workspaces.emplace_back(
      declare({std::move(name), dtype, shape, Space::global, std::move(layout), where}));
}

Buffer Builder::tile(std::string name, const Exprs& shape, DType dtype, Space space, Here where) {
  if (space == Space::global) throw CompileError("a tile cannot be in global memory", where);
  return declare({std::move(name), dtype, shape, space, {}, where});
}

void Builder::launch(const Expr& grid, const std::function<void(Expr)>& body, Here where) {
  at(where, [&] { body(begin_launch({grid}, where)[0]); });
  end();
}

void Builder::launch(const Expr& grid_x, const Expr& grid_y,
                     const std::function<void(Expr, Expr)>& body, Here where) {
  const Exprs blocks = begin_launch({grid_x, grid_y}, where);
  at(where, [&] { body(blocks[0], blocks[1]); });
  end();
}

void Builder::serial(const Expr& stop, const std::function<void(Expr)>& body, Here where) {
  serial(0, stop, body, where);
}

void Builder::serial(const Expr& start, const Expr& stop, const std::function<void(Expr)>& body,
                     Here where) {
  at(where, [&] { body(begin_loop("k", start, stop, LoopKind::serial, 0, where)); });
  end();
}

void Builder::pipelined(const Expr& stop, int stages, const std::function<void(Expr)>& body,
                        Here where) {
  at(where, [&] { body(begin_loop("k", 0, stop, LoopKind::pipelined, stages, where)); });
  end();
}

void Builder::parallel(const Expr& stop, const std::function<void(Expr)>& body, Here where) {
  at(where, [&] { body(begin_loop("i", 0, stop, LoopKind::parallel, 0, where)); });
  end();
}

void Builder::parallel(const Expr& rows, const Expr& columns,
                       const std::function<void(Expr, Expr)>& body, Here where) {
  const auto row = [&](const Expr& i) {
    parallel(
        columns, [&](const Expr& j) { body(i, j); }, where);
  };
  parallel(rows, row, where);
}

void Builder::when(const Expr& condition, const std::function<void()>& body,
                   const std::function<void()>& otherwise, Here where) {
  begin_if(condition, where);
  at(where, body);
  if (otherwise) {
    begin_else();
    at(where, otherwise);
  }
  end();
}

void Builder::scope(ScopeKind kind, const std::function<void()>& body, Here where) {
  begin_scope(kind, "", where);
  at(where, body);
  end();
}

void Builder::on_pipe(std::string pipe, const std::function<void()>& body, Here where) {
  begin_scope(ScopeKind::pipe, std::move(pipe), where);
  at(where, body);
  end();
}

Exprs Builder::begin_launch(const Exprs& grid, Here where) {
  at(where, [&] {
    require(state_->open.empty() && (!state_->in_launch || state_->implicit_launch),
            "a launch cannot be inside a loop, a run-time branch, a scope or another launch");
    require(!grid.empty() && grid.size() <= 3, "a grid has 1 to 3 extents, not ", grid.size());
    state_->open_launch(grid, false, where);
  });
  return state_->program.launches.back().blocks;
}

namespace {

void open(Builder::State& state, Stmt stmt) {
  if (state.open.size() == kMaxNesting) {
    throw CompileError(cat("loops and branches are nested more than ", kMaxNesting, " deep"),
                       stmt.where);
  }
  if (!state.in_launch) state.open_launch({1}, true, stmt.where);
  state.open.push_back({std::move(stmt)});
}

}  // namespace

Expr Builder::begin_loop(std::string name, const Expr& start, const Expr& stop, LoopKind kind,
                         int stages, Here where) {
  Expr var = variable(std::move(name));
  const auto bound = [&](const Expr& value) { return state_->pinned(to_index(value), where); };
  at(where, [&] { open(*state_, {For{var, bound(start), bound(stop), kind, {}, stages}, where}); });
  return var;
}

void Builder::begin_if(const Expr& condition, Here where) {
  open(*state_, {If{cast(condition, DType::boolean)}, where});
}

void Builder::begin_else() {
  require(!state_->open.empty() && state_->open.back().stmt.as<If>() != nullptr,
          "there is no open branch to add an else to");
  state_->open.back().child = 1;
}

void Builder::begin_scope(ScopeKind kind, std::string pipe, Here where) {
  open(*state_, {Scope{kind, std::move(pipe)}, where});
}

void Builder::end() {
  if (state_->open.empty()) {
    require(state_->in_launch && !state_->implicit_launch, "there is nothing to end");
    state_->close_launch();
    return;
  }
  Stmt stmt = std::move(state_->open.back().stmt);
  state_->open.pop_back();
  state_->emit(std::move(stmt));
}

Expr Builder::sub_block() const {
  require(state_->in_launch, "there is no sub-block outside a launch");
  return state_->program.launches.back().sub_block;
}

Expr Builder::let(const std::string& name, const Expr& value, Here where) {
  // A value made between launches has to serve all that follow.
  const bool between_launches =
      !state_->in_launch || (state_->implicit_launch && state_->open.empty());
  if (!value->reads && (value->operands.empty() || between_launches)) return value;
  const bool inlined = !is_float(value.dtype()) && value->size <= kMaxInlinedSize;
  if (inlined && !value.is(ExprKind::load)) return state_->pinned(value, where);
  Expr var = variable_for(name, value);
  state_->emit({Let{var, value}, where});
  return var;
}

void Builder::store(const Operand& point, const Expr& value, Here where) {
  at(where, [&] {
    require(!point.is_scalar(), "only an element of a buffer can be assigned to");
    Expr old = point;
    // The store is repeated for an alias, by when it may have changed its own index.
    if (state_->aliases.contains(old->buffer)) {
      Exprs indices;
      for (const Expr& index : old->operands) indices.push_back(state_->pinned(index, where));
      old = load(old->buffer, indices);
    }
    state_->emit({Store{old->buffer, old->operands, cast(value, old.dtype())}, where});
  });
}

void Builder::signal(SignalKind kind, const Expr& id, std::string pipe, Here where) {
  at(where, [&] {
    state_->emit({Signal{kind, state_->pinned(to_index(id), where), std::move(pipe)}, where});
  });
}

void Builder::print(const Operand& value, std::string message, bool hex, Here where) {
  at(where, [&] {
    Region region;
    if (value.is_scalar()) {
      region = Region::whole(tile("value", {}, value.dtype(), Space::automatic, where));
      state_->emit({Store{region.buffer, {}, cast(value, value.dtype())}, where});
    } else {
      region = region_of(value);
      if (value.is_point()) region.axes.clear();
    }
    Stmt stmt{Print{std::move(message), std::move(region), hex}, where};
    for_each_expr(stmt, [&](Expr& expr) { expr = state_->pinned(expr, where); });
    for_each_region(stmt, [&](Region& shown) {
      if (shown.buffer.is_blocked()) shown = state_->snapshot(shown, where);
    });
    state_->emit(std::move(stmt));
  });
}

}  // namespace tilewright
