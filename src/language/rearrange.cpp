#include <algorithm>
#include <numeric>

#include "analysis/facts.h"
#include "ir/tile_ops.h"
#include "language/rounding.h"
#include "language/shapes.h"
#include "language/state.h"

// Most of these are copies between regions that run through their buffers in different ways.

namespace tilewright {
namespace {

TileOp moved(TileOpKind kind, std::vector<Region> inputs, const Region& dst) {
  const Expr value = round_to(element(0, inputs[0].buffer->dtype), dst.buffer->dtype);
  return {kind, std::move(inputs), dst, value};
}

TileOp copied(Pairing& pairing, Region src, Region dst) {
  pairing.pair(src, dst);
  return moved(TileOpKind::copy, {src}, dst);
}

Expr count(const Region& region) {
  const Exprs extents = region.extents();
  return std::accumulate(extents.begin(), extents.end(), to_index(1), std::multiplies<>());
}

int last_axis(const Region& region) { return normalize_axis(-1, region); }

/// The operand's present contents, for an operation that writes `dst` in several steps.
Region source(Builder::State& state, const Operand& src, const Buffer& dst, Location where) {
  const Region region = region_of(src);
  return src.buffer() == dst ? state.snapshot(region, where) : region;
}

}  // namespace

void Builder::reshape(const Operand& src, const Operand& dst, Here where) {
  at(where, [&] {
    const Region from = squeezed(region_of(src));
    const Region to = squeezed(region_of(dst));
    require(Facts().equal(count(from), count(to)), "cannot reshape ", describe(region_of(src)),
            " to ", describe(region_of(dst)), ": their element counts differ");
    if (!same(from, to)) state_->emit(reshaped(from, to), where);
  });
}

void Builder::alias(const Operand& src, const Operand& dst, Here where) {
  const auto is_tile = [](const Operand& x) { return x.is_whole() && !x.buffer().is_tensor(); };
  if (!is_tile(src) || !is_tile(dst) || src.dtype() != dst.dtype() ||
      src.buffer() == dst.buffer()) {
    return reshape(src, dst, where);
  }
  std::map<Buffer, Buffer>& aliases = state_->aliases;
  aliases.erase(dst.buffer());
  reshape(src, dst, where);
  state_->innermost().back().aliasing = Aliasing::begins;
  // A buffer of its own names the cells, since src may itself be pointed elsewhere later.
  aliases[dst.buffer()] = aliases.try_emplace(src.buffer(), *src.buffer()).first->second;
}

void Builder::transpose(const Operand& src, const Operand& dst, const std::vector<int>& permutation,
                        Here where) {
  at(where, [&] {
    const Region from = squeezed_to(region_of(src), permutation.size());
    Region permuted = from;
    permuted.axes.clear();
    std::set<int> seen;
    for (const int axis : permutation) {
      seen.insert(normalize_axis(axis, from));
      permuted.axes.push_back(from.axes[normalize_axis(axis, from)]);
    }
    require(seen.size() == from.axes.size() && seen.size() == permutation.size(),
            "the permutation must name each axis of ", describe(from), " once");
    state_->emit(copied(state_->pairing, permuted, region_of(dst)), where);
  });
}

void Builder::flip(const Operand& src, const Operand& dst, int axis, Here where) {
  at(where, [&] {
    const Region from = region_of(src);
    state_->emit(copied(state_->pairing, flipped(from, normalize_axis(axis, from)), region_of(dst)),
                 where);
  });
}

void Builder::concat(const std::vector<Operand>& srcs, const Operand& dst, int axis, Here where) {
  at(where, [&] {
    const Region to = region_of(dst);
    const int along = normalize_axis(axis, to);
    std::vector<TileOp> parts;
    Expr start = to_index(0);
    for (const Operand& src : srcs) {
      const Region from = source(*state_, src, dst.buffer(), where);
      require(from.axes.size() == to.axes.size(), "cannot join ", describe(from), " into ",
              describe(to), ": their ranks differ");
      const Expr& extent = from.axes[along].extent;
      parts.push_back(copied(state_->pairing, from, narrowed(to, along, start, extent)));
      start = start + extent;
    }
    require(may_equal(start, to.axes[along].extent), "the inputs add up to ", to_string(start),
            " along axis ", axis, ", which does not match ", describe(to));
    if (dst.is_whole() && !Facts().equal(start, to.axes[along].extent)) {
      const Expr total = state_->pinned(start, where);
      state_->emit({Check{true, total, to.axes[along].extent, dst.buffer()->name, along,
                          "the joined inputs"},
                    where});
    }
    for (TileOp& part : parts) state_->emit(std::move(part), where);
  });
}

void Builder::pad(const Operand& src, const Operand& dst, const Expr& value, const Exprs& low,
                  const Exprs& high, Here where) {
  at(where, [&] {
    const Region from = source(*state_, src, dst.buffer(), where);
    Region padded = region_of(dst);
    const std::size_t rank = from.axes.size();
    require(padded.axes.size() == rank && low.size() == rank && high.size() == rank, "padding ",
            describe(from), " needs a destination and two lists of amounts of rank ", rank);
    Region inner = padded;
    for (int axis = 0; axis < std::ssize(from.axes); ++axis) {
      const Expr before = state_->pinned(to_index(low[axis]), where);
      const Expr after = state_->pinned(to_index(high[axis]), where);
      require(!(before < 0 || after < 0).equals(1), "padding cannot be negative");
      const Expr& extent = from.axes[axis].extent;
      require(!(before + extent + after > padded.axes[axis].extent).equals(1), "padded by ",
              to_string(low), " and ", to_string(high), ", ", describe(from), " does not fit in ",
              describe(region_of(dst)));
      padded = narrowed(padded, axis, 0, before + extent + after);
      inner = narrowed(inner, axis, before, extent);
    }
    state_->emit({TileOpKind::map, {}, padded, round_to(value, dst.dtype())}, where);
    state_->emit(copied(state_->pairing, from, inner), where);
  });
}

void Builder::gather(const Operand& src, const Operand& indices, const Operand& dst, Here where) {
  at(where, [&] {
    require(!indices.is_scalar() && is_integer(indices.dtype()),
            "the indices of a gather must be a buffer of integers");
    Region to = region_of(dst);
    const std::size_t rank =
        std::min({region_of(src).axes.size(), region_of(indices).axes.size(), to.axes.size()});
    Region from = squeezed_to(region_of(src), rank);
    Region which = squeezed_to(region_of(indices), rank);
    to = squeezed_to(to, rank);
    bool agree =
        rank > 0 && from.axes.size() == rank && which.axes.size() == rank && to.axes.size() == rank;
    for (std::size_t i = 0; agree && i < rank; ++i) {
      Expr extent = common_extent(which.axes[i].extent, to.axes[i].extent);
      agree = may_equal(which.axes[i].extent, to.axes[i].extent);
      if (i + 1 < rank) {
        agree = agree && !(from.axes[i].extent < extent).equals(1);
        from.axes[i].extent = extent = common_extent(extent, from.axes[i].extent);
      }
      which.axes[i].extent = to.axes[i].extent = extent;
    }
    require(agree, "cannot gather from ", describe(region_of(src)), " by ",
            describe(region_of(indices)), " into ", describe(region_of(dst)));
    state_->emit(moved(TileOpKind::gather, {from, which}, to), where);
  });
}

namespace {

/// Every n-th cell of the last axis, from cell `channel`.
Region channel_of(const Region& region, std::int64_t channel, std::int64_t n) {
  const Expr& extent = region.axes[last_axis(region)].extent;
  require(n > 0 && (extent % n).as_int().value_or(0) == 0, "the last extent of ", describe(region),
          " is not a multiple of ", n, " channels");
  return narrowed(region, last_axis(region), channel, ceildiv(extent - channel, n), n);
}

}  // namespace

void Builder::interleave(const std::vector<Operand>& srcs, const Operand& dst, Here where) {
  at(where, [&] {
    std::vector<TileOp> parts;
    for (const Operand& src : srcs) {
      const Region to = channel_of(region_of(dst), std::ssize(parts), std::ssize(srcs));
      parts.push_back(copied(state_->pairing, source(*state_, src, dst.buffer(), where), to));
    }
    for (TileOp& part : parts) state_->emit(std::move(part), where);
  });
}

void Builder::deinterleave(const Operand& src, const std::vector<std::optional<Operand>>& dsts,
                           Here where) {
  at(where, [&] {
    Region from = region_of(src);
    for (const auto& dst : dsts) {
      if (dst && dst->buffer() == from.buffer) from = state_->snapshot(from, where);
    }
    for (std::int64_t channel = 0; channel < std::ssize(dsts); ++channel) {
      if (const auto& dst = dsts[channel]) {
        state_->emit(
            copied(state_->pairing, channel_of(from, channel, std::ssize(dsts)), region_of(*dst)),
            where);
      }
    }
  });
}

}  // namespace tilewright
