#include "tilewright/error.h"

#include <mutex>
#include <set>

#include "ir/text.h"

namespace tilewright {

Location Location::intern(std::string_view file, int line) {
  static std::mutex mutex;
  static auto* const files = new std::set<std::string, std::less<>>;
  const std::lock_guard lock(mutex);
  auto found = files->find(file);
  if (found == files->end()) found = files->emplace(file).first;
  return {found->c_str(), line};
}

std::string Location::str() const { return cat(file, ':', line); }

LocatedError::LocatedError(std::string message, Location where)
    : std::runtime_error(where.known() ? cat(where.str(), ": ", message) : message),
      message_(std::move(message)),
      where_(where) {}

}  // namespace tilewright
