#pragma once

#include <string>
#include <string_view>

namespace tilewright {

/// 64 hexadecimal digits.
std::string sha256(std::string_view data);

}  // namespace tilewright
