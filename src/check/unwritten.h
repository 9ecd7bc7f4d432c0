#pragma once

#include <deque>
#include <map>
#include <vector>

#include "check/cell_map.h"
#include "check/marks.h"
#include "check/setting.h"

namespace tilewright::checker {

/// Follows the cells that nothing has written, which on a chip hold whatever was there before.
/// Computing with them is harmless until they reach an output, an index or a branch.
class Unwritten final : public Observer {
 public:
  Unwritten(Setting& setting, Findings& findings) : setting_(setting), findings_(findings) {}

  void begin_launch(const Scene& scene) override;
  void begin_block(State& state) override;
  void operate(State& state, const Operands& operands, const Values* result) override;
  void load(State& state, const Window& element) override;
  void store(State& state, const Window& element, Bits value) override;
  void decide(State& state) override;

  /// Judges the outputs, once the program has run to its end.
  void finish();

 private:
  class Scalars;
  class Cells;

  /// The mark of a cell that nothing has written or read. A higher one indexes `origins_`.
  static constexpr Mark kFresh = 1;

  /// A statement that read such a cell.
  struct Origin {
    Location where;
    std::string cell;
    const BufferNode* buffer;
  };

  struct Shadow {
    CellMap<std::int32_t> marks;
    /// How many are not zero.
    std::int64_t marked = 0;

    void fill(Mark mark, std::int64_t cells);
  };

  struct TensorShadow : Shadow {
    Array array;
    bool is_read = false;
    /// If so, what was written last has been used, as in a workspace.
    bool read_last = false;
    /// By mark: the statement that last stored it.
    std::map<Mark, Location> stores;
  };

  struct InstanceShadow {
    /// By array, and by variable.
    std::vector<Shadow> tiles;
    Marks variables;
    std::int64_t marked_variables = 0;
  };

  [[nodiscard]] InstanceShadow& instance(const State& state) {
    return instances_[3 * state.seat + state.role()];
  }
  [[nodiscard]] Shadow& shadow(const State& state, int owner);
  /// Whether the window holds a marked cell. It counts as a read.
  bool is_marked(const State& state, const Window& window);
  Marks read(const State& state, const Window& window);
  /// No marks means that all are zero.
  void write(const State& state, const Window& window, const Marks& marks);
  Mark origin(const State& state, int array, std::int64_t cell);

  Marks result_of(State& state, const Operands& operands);
  /// Whether the statement's scalars could be marked. Asking forgets the loads so far.
  bool scalars_in_doubt(const State& state);
  Mark mark_of(State& state, const Expr& scalar);
  void require_clean(State& state, const Expr& scalar, std::string_view use);
  void report(Mark mark, std::string_view use, Location where);

  /// A tensor that is read back is a workspace, unless it is the last one written or the only one
  /// returned.
  [[nodiscard]] bool is_output(int tensor) const;

  Setting& setting_;
  Findings& findings_;
  const Scene* scene_ = nullptr;
  std::vector<Array> numbered_;
  std::vector<TensorShadow> tensors_;
  /// By seat and role.
  std::deque<InstanceShadow> instances_;
  std::vector<Origin> origins_{2};
  std::map<std::pair<const Stmt*, int>, Mark> origin_of_;
  std::map<const ExprNode*, ScalarCode> codes_;
  bool loaded_mark_ = false;
  int written_last_ = -1;
};

}  // namespace tilewright::checker
