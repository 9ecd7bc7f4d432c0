#include "library/winners_text.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <iomanip>
#include <stdexcept>
#include <tuple>
#include <utility>

#include "ir/text.h"

namespace tilewright::tune {
namespace {

constexpr std::string_view kHeader = "tilewright winners, format ";
constexpr std::string_view kEnd = "end";
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
constexpr std::string_view kDatePattern = "0000-00-00T00:00:00Z";

using Fields = std::map<std::string, std::string>;

struct Damage : std::runtime_error {
  using std::runtime_error::runtime_error;
};

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t\r") + 1);
}

template <class Number, class... Base>
Number number(std::string_view text, Base... base) {
  Number value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, base...);
  if (error != std::errc() || end != text.end() || !std::isfinite(value) || text[0] == '-') {
    throw Damage(cat("'", text, "' should be a number"));
  }
  return value;
}

/// Leaves only printable ASCII with no space at an end, which editors and transfers keep intact.
std::string escaped(std::string_view value) {
  std::string text;
  for (std::size_t i = 0; i < value.size(); ++i) {
    const int code = static_cast<unsigned char>(value[i]);
    const bool outer_space = code == ' ' && (i == 0 || i + 1 == value.size());
    if (code < ' ' || code > '~' || code == '\\' || outer_space) {
      text += cat("\\x", std::hex, std::setw(2), std::setfill('0'), code);
    } else {
      text += value[i];
    }
  }
  return text;
}

std::string unescaped(std::string_view text) {
  std::string value;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '\\') {
      value += text[i];
    } else if (i + 4 <= text.size() && text[i + 1] == 'x') {
      value += static_cast<char>(number<int>(text.substr(i + 2, 2), 16));
      i += 3;
    } else {
      throw Damage("a backslash should be followed by x and two hexadecimal digits");
    }
  }
  return value;
}

Winner to_winner(Fields fields) {
  const auto take = [&](const char* name) {
    auto node = fields.extract(name);
    if (node.empty()) throw Damage(cat("the record above has no '", name, "'"));
    return std::move(node.mapped());
  };
  Winner winner{{take("problem"), take("content"), take("machine")},
                take("winner"),
                {number<double>(take("median_ms")), number<double>(take("spread")),
                 number<int>(take("samples"))},
                take("date")};
  const auto fits = [](char c, char want) {
    return want == '0' ? c >= '0' && c <= '9' : c == want;
  };
  if (!std::ranges::equal(winner.date, kDatePattern, fits)) {
    throw Damage(cat("the date '", winner.date, "' should have the form ", kDatePattern));
  }
  winner.extras = std::move(fields);
  return winner;
}

class Parser {
 public:
  ParsedWinners parse(std::string_view text) {
    while (!text.empty() && result_.format <= kWinnersFormat) {
      const std::size_t length = std::min(text.find('\n'), text.size());
      ++line_;
      try {
        read(trimmed(text.substr(0, length)));
      } catch (const Damage& damage) {
        note(damage.what());
      }
      text.remove_prefix(std::min(length + 1, text.size()));
    }
    if (result_.format > kWinnersFormat) return {.format = result_.format};
    if (inside_ || !started_) note("the file is cut short");
    return std::move(result_);
  }

 private:
  void note(const std::string& fault) {
    if (result_.damage.empty()) result_.damage = cat("line ", std::max(line_, 1), ": ", fault);
  }

  void read(std::string_view line) {
    if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
    if (line.empty()) return close_record();
    if (line.starts_with(kHeader)) return open(line.substr(kHeader.size()));
    if (!inside_) throw Damage(cat("expected '", kHeader, kWinnersFormat, "'"));
    if (line == kEnd) {
      inside_ = false;
      return close_record();
    }
    const bool was_intact = std::exchange(intact_, false);
    add_field(line);
    intact_ = was_intact;
  }

  /// Files may be joined end to end, so a header may come again.
  void open(std::string_view format) {
    if (inside_) note("the part above is cut short");
    fields_.clear();
    inside_ = started_ = intact_ = true;
    const std::size_t digits = format.find_first_not_of("0123456789");
    result_.format = number<int>(format.substr(0, digits));
    if (digits != format.npos) throw Damage("expected a line feed after the format's number");
  }

  void add_field(std::string_view line) {
    const std::size_t colon = line.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_");
    if (colon == 0 || colon == line.npos || line[colon] != ':') {
      throw Damage("expected 'name: value'");
    }
    const std::string name(line.substr(0, colon));
    if (!fields_.emplace(name, unescaped(trimmed(line.substr(colon + 1)))).second) {
      throw Damage(cat("'", name, "' comes twice in one record"));
    }
  }

  void close_record() {
    Fields fields = std::exchange(fields_, {});
    if (std::exchange(intact_, true) && !fields.empty()) {
      keep_later(result_.winners, to_winner(std::move(fields)));
    }
  }

  ParsedWinners result_;
  int line_ = 0;
  bool started_ = false;
  /// Between a header and its end.
  bool inside_ = false;
  /// Of the record being read.
  Fields fields_;
  bool intact_ = true;
};

}  // namespace

ParsedWinners parse_winners(std::string_view text) { return Parser().parse(text); }

std::string format_winners(const Winners& winners) {
  std::string text = cat(kHeader, kWinnersFormat, "\n\n");
  const auto add = [&](std::string_view name, const auto& value) {
    text += cat(name, ": ", escaped(cat(value)), "\n");
  };
  for (const auto& [key, winner] : winners) {
    add("problem", key.problem);
    add("content", key.content);
    add("machine", key.machine);
    add("winner", winner.name);
    add("median_ms", winner.timing.median_ms);
    add("spread", winner.timing.spread);
    add("samples", winner.timing.samples);
    add("date", winner.date);
    for (const auto& [name, value] : winner.extras) add(name, value);
    text += "\n";
  }
  return cat(text, kEnd, "\n");
}

bool keep_later(Winners& winners, const Winner& winner) {
  const auto rank = [](const Winner& w) { return std::tuple(w.date, -w.timing.median_ms, w.name); };
  const auto [place, added] = winners.try_emplace(winner.key, winner);
  if (added || rank(winner) <= rank(place->second)) return added;
  place->second = winner;
  return true;
}

}  // namespace tilewright::tune
