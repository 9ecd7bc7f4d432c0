#pragma once

#include <map>
#include <string>
#include <string_view>

#include "tilewright/winners.h"

namespace tilewright::tune {

/// Raise it only for a change that an older release would misread, and go on reading the old
/// formats. A new field needs no new format.
inline constexpr int kWinnersFormat = 1;

using Winners = std::map<WinnerKey, Winner>;

struct ParsedWinners {
  /// Every intact record, even if others are damaged.
  Winners winners;
  /// The first fault, as "line 7: ...".
  std::string damage;
  /// Nothing is read from a text of a later format.
  int format = kWinnersFormat;
};

ParsedWinners parse_winners(std::string_view text);
std::string format_winners(const Winners& winners);

/// Adds it unless its key has a later winner, or one as late and as fast. Returns whether it did.
bool keep_later(Winners& winners, const Winner& winner);

}  // namespace tilewright::tune
