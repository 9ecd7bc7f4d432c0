#pragma once

#include <map>
#include <vector>

#include "check/memory_plan.h"

namespace tilewright::checker {

/// Walks a launch, and gives a plan its items and the moments at which each is in use.
class MemoryPlan::Survey {
 public:
  Survey(MemoryPlan& plan, const Placement& placement, const Sizes& sizes)
      : plan_(plan), placement_(placement), sizes_(sizes) {}

  void run(const Launch& launch, const AscendOptions& options);

 private:
  /// A block of statements, from its first moment up to its end.
  struct Stretch {
    std::size_t begin = 0;
    std::size_t end = 0;
    int parent = -1;
    /// Set for the body of a loop.
    const For* loop = nullptr;

    [[nodiscard]] bool holds(std::size_t moment) const { return begin <= moment && moment < end; }
  };

  enum class Effect : std::uint8_t { reads, writes, overwrites };

  struct Use {
    std::size_t moment;
    int stretch;
    Effect effect;
    /// Whether it is a copy from a tensor, or to one.
    bool loads = false;
    bool stores = false;
  };

  void visit(const Block& block, int parent, const For* loop);
  void visit_operation(const Stmt& stmt, int stretch);
  void add_scratch(const Stmt& stmt, const Route& route, int stretch);
  void use(const Buffer& buffer, Space space, const Use& use);
  [[nodiscard]] Buffer owner(const Buffer& buffer) const;
  /// Or, for an extent that changes, the most that it can be.
  [[nodiscard]] Extents extents(const Region& region) const;

  void mark_value(std::span<const Use> uses, std::vector<bool>& live) const;
  void mark_values(Item& item, std::span<const Use> uses) const;
  void choose_copies(Item& item, std::span<const Use> uses, bool automatic) const;

  MemoryPlan& plan_;
  const Placement& placement_;
  const Sizes& sizes_;
  std::vector<Stretch> stretches_;
  /// By item, in order.
  std::vector<std::vector<Use>> uses_;
  std::map<std::pair<Buffer, Space>, std::size_t> item_of_;
  std::map<Buffer, Buffer> owners_;
};

}  // namespace tilewright::checker
