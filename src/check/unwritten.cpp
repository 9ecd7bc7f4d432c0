#include "check/unwritten.h"

#include <algorithm>
#include <utility>

#include "interpreter/operations.h"
#include "ir/text.h"
#include "ir/tile_ops.h"

namespace tilewright::checker {
namespace {

/// Each cell of a product takes the marks of its row of A and its column of B.
void mark_product(const Marks& a, const Marks& b, std::int64_t depth, const Extents& extents,
                  Marks& product) {
  const std::int64_t columns = extents[1];
  Marks by_column(columns);
  for (std::int64_t k = 0; k < depth; ++k) {
    for (std::int64_t j = 0; j < columns; ++j)
      by_column[j] = std::max(by_column[j], b[k * columns + j]);
  }
  for (std::int64_t i = 0; i < extents[0] && depth > 0; ++i) {
    const Mark row = *std::max_element(&a[i * depth], &a[i * depth] + depth);
    for (std::int64_t j = 0; j < columns; ++j) {
      product[i * columns + j] = std::max({product[i * columns + j], row, by_column[j]});
    }
  }
}

}  // namespace

/// The leaves of a scalar expression.
class Unwritten::Scalars final : public Leaves {
 public:
  Scalars(Unwritten& owner, State& state) : owner_(owner), state_(state) {}

  Marks marks(const Expr& leaf) override {
    Slots& slots = owner_.scene_->slots;
    if (leaf.is(ExprKind::variable)) return {owner_.instance(state_).variables[slots.of(leaf)]};
    const int array = slots.of(leaf->buffer);
    Window element{.array = array, .owner = state_.owners[array]};
    for (const Expr& index : leaf->operands) {
      owner_.require_clean(state_, index, "an index");
      element.origin.push_back(value(index));
    }
    return owner_.read(state_, element);
  }

  std::optional<Values> values(const Expr& part) override {
    if (!owner_.setting_.values.ask(part)) return std::nullopt;
    return Values{value(part)};
  }

 private:
  Bits value(const Expr& expr) {
    const auto code = owner_.codes_.try_emplace(expr.get(), expr, owner_.scene_->slots).first;
    return code->second(state_.variables.data(), &state_.memory);
  }

  Unwritten& owner_;
  State& state_;
};

/// The leaves of a tile operation's formula.
class Unwritten::Cells final : public Leaves {
 public:
  Cells(Unwritten& owner, State& state, const std::vector<Marks>& inputs, const Window& over)
      : owner_(owner), state_(state), inputs_(inputs), over_(over) {}

  Marks marks(const Expr& leaf) override {
    if (leaf.is(ExprKind::element)) return inputs_[leaf->value];
    return Marks(over_.cells(), owner_.mark_of(state_, leaf));
  }

  std::optional<Values> values(const Expr& part) override {
    ValueSlice& slice = owner_.setting_.values;
    const std::vector<Window>& windows = state_.operands.inputs;
    std::vector<Values> inputs(windows.size());
    bool known = slice.ask(part);
    walk(part, [&](const Expr& leaf) {
      if (!leaf.is(ExprKind::element)) return;
      const Window& window = windows[leaf->value];
      known &= slice.ask(window.region->buffer);
      if (known && inputs[leaf->value].empty()) inputs[leaf->value] = state_.memory.read(window);
    });
    if (!known) return std::nullopt;
    return interpreter::Formula(part, owner_.scene_->slots)(inputs, over_, state_.variables.data());
  }

 private:
  Unwritten& owner_;
  State& state_;
  const std::vector<Marks>& inputs_;
  const Window& over_;
};

void Unwritten::Shadow::fill(Mark mark, std::int64_t cells) {
  marks.reset(static_cast<std::int32_t>(mark));
  marked = mark == 0 ? 0 : cells;
}

void Unwritten::begin_launch(const Scene& scene) {
  scene_ = &scene;
  numbered_.clear();
  for (const Array& array : scene.arrays) numbered_.push_back(array.numbered());
  instances_.clear();
  if (!tensors_.empty()) return;
  tensors_.resize(setting_.program.tensors().size());
  for (int tensor = 0; tensor < std::ssize(tensors_); ++tensor) {
    tensors_[tensor].array = numbered_[tensor];
    if (setting_.is_returned(tensor)) tensors_[tensor].fill(kFresh, numbered_[tensor].cells());
  }
}

void Unwritten::begin_block(State& state) {
  if (3 * state.seat >= instances_.size()) instances_.resize(3 * state.seat + 3);
  for (int role = 0; role < (scene_->schedule.mixed ? 3 : 1); ++role) {
    InstanceShadow& fresh = instances_[3 * state.seat + role];
    fresh.variables.assign(state.variables.size(), 0);
    fresh.marked_variables = 0;
    fresh.tiles.resize(numbered_.size());
    for (std::size_t tile = tensors_.size(); tile < numbered_.size(); ++tile) {
      fresh.tiles[tile].fill(kFresh, numbered_[tile].cells());
    }
  }
}

Unwritten::Shadow& Unwritten::shadow(const State& state, int owner) {
  return owner < std::ssize(tensors_) ? tensors_[owner] : instance(state).tiles[owner];
}

bool Unwritten::is_marked(const State& state, const Window& window) {
  if (window.owner < std::ssize(tensors_) && window.cells() > 0) {
    tensors_[window.owner].is_read = tensors_[window.owner].read_last = true;
  }
  const Shadow& cells = shadow(state, window.owner);
  if (cells.marked == 0) return false;
  bool found = false;
  for_each_run(window, numbered_[window.array], [&](const Run& run) {
    if (!found) cells.marks.for_each(run, [&](const Run&, Mark mark) { found |= mark != 0; });
  });
  return found;
}

Marks Unwritten::read(const State& state, const Window& window) {
  Marks result(window.cells());
  const Shadow& cells = shadow(state, window.owner);
  if (cells.marked == 0) return result;
  for_each_run(window, numbered_[window.array], [&](Run run) {
    const std::int64_t repeats = run.step == 0 ? std::exchange(run.count, 1) : 1;
    cells.marks.for_each(run, [&](const Run& part, Mark mark) {
      if (mark == kFresh) mark = origin(state, window.array, part.offset);
      std::fill_n(&result[part.number], part.count * repeats, mark);
    });
  });
  return result;
}

void Unwritten::write(const State& state, const Window& window, const Marks& marks) {
  Shadow& cells = shadow(state, window.owner);
  TensorShadow* tensor = window.owner < std::ssize(tensors_) ? &tensors_[window.owner] : nullptr;
  if (tensor != nullptr && window.cells() > 0) {
    tensor->read_last = false;
    written_last_ = window.owner;
  }
  if (marks.empty() && cells.marked == 0) return;
  const Array& array = numbered_[window.array];
  if (marks.empty() && interpreter::Inside(window, array).cells == array.cells())
    return cells.fill(0, 0);

  for_each_run(window, array, [&](const Run& run) {
    for (std::int64_t first = 0, last = 0; first < run.count; first = last) {
      const Mark mark = marks.empty() ? 0 : marks[run.number + first];
      last = marks.empty() ? run.count : first + 1;
      while (last < run.count && marks[run.number + last] == mark) ++last;
      const Run stretch{0, run.offset + first * run.step, last - first, run.step};
      cells.marks.update(stretch, [&](const Run& part, Mark old) {
        cells.marked += part.count * ((mark != 0 ? 1 : 0) - (old != 0 ? 1 : 0));
        return static_cast<std::int32_t>(mark);
      });
      if (tensor != nullptr && mark != 0) tensor->stores[mark] = state.statement().where;
    }
  });
}

Mark Unwritten::origin(const State& state, int array, std::int64_t cell) {
  const auto [entry, fresh] = origin_of_.try_emplace({&state.statement(), array}, origins_.size());
  if (fresh) {
    origins_.push_back(
        {state.statement().where, describe_cell(cell, numbered_[array]), numbered_[array].buffer});
  }
  return entry->second;
}

void Unwritten::operate(State& state, const Operands& operands, const Values*) {
  const Stmt& stmt = state.statement();
  const TileOp& op = *stmt.as<TileOp>();
  bool marked = false;
  if (scalars_in_doubt(state)) {
    for_each_expr(stmt, [&](const Expr& scalar) {
      if (&scalar == &op.value) return;
      require_clean(state, scalar, &scalar == &op.accumulate ? "a branch" : "an index");
    });
    marked = op.value.defined() && contains(op.value, [&](const Expr& part) {
               return part.is(ExprKind::variable) && mark_of(state, part) != 0;
             });
  }
  for (const Window& input : operands.inputs) marked |= is_marked(state, input);
  const bool adds = op.kind == TileOpKind::atomic_add;
  if (operands.accumulates || adds) {
    const bool was_read =
        operands.output.owner < std::ssize(tensors_) && tensors_[operands.output.owner].is_read;
    marked |= is_marked(state, operands.output);
    // Adding to a tensor does not make it a workspace.
    if (operands.output.owner < std::ssize(tensors_))
      tensors_[operands.output.owner].is_read = was_read;
  }
  write(state, operands.output, marked ? result_of(state, operands) : Marks());
}

Marks Unwritten::result_of(State& state, const Operands& operands) {
  const TileOp& op = *state.statement().as<TileOp>();
  const auto& [windows, output, accumulates] = operands;
  std::vector<Marks> inputs;
  inputs.reserve(windows.size());
  for (const Window& window : windows) inputs.push_back(read(state, window));
  const bool keeps = accumulates || op.kind == TileOpKind::atomic_add;
  Marks result = keeps ? read(state, output) : Marks(output.cells());
  if (op.kind == TileOpKind::gemm) {
    mark_product(inputs[0], inputs[1], windows[0].extents[1], output.extents, result);
    return result;
  }

  Marks marks;
  const bool follows_input = op.kind == TileOpKind::reduce || op.kind == TileOpKind::reshape;
  const Window& over = follows_input ? windows[0] : output;
  if (op.kind == TileOpKind::gather) {
    if (const Mark index = any_mark(inputs[1])) report(index, "an index", state.statement().where);
    marks = interpreter::gather(state.memory, windows[0], inputs[0], windows[1],
                                state.memory.read(windows[1]));
  } else {
    Cells leaves(*this, state, inputs, over);
    marks = propagate(op.value, over.cells(), leaves);
  }
  if (op.kind == TileOpKind::reduce) {
    interpreter::reduce(Op::max, DType::int64, marks, over.extents, output.extents, result);
    return result;
  }
  if (op.kind == TileOpKind::scan && !output.extents.empty()) {
    interpreter::scan(Op::max, DType::int64, output.extents.back(), marks);
  }
  for (std::size_t i = 0; i < std::min(marks.size(), result.size()); ++i) {
    result[i] = std::max(result[i], marks[i]);
  }
  return result;
}

void Unwritten::load(State& state, const Window& element) {
  loaded_mark_ |= is_marked(state, element);
}

void Unwritten::store(State& state, const Window& element, Bits) {
  Marks marks;
  if (scalars_in_doubt(state)) {
    const Store& store = *state.statement().as<Store>();
    for (const Expr& index : store.indices) require_clean(state, index, "an index");
    marks = {mark_of(state, store.value)};
  }
  write(state, element, marks);
}

void Unwritten::decide(State& state) {
  if (!scalars_in_doubt(state)) return;
  const Stmt& stmt = state.statement();
  if (const auto* let = stmt.as<Let>()) {
    const Mark mark = mark_of(state, let->value);
    InstanceShadow& own = instance(state);
    const Mark old = std::exchange(own.variables[scene_->slots.of(let->var)], mark);
    own.marked_variables += (mark != 0 ? 1 : 0) - (old != 0 ? 1 : 0);
    return;
  }
  const std::string_view use = stmt.as<If>() != nullptr    ? "a branch"
                               : stmt.as<For>() != nullptr ? "a loop's bounds"
                                                           : "a signal's id";
  for_each_expr(stmt, [&](const Expr& scalar) { require_clean(state, scalar, use); });
}

bool Unwritten::scalars_in_doubt(const State& state) {
  return std::exchange(loaded_mark_, false) || instance(state).marked_variables > 0;
}

Mark Unwritten::mark_of(State& state, const Expr& scalar) {
  Scalars leaves(*this, state);
  return propagate(scalar, 1, leaves)[0];
}

void Unwritten::require_clean(State& state, const Expr& scalar, std::string_view use) {
  if (const Mark mark = mark_of(state, scalar)) report(mark, use, state.statement().where);
}

void Unwritten::report(Mark mark, std::string_view use, Location where) {
  const Origin& origin = origins_[mark];
  const bool is_tile = origin.buffer->space != Space::global;
  findings_.add({Kind::uninitialized, error, use, origin.where, where}, [&] {
    return cat(
        "this reads ", origin.cell, ", which nothing has written, and it reaches ", use, " at ",
        where.str(), "\nnote: it is zero here, but on a chip ",
        is_tile ? "a tile holds what the last block left there"
                : "an out_idx tensor starts with arbitrary contents",
        "\nhelp: ",
        is_tile ? cat("clear ", origin.buffer->name, " first, or use only the part that is written")
                : cat("pass ", origin.buffer->name, " in, filled with zeros"));
  });
}

bool Unwritten::is_output(int tensor) const {
  if (!tensors_[tensor].read_last || tensor == written_last_) return true;
  for (int other = 0; other < std::ssize(tensors_); ++other) {
    if (setting_.is_returned(other) != (other == tensor)) return false;
  }
  return true;
}

void Unwritten::finish() {
  const std::size_t given =
      tensors_.size() - std::min(tensors_.size(), setting_.program.workspaces.size());
  for (std::size_t number = 0; number < given; ++number) {
    const TensorShadow& tensor = tensors_[number];
    if (tensor.marked == 0 || !is_output(static_cast<int>(number))) continue;
    // By mark: the first cell, and how many there are.
    std::map<Mark, Run> found;
    tensor.marks.for_each({0, 0, tensor.array.cells()}, [&](const Run& part, Mark mark) {
      if (mark != 0) found.try_emplace(mark, Run{0, part.offset}).first->second.count += part.count;
    });
    for (const auto& entry : found) {
      const std::string cell = describe_cell(entry.second.offset, tensor.array);
      if (entry.first != kFresh) {
        report(entry.first, "the output " + cell, tensor.stores.at(entry.first));
      } else if (!tensor.is_read) {
        const BufferNode& buffer = *tensor.array.buffer;
        findings_.add({Kind::uninitialized, warning, buffer.name, buffer.where}, [&] {
          return cat("nothing writes ", grouped(entry.second.count), " of the ",
                     grouped(tensor.array.cells()), " cells of the output ", buffer.name,
                     ", such as ", cell, "\nnote: they are zero here, but arbitrary on a chip");
        });
      }
    }
  }
}

}  // namespace tilewright::checker
