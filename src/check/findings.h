#pragma once

#include <map>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "interpreter/observer.h"
#include "tilewright/check.h"

namespace tilewright::checker {

using interpreter::Array;
using interpreter::Extents;
using interpreter::Observer;
using interpreter::Operands;
using interpreter::Run;
using interpreter::Scene;
using interpreter::State;
using interpreter::Values;
using interpreter::Window;
using Kind = Finding::Kind;
using enum Finding::Severity;

/// Collects findings, and folds repeats into one.
class Findings {
 public:
  /// Findings with the same head are repeats. `topic` tells apart those of one kind at one line.
  struct Head {
    Kind kind;
    Finding::Severity severity;
    std::string_view topic;
    Location where;
    Location other = {};
  };

  /// Asks for the message only the first time.
  template <class Message>
  void add(const Head& head, const Message& message) {
    if (Finding* fresh = count(head)) fresh->message = message();
  }

  /// Errors first, and otherwise in the order found.
  [[nodiscard]] std::vector<Finding> sorted() const;

 private:
  using Line = std::pair<std::string_view, int>;

  using Key = std::tuple<Line, Line, Kind, Finding::Severity, std::string>;

  /// Null for a repeat.
  Finding* count(const Head& head);

  std::vector<Finding> found_;
  std::map<Key, std::size_t> places_;
};

// Words for messages.

/// "196,608"
std::string grouped(std::int64_t number);
/// "A[3, 0:64]"
std::string describe(const Window& window, const Array& array);
/// The element with a row-major number, as "A[3, 17]".
std::string describe_cell(std::int64_t number, const Array& array);
/// "Vector 1 of block 3", or "block 3" in a launch that is not mixed.
std::string describe_instance(std::int64_t block, int role, bool mixed);
/// "UB", "L0C", "global memory"
std::string_view title(Space space);

}  // namespace tilewright::checker
