// Layout inference. A tile stays in registers if each of its dimensions is only ever indexed by the
// plain variable of a dealt loop, and all those loops can be dealt out alike. Such loops and
// dimensions form a family, which gets one Spread. Gemms dictate theirs; the others take the bits
// of the thread's number that are left. Each obstacle sends one tile to memory.

#include <algorithm>
#include <bit>
#include <numeric>

#include "analysis/footprint.h"
#include "analysis/lanes.h"
#include "ir/tile_ops.h"
#include "targets/cuda/alignment.h"
#include "targets/cuda/runs.h"
#include "targets/cuda/survey.h"

namespace tilewright::cuda {
namespace {

constexpr int kUsualThreads = 128;
constexpr int kMostThreads = 256;
/// Of the 255 registers of a thread, those that tiles may take: at most, beside two more instances,
/// and before more threads are better. A gemm gains from having much to do in each thread.
constexpr std::int64_t kMostRegisters = 192;
constexpr std::int64_t kMixedRegisters = 80;
constexpr std::int64_t kEasyRegisters = 64;
constexpr std::int64_t kEasyGemmRegisters = 144;
/// A dimension up to this long may lie in one thread, which can then index it by any constant.
constexpr std::int64_t kShortDim = 8;
constexpr std::int64_t kMaxUnrolling = 256;
/// A row up to this long is reduced by one warp, which needs no barrier.
constexpr std::int64_t kWarpRow = 2048;
/// What is assumed of a loop with no bound.
constexpr std::int64_t kLongLoop = 1 << 12;

int power_of_two_from(std::int64_t count, int most) {
  return static_cast<int>(std::bit_ceil<std::uint64_t>(std::clamp<std::int64_t>(count, 1, most)));
}

/// Whether a region is the whole of a matrix, as it lies.
bool is_whole_matrix(const Region& region) {
  return region.buffer.rank() == 2 && region.buffer.storage_size().as_int().value_or(0) > 0 &&
         same(region, Region::whole(region.buffer));
}

class Inference {
 public:
  Inference(const Survey& survey, Mapping mapping, int threads, std::int64_t budget)
      : survey_(survey), mapping_(std::move(mapping)), budget_(budget) {
    mapping_.threads = threads;
    choose_candidates();
    for (Buffer loser = attempt(); loser.defined(); loser = attempt()) candidates_.erase(loser);
  }

  [[nodiscard]] const Mapping& mapping() const { return mapping_; }
  /// The most registers that the tiles wanted, whether or not they got them.
  [[nodiscard]] std::int64_t demand() const { return demand_; }

 private:
  struct Family {
    std::optional<Spread> spread;
    bool in_one_thread = false;
    std::int64_t extent = 1;
    bool reduces = false;
    std::vector<Buffer> tiles;
  };

  struct Candidate {
    /// The member that stands for its first dimension; those for the loops come before all these.
    int first_member = 0;
    std::vector<bool> transient;
    /// The loops that index it, other than along a transient dimension.
    std::set<int> loops;
    /// The statements during which it lives.
    int begin = INT32_MAX;
    int end = 0;
  };

  void choose_candidates() {
    std::map<Buffer, std::vector<const Survey::Use*>> uses;
    for (const Survey::Use& use : survey_.uses) uses[use.buffer].push_back(&use);
    std::set<Buffer> barred = survey_.fetched;
    std::set<Buffer> multiplied;
    for (const Survey::Gemm& gemm : survey_.gemms) {
      const Region& a = gemm.node->inputs[0];
      const Region& c = gemm.node->output;
      const DType dtype = a.buffer->dtype;
      if (!is_whole_matrix(a) || size_of(dtype) != 2 || factor_type(*gemm.node, 0) != dtype ||
          a.axes[1].extent->value % kPiece != 0) {
        barred.insert(a.buffer);
      }
      barred.insert(gemm.node->inputs[1].buffer);
      if (!may_add_to_all_of(c) || compute_type(c.buffer->dtype) != c.buffer->dtype) {
        barred.insert(c.buffer);
      }
      for (const Buffer& tile : {a.buffer, c.buffer}) {
        multiplied.insert(tile);
        uses.try_emplace(tile);
      }
    }
    members_ = static_cast<int>(survey_.loops.size());
    for (const auto& [tile, its_uses] : uses) {
      if (tile.is_tensor() || barred.contains(tile)) continue;
      Candidate candidate{members_};
      members_ += tile.rank();
      for (int dim = 0; dim < tile.rank(); ++dim) {
        candidate.transient.push_back(!multiplied.contains(tile) && is_transient(its_uses, dim));
      }
      bool fits = true;
      for (const Survey::Use* use : its_uses) fits = fits && admit(*use, candidate);
      if (fits) set_lifetime(tile, candidates_.emplace(tile, candidate).first->second);
    }
  }

  /// Sums in registers are updated as a whole. Where a gemm writes only a corner of its tile, that
  /// is right if nothing ever reads the rest.
  [[nodiscard]] bool may_add_to_all_of(const Region& sums) const {
    Region whole = sums;
    for (Axis& axis : whole.axes) axis.extent = sums.buffer->shape[axis.dim];
    if (!is_whole_matrix(whole)) return false;
    if (same(whole, sums)) return true;
    const Exprs extents = sums.extents();
    for (const Survey::Loop& loop : survey_.loops) {
      // What one iteration leaves outside its corner may lie inside that of the next.
      const auto changes = [&](const Expr& extent) {
        return varies_with(extent, {}, loop.defines);
      };
      if (std::ranges::any_of(extents, changes) && loop.exposed.contains(sums.buffer)) return false;
    }
    const auto stays_inside = [&](const Exprs& ends, const Facts& facts) {
      return facts.proves(ends[0] <= extents[0] && ends[1] <= extents[1]);
    };
    bool inside = std::ranges::all_of(survey_.uses, [&](const Survey::Use& use) {
      return use.writes || !(use.buffer == sums.buffer) ||
             stays_inside({use.indices[0] + 1, use.indices[1] + 1}, use.facts);
    });
    for (const Survey::Gemm& gemm : survey_.gemms) {
      for_each_read(*gemm.node, [&](const Region& read) {
        inside = inside && (!(read.buffer == sums.buffer) ||
                            stays_inside(Box::around(read).high, gemm.facts));
      });
    }
    return inside;
  }

  [[nodiscard]] bool is_transient(const std::vector<const Survey::Use*>& uses, int dim) const {
    const Expr& index = uses[0]->indices[dim];
    const int loop = survey_.loop_of(index);
    return loop >= 0 && !survey_.loops[loop].exposed.contains(uses[0]->buffer) &&
           std::ranges::all_of(uses, [&](auto* use) { return same(use->indices[dim], index); });
  }

  [[nodiscard]] int dealt_loop_of(const Expr& index) const {
    const int loop = survey_.loop_of(index);
    return loop >= 0 && survey_.loops[loop].dealt ? loop : -1;
  }

  /// Whether unrolling loops can make the place of an access in a thread's array a constant.
  bool admit(const Survey::Use& use, Candidate& candidate) const {
    int outer = -1;
    for (int dim = 0; dim < use.buffer.rank(); ++dim) {
      const Expr& index = use.indices[dim];
      const std::int64_t extent = use.buffer->shape[dim].as_int().value_or(0);
      const int dealt = dealt_loop_of(index);
      if (dealt >= 0 && (extent == 0 || extent > kShortDim)) {
        // A transposition goes through memory, so that both its sides keep to their rows.
        if (dealt <= outer) return false;
        outer = dealt;
      }
      if (candidate.transient[dim]) continue;
      if (extent < 1 || (dealt < 0 && extent > kShortDim) || index->reads) return false;
      const bool unknown = contains(index, [&](const Expr& node) {
        if (!node.is(ExprKind::variable)) return false;
        const int loop = survey_.loop_of(node);
        if (loop >= 0) candidate.loops.insert(loop);
        return loop < 0 || survey_.loops[loop].bound == 0;
      });
      if (unknown) return false;
    }
    return true;
  }

  void set_lifetime(const Buffer& tile, Candidate& candidate) const {
    std::vector<const Survey::Path*> paths;
    const auto note = [&](int statement, const Survey::Path& path) {
      candidate.begin = std::min(candidate.begin, statement);
      candidate.end = std::max(candidate.end, statement + 1);
      paths.push_back(&path);
    };
    for (const Survey::Use& use : survey_.uses) {
      if (use.buffer == tile) note(use.statement, use.path);
    }
    for (const auto& [op, path, statement, facts] : survey_.gemms) {
      if (op->output.buffer == tile || op->inputs[0].buffer == tile) note(statement, path);
    }
    for (const Survey::Path* path : paths) {
      for (const int index : *path) {
        const Survey::Loop& loop = survey_.loops[index];
        if (!loop.exposed.contains(tile)) continue;
        candidate.begin = std::min(candidate.begin, loop.begin);
        candidate.end = std::max(candidate.end, loop.end);
      }
    }
  }

  /// Maps everything, or returns a candidate that stands in the way.
  Buffer attempt() {
    form_families();
    for (const auto step : {&Inference::spread_gemms, &Inference::spread_loops,
                            &Inference::size_tiles, &Inference::check_leaves}) {
      if (Buffer loser = (this->*step)(); loser.defined()) return loser;
    }
    return {};
  }

  int root(int member) {
    while (parents_[member] != member) member = parents_[member] = parents_[parents_[member]];
    return member;
  }
  Family& family(int member) { return families_[root(member)]; }
  int member(const Buffer& tile, int dim) { return candidates_.at(tile).first_member + dim; }

  void form_families() {
    parents_.resize(members_);
    std::iota(parents_.begin(), parents_.end(), 0);
    std::vector<int> confined;
    for (const Survey::Use& use : survey_.uses) {
      for (int dim = 0; dim < use.buffer.rank() && candidates_.contains(use.buffer); ++dim) {
        if (const int loop = dealt_loop_of(use.indices[dim]); loop >= 0) {
          parents_[root(loop)] = root(member(use.buffer, dim));
          continue;
        }
        confined.push_back(member(use.buffer, dim));
        walk(use.indices[dim], [&](const Expr& node) {
          if (const int loop = dealt_loop_of(node); loop >= 0) confined.push_back(loop);
        });
      }
    }
    families_.assign(members_, {});
    for (const int one : confined) family(one).in_one_thread = true;
    for (const auto& [tile, candidate] : candidates_) {
      for (int dim = 0; dim < tile.rank(); ++dim) family(member(tile, dim)).tiles.push_back(tile);
    }
    for (int i = 0; i < std::ssize(survey_.loops); ++i) {
      family(i).extent = std::max(family(i).extent, length(i));
      family(i).reduces |= !survey_.loops[i].node->reductions.empty();
    }
  }

  [[nodiscard]] std::int64_t length(int loop) const {
    return survey_.loops[loop].bound > 0 ? survey_.loops[loop].bound : kLongLoop;
  }

  static Buffer smallest(const std::vector<Buffer>& tiles) {
    return *std::ranges::min_element(tiles, {}, [](const Buffer& tile) {
      return tile.storage_size().as_int().value_or(INT64_MAX);
    });
  }

  /// Returns whether the family has this spread now.
  bool impose(int member, const Spread& spread) {
    Family& members = family(member);
    if (!members.spread && !members.in_one_thread) members.spread = spread;
    return members.spread == spread;
  }

  Buffer spread_gemms() {
    mapping_.sums.clear();
    for (const Survey::Gemm& gemm : survey_.gemms) {
      const Buffer& a = gemm.node->inputs[0].buffer;
      const Buffer& c = gemm.node->output.buffer;
      // Only what is computed from other sums is better kept in registers than in shared memory.
      if (candidates_.contains(a) &&
          (!candidates_.contains(c) || count_gemms_with_rows_of(a) == 0)) {
        return a;
      }
      if (!candidates_.contains(c)) continue;
      const Warps warps = mapping_.sums.try_emplace(c, choose_warps(*gemm.node)).first->second;
      if (!impose(member(c, 0), warps.down())) return smallest(family(member(c, 0)).tiles);
      if (!impose(member(c, 1), warps.across())) return smallest(family(member(c, 1)).tiles);
      if (candidates_.contains(a) && (warps.columns > 1 || !impose(member(a, 0), warps.down()) ||
                                      !impose(member(a, 1), Warps().across()))) {
        return a;
      }
    }
    return {};
  }

  std::ptrdiff_t count_gemms_with_rows_of(const Buffer& tile) {
    std::set<Buffer> products;
    for (const Survey::Gemm& gemm : survey_.gemms) {
      const Buffer& c = gemm.node->output.buffer;
      if (candidates_.contains(c) && root(member(c, 0)) == root(member(tile, 0)))
        products.insert(c);
    }
    return std::ssize(products);
  }

  Warps choose_warps(const TileOp& gemm) {
    const Buffer& c = gemm.output.buffer;
    Warps warps = balanced_warps(gemm, mapping_.threads);
    const int all = mapping_.threads / kWarpSize;
    // A warp that has whole rows reduces them alone, and can multiply them again where they lie.
    const bool by_rows = family(member(c, 1)).reduces || count_gemms_with_rows_of(c) > 1 ||
                         candidates_.contains(gemm.inputs[0].buffer);
    if (by_rows && c->shape[0]->value > kPiece * all / 2) warps = {all, 1, warps.run};
    for (const auto& [other, known] : mapping_.sums) {
      const bool alike = root(member(other, 1)) == root(member(c, 1));
      if (alike) warps.run = known.run;
      if (alike || root(member(other, 0)) == root(member(c, 0))) {
        warps = {known.rows, known.columns, warps.run};
      }
    }
    return warps;
  }

  /// The dealt loops around and including each dealt loop, those that do the most work first.
  [[nodiscard]] std::vector<Survey::Path> nests() const {
    std::vector<std::pair<double, Survey::Path>> weighed;
    for (const Survey::Loop& loop : survey_.loops) {
      if (!loop.dealt) continue;
      auto& [weight, nest] = weighed.emplace_back(1, Survey::Path());
      for (const int outer : loop.path) {
        weight *= static_cast<double>(length(outer) + 1);
        if (survey_.loops[outer].dealt) nest.push_back(outer);
      }
    }
    std::ranges::stable_sort(weighed, {}, [](const auto& entry) { return -entry.first; });
    std::vector<Survey::Path> paths;
    paths.reserve(weighed.size());
    for (auto& entry : weighed) paths.push_back(std::move(entry.second));
    return paths;
  }

  Buffer spread_loops() {
    const std::vector<Survey::Path> all = nests();
    for (const Survey::Path& nest : all) {
      int used = 0;
      for (std::size_t depth = nest.size(); depth-- > 0;) {
        Family& members = family(nest[depth]);
        if (!members.spread) members.spread = choose_spread(nest, depth, all);
        if ((used & members.spread->bits()) != 0) return smallest(members.tiles);
        used |= members.spread->bits();
        mapping_.dealt[survey_.loops[nest[depth]].node->var] = *members.spread;
      }
    }
    return {};
  }

  Spread choose_spread(const Survey::Path& nest, std::size_t depth,
                       const std::vector<Survey::Path>& all) {
    const Family& members = family(nest[depth]);
    const auto is_member = [&](int loop) { return root(loop) == root(nest[depth]); };
    unsigned spare = members.in_one_thread ? 0 : mapping_.threads - 1;
    for (const Survey::Path& other : all) {
      if (std::ranges::none_of(other, is_member)) continue;
      for (const int loop : other) spare &= ~family(loop).spread.value_or(Spread()).bits();
    }
    const int stride = spare == 0 ? 1 : 1 << std::countr_zero(spare);
    int most = 1 << std::countr_one(spare / stride);

    std::int64_t rows = 1;
    for (std::size_t outer = 0; outer < depth; ++outer) {
      const Family& above = family(nest[outer]);
      const std::int64_t shared_out = above.spread ? 1 : length(nest[outer]);
      if (!above.in_one_thread) rows = std::min(rows * shared_out, kLongLoop);
    }
    int run = power_of_two_from(members.extent, stride == 1 ? widest_run(is_member) : 1);
    while (run > 1 && rows * members.extent < std::int64_t{run} * most) run /= 2;
    if (members.reduces && members.extent <= kWarpRow && rows * kWarpSize >= most * stride) {
      most =
          members.extent <= kShortDim && rows >= most ? 1 : std::clamp(kWarpSize / stride, 1, most);
    }
    return {run, {power_of_two_from((members.extent + run - 1) / run, most), stride}};
  }

  /// The cells that fill a wide access to the narrowest memory that a family's loops walk along.
  [[nodiscard]] int widest_run(const std::function<bool(int)>& is_member) const {
    int run = 1;
    for (const Survey::Use& use : survey_.uses) {
      if (use.path.empty() || candidates_.contains(use.buffer) || !is_member(use.path.back()))
        continue;
      const For& loop = *survey_.loops[use.path.back()].node;
      if (mapping_.is_leaf(loop.body) && !contains<Locked>(loop.body) &&
          run_dimension(use, loop.var) >= 0) {
        run = std::max<int>(run, kWideBytes / size_of(use.buffer->dtype));
      }
    }
    return run;
  }

  [[nodiscard]] std::int64_t slots_of(int loop) {
    return family(loop).spread.value_or(Spread()).slots(length(loop));
  }

  Buffer size_tiles() {
    mapping_.registers.clear();
    mapping_.unrolled.clear();
    for (const auto& [tile, candidate] : candidates_) {
      RegisterTile& registers = mapping_.registers[tile];
      for (int dim = 0; dim < tile.rank(); ++dim) {
        const Family& members = family(member(tile, dim));
        const Spread spread = members.spread.value_or(Spread());
        std::int64_t slots = 1;
        if (!candidate.transient[dim]) slots = spread.slots(tile->shape[dim]->value);
        for (const int loop : candidate.loops) {
          if (candidate.transient[dim] || root(loop) != root(member(tile, dim))) continue;
          slots = std::max(slots, slots_of(loop));
        }
        registers.dims.push_back({spread, slots, candidate.transient[dim]});
      }
      for (const int loop : candidate.loops) {
        mapping_.unrolled[survey_.loops[loop].node->var] = length(loop);
      }
    }
    if (Buffer loser = check_pressure(); loser.defined()) return loser;
    return check_unrolling();
  }

  Buffer check_pressure() {
    const auto words = [&](const Buffer& tile) {
      return (mapping_.registers.at(tile).slots() * std::max(size_of(tile->dtype), 2) + 3) / 4;
    };
    for (const auto& entry : candidates_) {
      const int moment = entry.second.begin;
      std::int64_t total = 0;
      Buffer largest = entry.first;
      for (const auto& [tile, other] : candidates_) {
        if (moment < other.begin || other.end <= moment) continue;
        total += words(tile);
        if (words(tile) > words(largest)) largest = tile;
      }
      demand_ = std::max(demand_, total);
      if (total > budget_) return largest;
    }
    return {};
  }

  Buffer check_unrolling() {
    for (const Survey::Loop& loop : survey_.loops) {
      std::int64_t copies = 1;
      std::vector<Buffer> causes;
      for (const int outer : loop.path) {
        if (!mapping_.unrolled.contains(survey_.loops[outer].node->var)) continue;
        copies *= slots_of(outer);
        for (const auto& [tile, candidate] : candidates_) {
          if (candidate.loops.contains(outer) && slots_of(outer) > 1) causes.push_back(tile);
        }
        if (copies > kMaxUnrolling) return smallest(causes);
      }
    }
    return {};
  }

  /// A leaf that only the first replica may run cannot keep the registers of the others up to date.
  Buffer check_leaves() {
    for (const auto& [body, path] : survey_.leaves) {
      int bits = 0;
      for (const int loop : path) bits |= family(loop).spread.value_or(Spread()).bits();
      if (bits == mapping_.threads - 1 || mapping_.runs_in_replicas(body)) continue;
      for (const Buffer& written : Effects(body).writes) {
        if (candidates_.contains(written)) return written;
      }
    }
    return {};
  }

  const Survey& survey_;
  Mapping mapping_;
  std::int64_t budget_;
  std::int64_t demand_ = 0;
  std::map<Buffer, Candidate> candidates_;
  int members_ = 0;
  std::vector<int> parents_;
  /// Of use at the roots alone.
  std::vector<Family> families_;
};

/// Enough for the largest nest to give each thread one cell, but no more than usual.
int threads_for(const Survey& survey) {
  std::int64_t most = survey.gemms.empty() ? kWarpSize : kUsualThreads;
  for (const Survey::Loop& loop : survey.loops) {
    std::int64_t cells = 1;
    for (const int index : loop.path) {
      const Survey::Loop& outer = survey.loops[index];
      if (outer.dealt)
        cells = std::min(cells * (outer.bound > 0 ? outer.bound : kLongLoop), kLongLoop);
    }
    most = std::max(most, cells);
  }
  return power_of_two_from(most, kUsualThreads);
}

}  // namespace

Mapping map_threads(const Block& body, const Facts& facts, int threads) {
  Mapping outline;
  const Survey survey(body, facts, outline);
  for (const Survey::Loop& loop : survey.loops) {
    if (loop.dealt && loop.bound > 0) outline.bounds.emplace(loop.node->var, loop.bound);
  }
  if (threads > 0) return Inference(survey, outline, threads, kMixedRegisters).mapping();
  const Inference usual(survey, outline, threads_for(survey), kMostRegisters);
  if (usual.demand() <= (survey.gemms.empty() ? kEasyRegisters : kEasyGemmRegisters)) {
    return usual.mapping();
  }
  return Inference(survey, outline, kMostThreads, kMostRegisters).mapping();
}

}  // namespace tilewright::cuda
