#include "check/memory_plan.h"

#include <algorithm>
#include <iomanip>

#include "check/memory_survey.h"
#include "ir/text.h"
#include "ir/traverse.h"
#include "runtime/memory.h"
#include "runtime/views.h"

namespace tilewright::checker {
namespace {

constexpr Space kSpaces[] = {Space::ub, Space::l1, Space::l0a, Space::l0b, Space::l0c};
/// A fractal has this many rows of `Architecture::alignment` bytes; in L0C it is square.
constexpr std::int64_t kFractal = 16;
constexpr std::size_t kMostRows = 12;

bool places_tiles_in_ub(const Launch& launch) {
  const std::set<Buffer> buffers = buffers_of(launch.body);
  return std::any_of(buffers.begin(), buffers.end(),
                     [](const Buffer& buffer) { return buffer->space == Space::ub; });
}

}  // namespace

std::int64_t capacity_of(Space space, const Architecture& chip) {
  if (space == Space::ub) return chip.vector_buffer;
  if (space == Space::l1) return chip.matrix_buffer;
  return space == Space::l0c ? chip.accumulator_buffer : chip.operand_buffer;
}

std::int64_t slice_depth(std::int64_t m, std::int64_t n, std::int64_t k, DType dtype,
                         const Architecture& chip) {
  const std::int64_t unit = std::max(chip.alignment / size_of(dtype), 1);
  const std::int64_t rows = round_up(std::max({m, n, std::int64_t{1}}), kFractal);
  const std::int64_t units = chip.operand_buffer / 2 / rows / chip.alignment;
  return std::min(std::max<std::int64_t>(units, 1) * unit,
                  round_up(std::max<std::int64_t>(k, 1), unit));
}

MemoryPlan::MemoryPlan(const Launch& launch, const Placement& placement,
                       const AscendOptions& options, const Architecture& chip, const Sizes& sizes)
    : chip_(chip), divided_(placement.is_divided() && !places_tiles_in_ub(launch)) {
  Survey(*this, placement, sizes).run(launch, options);
  buffered_ = fits({.buffered = true});
}

int MemoryPlan::copies(const Buffer& tile) const {
  int most = 1;
  for (const Item& item : items_) {
    if (buffered_ && item.tile == tile) most = std::max(most, item.copies);
  }
  return most;
}

Extents MemoryPlan::Variant::shape(const Item& item) const {
  Extents result = item.shape;
  std::replace(result.begin(), result.end(), from, to);
  return result;
}

std::int64_t MemoryPlan::bytes(const Item& item, const Variant& variant) const {
  constexpr std::int64_t kAbsurd = std::int64_t{1} << 40;
  Extents shape = variant.shape(item);
  for (std::int64_t& extent : shape) extent = std::min(extent, kAbsurd);
  if (item.space != Space::ub) {
    while (shape.size() < 2) shape.insert(shape.begin(), 1);
    const std::int64_t row =
        item.space == Space::l0c ? kFractal : chip_.alignment / item.cell_bytes;
    shape.back() = round_up(shape.back(), row);
    shape[shape.size() - 2] = round_up(shape[shape.size() - 2], kFractal);
  }
  // The matrix unit sums in 32 bits, whatever the tile says.
  std::int64_t total = item.space == Space::l0c ? std::max(item.cell_bytes, 4) : item.cell_bytes;
  for (const std::int64_t extent : shape) total = std::min(saturating_mul(total, extent), kAbsurd);
  if (item.space == Space::ub && divided_) total = (total + 1) / 2;
  return round_up(total, chip_.alignment) * (variant.buffered ? item.copies : 1);
}

MemoryPlan::Crowd MemoryPlan::peak(Space space, const Variant& variant) const {
  std::vector<std::int64_t> totals(moments_.size());
  for (const Item& item : items_) {
    if (item.space != space) continue;
    const std::int64_t size = bytes(item, variant);
    const std::vector<bool>& live = variant.buffered ? item.live_buffered : item.live;
    for (std::size_t moment = 0; moment < totals.size(); ++moment) {
      if (live[moment]) totals[moment] += size;
    }
  }
  Crowd most;
  for (std::size_t moment = 0; moment < totals.size(); ++moment) {
    // Of equal moments, one that touches the buffer is the better to show.
    const bool better = totals[moment] == most.bytes && busy_.contains({space, moment}) &&
                        !busy_.contains({space, most.moment});
    if (totals[moment] > most.bytes || better) most = {totals[moment], moment};
  }
  return most;
}

bool MemoryPlan::fits(const Variant& variant) const {
  return std::all_of(std::begin(kSpaces), std::end(kSpaces), [&](Space space) {
    return peak(space, variant).bytes <= capacity_of(space, chip_);
  });
}

std::vector<const MemoryPlan::Item*> MemoryPlan::crowd(Space space, const Variant& variant) const {
  const std::size_t moment = peak(space, variant).moment;
  std::vector<const Item*> result;
  for (const Item& item : items_) {
    const bool live = (variant.buffered ? item.live_buffered : item.live)[moment];
    if (item.space == space && live) result.push_back(&item);
  }
  std::stable_sort(result.begin(), result.end(), [&](const Item* a, const Item* b) {
    return bytes(*a, variant) > bytes(*b, variant);
  });
  return result;
}

std::string MemoryPlan::table(Space space, const Variant& variant) const {
  const std::vector<const Item*> items = crowd(space, variant);
  std::string text;
  std::int64_t rest = 0;
  for (std::size_t row = 0; row < items.size(); ++row) {
    const Item& item = *items[row];
    if (row >= kMostRows) {
      rest += bytes(item, variant);
      continue;
    }
    text += cat("\n", std::setw(12), grouped(bytes(item, variant)), "  ", item.name);
    if (item.tile.defined())
      text += cat(" ", format_shape(item.shape), " ", name(item.tile->dtype));
    if (variant.buffered && item.copies > 1) text += cat(" x ", item.copies);
    text += cat(", line ", item.where.line, item.estimated ? " (estimate)" : "");
  }
  if (rest > 0) {
    text +=
        cat("\n", std::setw(12), grouped(rest), "  ", items.size() - kMostRows, " smaller ones");
  }
  if (space == Space::ub && divided_) {
    text += "\nnote: each of the two Vector cores is taken to hold half of every tile";
  }
  return text;
}

/// Halves one extent, in every tile that has it, until all fit. Rows go before columns.
std::string MemoryPlan::remedy(Space space) const {
  const std::vector<const Item*> items = crowd(space, {});
  std::vector<std::int64_t> extents;
  for (std::size_t dim = 0; dim < kMaxRank; ++dim) {
    for (const Item* item : items) {
      if (dim >= item->shape.size() || !item->tile.defined()) continue;
      const std::int64_t extent = item->shape[dim];
      if (std::find(extents.begin(), extents.end(), extent) == extents.end())
        extents.push_back(extent);
    }
  }
  for (int halvings = 1; halvings < 40; ++halvings) {
    for (const std::int64_t extent : extents) {
      const Variant smaller{.from = extent, .to = extent >> halvings};
      if (smaller.to < 1 || peak(space, smaller).bytes > capacity_of(space, chip_)) continue;
      std::vector<const Item*> changed;
      std::copy_if(items.begin(), items.end(), std::back_inserter(changed), [&](const Item* item) {
        return item->tile.defined() && smaller.shape(*item) != item->shape;
      });
      const bool more = changed.size() > 3;
      changed.resize(std::min<std::size_t>(changed.size(), 3));
      const auto resized = [&](const Item* item) {
        return cat(item->name, " as ", format_shape(smaller.shape(*item)));
      };
      return cat("\nhelp: it fits with ", smaller.to, " in place of ", extent, ": ",
                 join(changed, resized), more ? " and so on" : "");
    }
  }
  return "\nhelp: use smaller tiles, and more steps or blocks";
}

void MemoryPlan::report(int launch, Report& report, Findings& findings) const {
  const Variant chosen{.buffered = buffered_};
  for (const Item& item : items_) {
    const int count = buffered_ ? item.copies : 1;
    report.memory.push_back({item.name, item.space, bytes(item, chosen), count,
                             item.estimated || count > 1, launch, item.where});
  }
  const bool possible = fits();
  for (const Space space : kSpaces) {
    const std::int64_t capacity = capacity_of(space, chip_);
    const Crowd most = peak(space, chosen);
    if (most.bytes > 0) report.peaks.push_back({space, most.bytes, capacity, launch});
    const Variant wanted{.buffered = possible};
    const Crowd needed = peak(space, wanted);
    if (needed.bytes <= capacity) continue;

    const std::vector<const Item*> items = crowd(space, wanted);
    const auto tile = std::find_if(items.begin(), items.end(),
                                   [](const Item* item) { return item->tile.defined(); });
    const Location where = (tile == items.end() ? items.front() : *tile)->where;
    const std::string sum = cat(grouped(needed.bytes), " bytes of ", title(space), ", but a ",
                                chip_.name, " core has ", grouped(capacity));
    if (!possible) {
      const Location fullest = moments_[needed.moment];
      findings.add({Kind::capacity, error, title(space), where, fullest}, [&] {
        return cat("the tiles in use at ", fullest.str(), " need ", sum, table(space, wanted),
                   remedy(space));
      });
      continue;
    }
    const bool staged =
        std::any_of(items.begin(), items.end(), [](const Item* item) { return item->staged; });
    findings.add({staged ? Kind::capacity : Kind::performance, warning, title(space), where}, [&] {
      return cat(
          "multi-buffering would need ", sum, table(space, wanted),
          "\nnote: the tiles fit singly, but their copies then do not overlap with other work");
    });
  }
}

}  // namespace tilewright::checker
