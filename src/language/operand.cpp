#include "tilewright/operand.h"

#include <algorithm>

#include "analysis/facts.h"
#include "language/state.h"

namespace tilewright {

Operand::Operand(Buffer buffer, std::vector<Subscript> subscripts)
    : buffer_(std::move(buffer)), subscripts_(std::move(subscripts)) {
  require(std::ssize(subscripts_) == buffer_.rank(), buffer_->name, " has shape ",
          to_string(buffer_->shape), ", so it takes ", buffer_.rank(), " subscripts, not ",
          subscripts_.size());
  for (int dim = 0; dim < buffer_.rank(); ++dim) {
    Subscript& subscript = subscripts_[dim];
    subscript.start = to_index(subscript.start.defined() ? subscript.start : 0);
    if (!subscript.is_range) continue;
    require(subscript.stop.defined() || subscript.start.as_int().value_or(0) >= 0, "the slice of ",
            buffer_->name, " starts at ", to_string(subscript.start),
            "; bounds do not count from the end");
    subscript.stop = to_index(subscript.stop.defined() ? subscript.stop : buffer_->shape[dim]);
    require(subscript.stop.as_int().value_or(0) >= 0, "the slice of ", buffer_->name, " ends at ",
            to_string(subscript.stop), "; bounds do not count from the end");
  }
}

bool Operand::is_slice() const {
  return std::any_of(subscripts_.begin(), subscripts_.end(),
                     [](const Subscript& subscript) { return subscript.is_range; });
}

Exprs Operand::origin() const {
  Exprs result(buffer_.rank(), to_index(0));
  for (std::size_t dim = 0; dim < subscripts_.size(); ++dim) result[dim] = subscripts_[dim].start;
  return result;
}

Exprs Operand::extents() const {
  if (is_whole()) return buffer_->shape;
  Exprs result;
  for (const Subscript& subscript : subscripts_) {
    result.push_back(subscript.is_range ? Facts().simplify(subscript.stop - subscript.start)
                                        : to_index(1));
  }
  return result;
}

Operand::operator Expr() const {
  if (is_scalar()) return scalar_;
  const Exprs sizes = extents();
  require(std::all_of(sizes.begin(), sizes.end(), [](const Expr& size) { return size.equals(1); }),
          "a single value is needed here, but this part of ", buffer_->name, " has shape ",
          to_string(sizes));
  return load(buffer_, origin());
}

}  // namespace tilewright
