#pragma once

#include <vector>

#include "analysis/effects.h"
#include "targets/cuda/mapping.h"

namespace tilewright::cuda {

/// The loops of an instance, and all that happens in them, as flat lists.
struct Survey {
  /// Also sets `dealt`, with spreads that use no threads, and `varying`.
  Survey(const Block& body, const Facts& facts, Mapping& mapping);

  /// Indices into `loops`, the outermost first.
  using Path = std::vector<int>;

  struct Loop {
    const For* node;
    /// It ends with the loop itself.
    Path path;
    /// Of its stop; zero if none is known.
    std::int64_t bound;
    bool dealt;
    /// The buffers that an iteration may read before it writes them, and the variables it binds.
    std::set<Buffer> exposed;
    ExprSet defines;
    /// The numbers of its first statement and of the one after its last.
    int begin;
    int end;
  };

  /// An access to one element.
  struct Use : Access {
    Path path;
    int statement;
    Facts facts;
  };

  struct Gemm {
    const TileOp* node;
    Path path;
    int statement;
    Facts facts;
  };

  struct Leaf {
    Block body;
    Path path;
  };

  /// The index of the loop of this variable, or -1.
  [[nodiscard]] int loop_of(const Expr& var) const;

  std::vector<Loop> loops;
  std::vector<Use> uses;
  std::vector<Gemm> gemms;
  std::vector<Leaf> leaves;
  /// The tiles that asynchronous copies fill.
  std::set<Buffer> fetched;

 private:
  void list(const Block& block, const Facts& facts, const Path& path, bool in_leaf,
            const Mapping& mapping);

  int statements_ = 0;
};

/// The element accesses of a statement itself, without those of its children.
std::vector<Access> own_accesses(const Stmt& stmt);

/// Whether it binds the running result of a scan.
bool scans(const Stmt& stmt);

}  // namespace tilewright::cuda
