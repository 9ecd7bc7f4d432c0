#include "targets/cuda/alignment.h"

#include <algorithm>

namespace tilewright::cuda {
namespace {

/// A power of two, up to kWideBytes, that divides the value even if its arithmetic wraps.
std::int64_t known_factor(const Expr& value, const ExprMap<std::int64_t>& multiples) {
  if (const auto number = value.as_int()) {
    const std::int64_t low = *number % kWideBytes;
    return low == 0 ? kWideBytes : low & -low;
  }
  if (value.is(ExprKind::variable)) return multiples.contains(value) ? multiples.at(value) : 1;
  if (!value.is(ExprKind::call) || value.dtype() != DType::int64) return 1;
  const auto factor = [&](std::size_t from_end) {
    return known_factor(value->operands[value->operands.size() - 1 - from_end], multiples);
  };
  switch (value->op) {
    case Op::mul:
      return std::min(factor(0) * factor(1), kWideBytes);
    case Op::neg:
      return factor(0);
    case Op::add:
    case Op::sub:
    case Op::min:
    case Op::max:
    case Op::floormod:
    case Op::bit_xor:
    case Op::select:
      return std::min(factor(0), factor(1));
    default:
      return 1;
  }
}

}  // namespace

bool Alignment::divides(std::int64_t factor, const Expr& value) const {
  return known_factor(value, multiples) % factor == 0;
}

std::vector<Pitch> pitches_of(const Program& program) {
  const Exprs scalars = program.scalars();
  std::vector<Pitch> pitches;
  for (int i = 0; i < std::ssize(scalars); ++i) {
    for (const Buffer& tensor : program.tensors()) {
      const auto is_stride = [&](const Stride& step) { return same(step.stride, scalars[i]); };
      const Pitch pitch{i, kWideBytes / size_of(tensor->dtype)};
      const auto is_known = [&](const Pitch& known) {
        return known.scalar == i && known.cells == pitch.cells;
      };
      if (tensor.rank() > 1 && std::ranges::none_of(pitches, is_known) &&
          (same(tensor->shape.back(), scalars[i]) ||
           std::any_of(tensor->layout.begin(), tensor->layout.end() - 1, is_stride))) {
        pitches.push_back(pitch);
      }
    }
  }
  return pitches;
}

Alignment alignment_of(const Program& program, const std::vector<bool>& aligned) {
  Alignment alignment;
  auto holds = aligned.begin();
  for (const Buffer& tensor : program.tensors()) {
    if (*holds++) alignment.tensors.insert(tensor);
  }
  const Exprs scalars = program.scalars();
  for (const auto& [scalar, cells] : pitches_of(program)) {
    if (!*holds++) continue;
    std::int64_t& known = alignment.multiples[scalars[scalar]];
    known = std::max(known, cells);
  }
  return alignment;
}

}  // namespace tilewright::cuda
