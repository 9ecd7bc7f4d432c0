#pragma once

#include <array>
#include <vector>

#include "interpreter/window.h"

namespace tilewright::checker {

/// When the parts of one tile are ready to be read, and free to be written.
class TileTimes {
 public:
  /// With several copies, each new value goes to the copy that has been idle for longest.
  void reset(int copies);

  [[nodiscard]] double readable(const interpreter::Window& window) const;
  /// `replaces` says that the old contents are not needed.
  [[nodiscard]] double writable(const interpreter::Window& window, bool replaces);
  void read(const interpreter::Window& window, double end);
  void write(const interpreter::Window& window, double end);

 private:
  struct Part {
    explicit Part(const interpreter::Window& window);

    [[nodiscard]] bool meets(const Part& other) const;

    std::size_t rank;
    std::array<std::int64_t, kMaxRank> low{};
    std::array<std::int64_t, kMaxRank> high{};
    double written = 0;
    double read = 0;
  };

  Part& part(const interpreter::Window& window);

  std::vector<Part> parts_;
  /// When this copy fell idle, and the others, the oldest first.
  double idle_ = 0;
  std::vector<double> spares_;
};

}  // namespace tilewright::checker
