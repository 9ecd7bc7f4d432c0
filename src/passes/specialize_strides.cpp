#include "passes/specialize_strides.h"

#include "ir/traverse.h"

namespace tilewright {

Program specialize_strides(Program program, const std::vector<Contiguity>& contiguity) {
  std::map<Buffer, Buffer> known;
  const std::vector<Buffer> tensors = program.tensors();
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    BufferNode node = *tensors[i];
    const bool open = !node.layout.empty() && node.layout.back().stride.is(ExprKind::variable) &&
                      !tensors[i].is_blocked();
    if (!open || contiguity[i] == Contiguity::none) continue;
    node.layout.back().stride = 1;
    if (contiguity[i] == Contiguity::dense) node.layout.clear();
    known.emplace(tensors[i], Buffer(std::move(node)));
  }
  for (Parameter& parameter : program.parameters) {
    if (known.contains(parameter.buffer)) parameter.buffer = known.at(parameter.buffer);
  }
  for (Launch& launch : program.launches) {
    for (Stmt& stmt : launch.body) replace_buffers(stmt, known);
  }
  return program;
}

}  // namespace tilewright
