#pragma once

#include <deque>
#include <unordered_map>
#include <vector>

#include "check/cell_map.h"
#include "check/ordering.h"

namespace tilewright::checker {

/// Reports two accesses to one cell, at least one a write, that nothing orders. Writes of equal
/// values do not race, nor do atomic additions with each other.
class Races final : public Observer {
 public:
  Races(Setting& setting, Ordering& ordering, Findings& findings)
      : setting_(setting), ordering_(ordering), findings_(findings) {}

  void begin_launch(const Scene& scene) override;
  void begin_block(State& state) override;
  void operate(State& state, const Operands& operands, const Values* result) override;
  void load(State& state, const Window& element) override;
  void store(State& state, const Window& element, Bits value) override;

 private:
  enum class Mode : std::uint8_t { read, write, add };

  struct Access {
    const Stmt* stmt = nullptr;
    Step step;
    /// The number of the step in which this instance first ran the statement.
    std::uint32_t since = 0;
    Mode mode = Mode::read;
  };
  /// Indexes `accesses_`; zero is none.
  using AccessId = std::uint32_t;

  /// Lists share their tails. Zero is the empty one.
  struct Link {
    AccessId access = 0;
    std::uint32_t next = 0;
  };

  /// What later accesses to a cell could race with.
  struct History {
    AccessId write = 0;
    /// The reads and additions since, and the writes of the same value that `write` does not
    /// follow.
    std::uint32_t others = 0;

    friend bool operator==(const History&, const History&) = default;
  };

  /// One access as it is made.
  struct Visit {
    State& state;
    const Window& window;
    AccessId id;
    /// What a write writes, if that is known, and what is there now, once that is needed.
    const Values* values;
    Values old = {};
  };

  void access_element(State& state, const Window& element, int agent, const Values* value);
  void access(State& state, const Window& window, const Step& step, Mode mode,
              const Values* values);
  [[nodiscard]] CellMap<History>* histories(const State& state, const Window& window);
  AccessId enter(const State& state, const Step& step, Mode mode);

  History after_sharing(Visit& visit, const Run& part, History past);
  History after_write(Visit& visit, const Run& part, History past);
  /// Whether they are the same step of two instances that cannot tell each other apart. Their
  /// values are then equal, unless what they read races, which is reported by itself.
  [[nodiscard]] bool are_twins(const Access& a, const Access& b) const;
  /// The first cell of the part that the write changes, or -1.
  std::int64_t first_change(Visit& visit, const Run& part);
  /// The list with one access more, less those that it stands in for.
  std::uint32_t with(const Visit& visit, std::uint32_t list, AccessId added);

  /// Also warns of dependent vector operations with no barrier between them.
  bool precedes(const Visit& visit, AccessId earlier);
  void report(const Visit& visit, AccessId earlier, std::int64_t cell, bool was_written);

  Setting& setting_;
  Ordering& ordering_;
  Findings& findings_;
  const Scene* scene_ = nullptr;
  const Placement* placement_ = nullptr;
  bool blocks_differ_ = true;
  bool sub_blocks_differ_ = true;
  std::vector<Array> numbered_;
  /// By array: whether any of its accesses could race.
  std::vector<bool> watched_;
  /// By array, and for tiles by seat and instance first.
  std::vector<CellMap<History>> tensors_;
  std::deque<std::vector<CellMap<History>>> tiles_;
  std::vector<Access> accesses_;
  std::vector<Link> links_;
  /// By statement, then by instance and mode.
  std::unordered_map<const Stmt*, std::array<AccessId, 9>> latest_;
};

}  // namespace tilewright::checker
