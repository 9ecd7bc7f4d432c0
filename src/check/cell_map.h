#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "interpreter/window.h"

namespace tilewright::checker {

/// A value for each cell of an array. It is kept as stretches of equal values, so that time and
/// memory go with the rows that are touched, and not with their cells.
template <class T>
class CellMap {
 public:
  /// Gives every cell one value.
  void reset(T value) {
    background_ = value;
    for (const std::size_t page : touched_) pages_[page].clear();
    touched_.clear();
  }

  /// Calls `visit(part, value)` for the parts of a run that have one value each.
  template <class Visit>
  void for_each(const interpreter::Run& run, const Visit& visit) const {
    split(run, [&](std::size_t page, int first, int last, std::int64_t number) {
      const auto part = [&](int from, int to, const T& value) {
        visit(interpreter::Run{number + from - first, offset(page, from), to - from}, value);
      };
      if (page >= pages_.size() || pages_[page].empty()) return part(first, last, background_);
      auto stretch = pages_[page].begin() + find(pages_[page], first);
      for (int from = first; from < last; from = stretch++->end) {
        part(from, std::min(stretch->end, last), stretch->value);
      }
    });
  }

  /// As `for_each`, and gives each part the value that `change` returns.
  template <class Change>
  void update(const interpreter::Run& run, const Change& change) {
    split(run, [&](std::size_t page, int first, int last, std::int64_t number) {
      Page& stretches = open(page);
      const std::size_t begin = cut(stretches, first);
      const std::size_t end = cut(stretches, last);
      int from = first;
      for (std::size_t i = begin; i < end; from = stretches[i++].end) {
        const interpreter::Run part{number + from - first, offset(page, from),
                                    stretches[i].end - from};
        stretches[i].value = change(part, stretches[i].value);
      }
      merge(stretches, begin == 0 ? 0 : begin - 1, std::min(end + 1, stretches.size()));
    });
  }

 private:
  /// It bounds the cost of an insertion.
  static constexpr int kPageCells = 2048;

  /// It starts where the one before it ends.
  struct Stretch {
    int end;
    T value;
  };
  using Page = std::vector<Stretch>;

  static std::int64_t offset(std::size_t page, int cell) {
    return static_cast<std::int64_t>(page) * kPageCells + cell;
  }

  /// Into adjacent cells within one page.
  template <class Visit>
  static void split(const interpreter::Run& run, const Visit& visit) {
    for (std::int64_t done = 0; done < run.count;) {
      const std::int64_t cell = run.offset + done * run.step;
      const int first = static_cast<int>(cell % kPageCells);
      const std::int64_t count =
          run.step == 1 ? std::min<std::int64_t>(run.count - done, kPageCells - first) : 1;
      visit(cell / kPageCells, first, first + static_cast<int>(count), run.number + done);
      done += count;
    }
  }

  static std::size_t find(const Page& page, int cell) {
    const auto ends_before = [&](const Stretch& stretch) { return stretch.end <= cell; };
    return std::partition_point(page.begin(), page.end(), ends_before) - page.begin();
  }

  /// Makes a stretch start at the cell, and returns its place.
  static std::size_t cut(Page& page, int cell) {
    const std::size_t place = find(page, cell);
    if (cell == (place == 0 ? 0 : page[place - 1].end)) return place;
    page.insert(page.begin() + place, Stretch{cell, page[place].value});
    return place + 1;
  }

  static void merge(Page& page, std::size_t begin, std::size_t end) {
    std::size_t kept = begin;
    for (std::size_t i = begin + 1; i < end; ++i) {
      if (!(page[i].value == page[kept].value)) ++kept;
      page[kept] = page[i];
    }
    page.erase(page.begin() + kept + 1, page.begin() + end);
  }

  Page& open(std::size_t page) {
    if (page >= pages_.size()) pages_.resize(page + 1);
    if (pages_[page].empty()) {
      pages_[page].push_back({kPageCells, background_});
      touched_.push_back(page);
    }
    return pages_[page];
  }

  T background_{};
  /// An empty page holds the background.
  std::vector<Page> pages_;
  std::vector<std::size_t> touched_;
};

}  // namespace tilewright::checker
