#pragma once

#include <map>
#include <optional>
#include <set>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "tilewright/program.h"

namespace tilewright::checker {

/// The queues of a core. They run side by side, and each runs its own instructions in order.
enum class Pipe : std::uint8_t { s, v, m, mte1, mte2, mte3, fix };
inline constexpr int kPipes = 7;

/// "MTE2"
std::string_view name(Pipe pipe);
/// Of "PIPE_MTE2" and the like; nothing for any other name.
std::optional<Pipe> parse_pipe(std::string_view name);

/// Whether it only moves or converts cells, as one of the copy engines could.
bool is_transfer(const TileOp& op);
bool is_fill(const TileOp& op);

/// How a tile operation runs on the chip.
struct Route {
  struct Operand {
    Space space;
    /// The pipe that reads or writes it.
    Pipe pipe;
  };

  std::vector<Operand> inputs;
  Operand output;
  /// The pipe that does the work.
  Pipe pipe;
  bool on_cube;
};

/// Where the tiles of a launch live and where its statements run. A tile that leaves its place to
/// the compiler goes wherever its uses need it, which may be several places.
class Placement {
 public:
  /// The launch must outlive it.
  explicit Placement(const Launch& launch);

  [[nodiscard]] const Route& route(const Stmt& operation) const { return routes_.at(&operation); }
  /// Whether the compiler also keeps a tile in this buffer, for some other statement.
  [[nodiscard]] bool is_wanted_in(Space space, const Stmt& stmt, const Buffer& tile) const;
  /// Where a scalar load or store finds a buffer; nothing for a variable, which is a register.
  [[nodiscard]] std::optional<Space> scalar_space(const Buffer& buffer) const;
  /// The Cube or Vector scope, and the pipe's scope, that a statement is in.
  [[nodiscard]] std::optional<ScopeKind> scope(const Stmt& stmt) const { return at(stmt).scope; }
  [[nodiscard]] std::optional<Pipe> pipe(const Stmt& stmt) const { return at(stmt).pipe; }

  /// Whether a block takes a Cube core with its two Vector cores, and not one Vector core.
  [[nodiscard]] bool takes_cube() const { return mixed_ || uses_cube_; }
  /// Whether it is left to the compiler to divide the work between the two kinds of core.
  [[nodiscard]] bool is_divided() const { return !mixed_ && uses_cube_ && uses_vector_; }

 private:
  struct Context {
    std::optional<ScopeKind> scope;
    std::optional<Pipe> pipe;
  };

  [[nodiscard]] const Context& at(const Stmt& stmt) const { return contexts_.at(&stmt); }
  [[nodiscard]] std::pair<Buffer, bool> seen_by(const Stmt& stmt, const Buffer& buffer) const {
    return {buffer, mixed_ && scope(stmt) == ScopeKind::cube};
  }
  void survey(const Block& block, Context context);
  void note_uses(const Stmt& stmt);
  /// The first of `wanted` that the buffer has, or else the last.
  [[nodiscard]] Space choose(const Stmt& stmt, const Buffer& buffer,
                             std::initializer_list<Space> wanted) const;
  [[nodiscard]] Route find_route(const Stmt& stmt) const;

  std::unordered_map<const Stmt*, Context> contexts_;
  std::unordered_map<const Stmt*, Route> routes_;
  /// The Cube instance has tiles of its own, which the flag tells apart.
  std::map<std::pair<Buffer, bool>, std::set<Space>> homes_;
  std::set<Buffer> operands_;
  bool mixed_;
  bool uses_cube_ = false;
  bool uses_vector_ = false;
};

}  // namespace tilewright::checker
