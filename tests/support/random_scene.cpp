#include "support/random_scene.h"

#include <algorithm>

namespace tilewright::test {
namespace {

Exprs exprs_of(const Sizes& sizes) {
  Exprs exprs;
  for (const Size& size : sizes) exprs.push_back(to_index(size.expr));
  return exprs;
}

bool same_sizes(const Sizes& a, const Sizes& b) { return same(exprs_of(a), exprs_of(b)); }

std::vector<Known> those(std::vector<Known> all, const std::function<bool(const Known&)>& wanted) {
  std::erase_if(all, [&](const Known& known) { return !wanted(known); });
  return all;
}

Operand part(const Buffer& buffer, const Exprs& origin, const Exprs& extents) {
  std::vector<Subscript> slices;
  for (std::size_t i = 0; i < origin.size(); ++i) {
    slices.push_back(slice(origin[i], origin[i] + extents[i]));
  }
  return {buffer, slices};
}

}  // namespace

Scene::Scene(unsigned seed) : dice(seed), faulty_(dice.percent(12)) {
  dtypes_ = {dice.one_of({float32, float32, float16, bfloat16, int32})};
  for (int extra = dice.below(4); extra > 0; --extra) dtypes_.push_back(dice.any_dtype());
  tile = {dice.one_of({2, 3, 4, 7, 8, 16, 17}), dice.one_of({2, 4, 5, 16, 19, 32, 48, 70})};
  for (int axis = 0; axis < 2; ++axis) {
    const int tiles = dice.between(1, axis == 0 ? 4 : 2);
    const int size =
        tiles * tile[axis].value - (dice.percent(30) ? 0 : dice.below(tile[axis].value));
    matrix.emplace_back(dice.percent(50) ? variable(axis == 0 ? "m" : "n") : Expr(size), size);
    grid_.emplace_back(ceildiv(matrix[axis].expr, tile[axis].expr), tiles);
  }
  if (matrix[1].value > 1 && dice.percent(12)) {
    tile[1] = matrix[1];
    grid_[1] = 1;
  }
  integer_ = b.scalar("whole", int32);
  recipes_.push_back({.scalar = std::int64_t{dice.between(-3, 20)}});
  real_ = b.scalar("real", float32);
  recipes_.push_back({.scalar = dice.between(-30, 30) / 7.0});
  input(dtypes_[0], Holds::anything);
}

RandomProgram Scene::finish() { return {b.finish(), recipes_}; }

void Scene::launch(const std::function<void()>& body) {
  if (dice.percent(65)) {
    b.launch(grid_[0].expr, grid_[1].expr,
             [&](const Expr& row, const Expr& column) { task(row, column, body); });
  } else {
    const int blocks = dice.between(1, 3);
    const bool mixed = dice.percent(25);
    const int workers = mixed ? 2 * blocks : blocks;
    b.launch(blocks, [&](const Expr& block) {
      const Expr worker = mixed ? 2 * block + b.sub_block() : block;
      const Expr tasks = grid_[0].expr * grid_[1].expr;
      b.scope(mixed ? ScopeKind::vector : ScopeKind::pipe, [&] {
        b.serial(ceildiv(tasks, workers), [&](const Expr& round) {
          const Expr id = round * workers + worker;
          b.when(id < tasks, [&] { task(floordiv(id, grid_[1].expr), id % grid_[1].expr, body); });
        });
      });
    });
  }
  inputs_.insert(inputs_.end(), outputs_.begin(), outputs_.end());
  outputs_.clear();
  tiles_.clear();
}

void Scene::task(const Expr& row, const Expr& column, const std::function<void()>& body) {
  task_ = {row, column};
  corner = {row * tile[0].expr, column * tile[1].expr};
  inside = {min(tile[0].expr, matrix[0].expr - corner[0]),
            min(tile[1].expr, matrix[1].expr - corner[1])};
  with(column, grid_[1].value, [&] { with(row, grid_[0].value, body); });
}

void Scene::with(const Expr& var, int bound, const std::function<void()>& body) {
  variables_.push_back({var, bound});
  body();
  variables_.pop_back();
}

DType Scene::dtype() { return dice.percent(50) ? dtypes_[0] : dtypes_[dice.below(dtypes_.size())]; }

Sizes Scene::shape() {
  if (!tiles_.empty() && dice.percent(40)) return tiles_.back().sizes;
  if (dice.percent(70)) return tile;
  return dice.one_of<Sizes>({{tile[0], 1},
                             {1, tile[1]},
                             {tile[1], tile[0]},
                             {tile[1]},
                             {2, tile[0], tile[1]},
                             {tile[0].value + 3, tile[1].value + 5}});
}

Expr Scene::loaded_integer() {
  const Known from = input(dtype(), Holds::anything);
  return cast(from.buffer(dice.recent(variables_).var % from.sizes[0].expr, 0), int32);
}

Expr Scene::index(const Size& extent) {
  if (extent.expr.equals(1)) return 0;
  const auto [var, bound] = dice.recent(variables_);
  if (faulty_ && dice.percent(10)) return var + dice.between(-1, 2);
  if (bound <= extent.value && dice.percent(55)) {
    return dice.percent(75) ? var + dice.below(extent.value - bound + 1) : extent.expr - 1 - var;
  }
  switch (dice.below(7)) {
    case 0:
      return dice.below(extent.value);
    case 1:
      return min(var + dice.below(3), extent.expr - 1);
    case 2:
      return min(max(var - dice.between(1, 17), 0), extent.expr - 1);
    case 3:
      return floordiv(var, dice.between(2, 4)) % extent.expr;
    case 4:
      return (var + integer_) % extent.expr;
    case 5:
      return to_index(dice.percent(70) ? loaded_integer() : cast(element(), int32)) % extent.expr;
    default:
      return (var * dice.between(1, 3) + dice.recent(variables_).var) % extent.expr;
  }
}

Expr Scene::count(const Size& extent) {
  for (int axis = 0; axis < 2; ++axis) {
    if (same(extent.expr, tile[axis].expr) && dice.percent(60)) return inside[axis];
  }
  return b.let("count", index({extent.expr + 1, extent.value + 1}));
}

Expr Scene::scalar() {
  return dice.one_of<Expr>(
      {real_, integer_, dice.recent(variables_).var, dice.between(1, 4), 0.75});
}

Operand Scene::element(const Known& known) {
  std::vector<Subscript> indices;
  for (const Size& size : known.sizes) indices.emplace_back(index(size));
  return {known.buffer, indices};
}

Operand Scene::element() {
  return element(tiles_.empty() || dice.percent(25) ? dice.recent(inputs_) : dice.recent(tiles_));
}

Known Scene::new_tile(const Sizes& sizes, DType dtype, Holds holds) {
  return {b.tile("t" + std::to_string(buffers_++), exprs_of(sizes), dtype), sizes, holds};
}

Known Scene::source(const Sizes& sizes) {
  const auto fitting = those(tiles_, [&](const Known& t) { return same_sizes(t.sizes, sizes); });
  if (!fitting.empty() && dice.percent(80)) return dice.recent(fitting);
  Known fresh = new_tile(sizes, dtype());
  if (dice.percent(93)) load(fresh);
  wrote(fresh);
  return fresh;
}

Known Scene::target(const Sizes& sizes, Holds holds, std::optional<DType> wanted) {
  const auto fitting = those(tiles_, [&](const Known& t) {
    return t.holds == holds && same_sizes(t.sizes, sizes) && (!wanted || t.buffer->dtype == wanted);
  });
  if (!fitting.empty() && dice.percent(50)) return dice.recent(fitting);
  return new_tile(sizes, wanted ? *wanted : dtype(), holds);
}

void Scene::wrote(const Known& written) {
  std::erase_if(tiles_, [&](const Known& t) { return t.buffer == written.buffer; });
  tiles_.push_back(written);
}

Operand Scene::anywhere(const Known& usual, bool writable) {
  const Sizes& sizes = usual.sizes;
  const auto larger = those(tiles_, [&](const Known& t) {
    return (!writable || t.holds == Holds::anything) &&
           std::equal(sizes.begin(), sizes.end(), t.sizes.begin(), t.sizes.end(),
                      [](const Size& x, const Size& y) { return x.value <= y.value; });
  });
  if (larger.empty() || dice.percent(80)) return usual.buffer;
  const Known chosen = dice.recent(larger);
  Exprs origin;
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    const Size& room = chosen.sizes[i];
    origin.push_back(
        b.let("start", index({room.expr - sizes[i].expr + 1, room.value - sizes[i].value + 1})));
  }
  return part(chosen.buffer, origin, exprs_of(sizes));
}

void Scene::load(const Known& to) {
  const bool small = to.holds == Holds::small;
  Known from = input(small || dice.percent(75) ? to.buffer->dtype : dtype(), to.holds);
  Exprs origin = corner;
  if (!small && same_sizes(to.sizes, tile) && !outputs_.empty() && dice.percent(15)) {
    from = dice.recent(outputs_);
  } else if (dice.percent(30)) {
    for (int axis = 0; axis < 2; ++axis) {
      const Expr shift = dice.percent(50) ? index(matrix[axis]) : corner[axis];
      origin[axis] = b.let("origin", shift + dice.between(-2, 2));
    }
  }
  if (to.sizes.size() == 3) {
    for (int layer = 0; layer < to.sizes[0].value; ++layer) {
      b.copy(from.buffer(origin[0] + layer, origin[1]), to.buffer(layer, slice(), slice()));
    }
  } else if (to.sizes.size() == 2 && !(origin[0] < 0 || origin[1] < 0).equals(1) &&
             dice.percent(30)) {
    const Exprs extents{count(to.sizes[0]), count(to.sizes[1])};
    b.copy(part(from.buffer, origin, extents), part(to.buffer, {0, 0}, extents));
  } else {
    b.copy(from.buffer(origin[0], origin[1]), to.buffer);
  }
}

void Scene::publish(const Known& from) {
  const DType dtype_out = dice.percent(75) ? from.buffer->dtype : dtype();
  if (same_sizes(from.sizes, tile) && dice.percent(80)) {
    const Buffer to = output(dtype_out).buffer;
    if (dice.percent(60)) return b.copy(from.buffer, to(corner[0], corner[1]));
    return b.copy(part(from.buffer, {0, 0}, inside), part(to, corner, inside));
  }
  Sizes sizes = grid_;
  sizes.insert(sizes.end(), from.sizes.begin(), from.sizes.end());
  std::vector<Subscript> own{task_[0], task_[1]};
  own.resize(sizes.size(), slice());
  b.copy(from.buffer, Operand(tensor(sizes, dtype_out, Holds::anything, true).buffer, own));
}

void Scene::publish_latest(int count) {
  const std::vector<Known> all = tiles_;
  for (int i = 1; i <= count && i <= std::ssize(all); ++i) publish(all[all.size() - i]);
}

Known Scene::input(DType dtype, Holds holds) {
  const auto fitting = those(inputs_, [&](const Known& t) {
    return t.buffer->dtype == dtype && (holds != Holds::small || t.holds == holds);
  });
  if (!fitting.empty() && dice.percent(85)) return dice.recent(fitting);
  return inputs_.emplace_back(tensor(matrix, dtype, holds, false));
}

Known Scene::output(DType dtype) {
  if (!outputs_.empty() && dice.percent(20)) return dice.recent(outputs_);
  if (dice.percent(90)) return outputs_.emplace_back(tensor(matrix, dtype, Holds::anything, true));
  const std::string name = "w" + std::to_string(buffers_++);
  return outputs_.emplace_back(Known{b.workspace(name, exprs_of(matrix), dtype), matrix});
}

Known Scene::tensor(const Sizes& sizes, DType dtype, Holds holds, bool written) {
  Recipe& recipe = recipes_.emplace_back(Recipe{dtype, {}, holds != Holds::anything, written});
  for (const Size& size : sizes) recipe.shape.push_back(size.value);
  const std::string name = (written ? "y" : "x") + std::to_string(buffers_++);
  return {b.tensor(name, exprs_of(sizes), dtype), sizes, holds};
}

}  // namespace tilewright::test
