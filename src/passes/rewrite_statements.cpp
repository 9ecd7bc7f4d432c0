#include "ir/traverse.h"
#include "passes/passes.h"

namespace tilewright {

void rewrite_statements(Block& block, const Facts& facts,
                        const std::function<void(Stmt, const Facts&, Block&)>& replace) {
  Block result;
  Facts known = facts;
  for (Stmt& stmt : block) {
    const std::vector<Block*> inner = children(stmt);
    for (std::size_t i = 0; i < inner.size(); ++i) {
      rewrite_statements(*inner[i], known.inside(stmt, i), replace);
    }
    Facts next = known.after(stmt);
    replace(std::move(stmt), known, result);
    known = std::move(next);
  }
  block = std::move(result);
}

}  // namespace tilewright
