// What a schedule costs on a CPU. The numbers are cycles, or bytes where they say so. They are
// fitted to timings of every plausible schedule on a few hundred random products, on Zen 5.

#include "library/gemm/cost.h"
#include "library/gemm/operation.h"
#include "runtime/parallel.h"

namespace tilewright::gemm {
namespace {

/// For a line that comes from the shared cache, and from memory.
struct Distances {
  double shared;
  double memory;
};
/// Of all the time that a stream takes, and of what is left after prefetching.
constexpr Distances kStreamed{1.95, 9.9};
constexpr Distances kPrefetched{1.25, 3.6};

constexpr double kTeam = 4500;
constexpr double kBlock = 270;
/// Each run of a row costs as much as this many more bytes.
constexpr double kRunBytes = 180;

/// Arithmetic and memory overlap, though not wholly.
double overlapped(double a, double b) { return std::max(a, b) + 0.19 * std::min(a, b); }

/// The share of a working set that does not stay in `capacity`.
double overflow(double bytes, double capacity) { return std::max(0.0, 1 - capacity / bytes); }

/// Work is counted in vectors: of words of A or B, and of sums.
class CpuCost {
 public:
  CpuCost(const Problem& problem, const Schedule& schedule, const Architecture& cpu)
      : operation_(problem.operation),
        schedule_(schedule),
        cpu_(cpu),
        work_(problem, schedule),
        format_(cpu_format(operation_.b.dtype)),
        few_rows_(has_few_rows(schedule.strategy)),
        narrow_(schedule.outer.n < kColumnUnit),
        bytes_(size_of(operation_.b.dtype)),
        lanes_(cpu.vector_bytes_per_cycle / 4),
        words_(work_.k / format_.group),
        depth_(std::min(words_, divide_up(schedule.outer.k, format_.group))),
        a_bytes_(work_.count * work_.m * work_.k * bytes_),
        b_bytes_(work_.count * work_.n * work_.k * bytes_) {}

  [[nodiscard]] double total() const {
    const Extents& tile = schedule_.outer;
    const bool uneven = few_rows_ || operation_.form == Form::grouped_rows;
    const double rows =
        std::min<double>(work_.m, uneven ? tile.m : even_tile(work_.m, tile.m, kRowUnit));
    const double columns =
        std::min<double>(work_.n, narrow_ ? tile.n : even_tile(work_.n, tile.n, kColumnUnit));
    const double down = divide_up(work_.m, rows);
    const double across = divide_up(work_.n, columns);
    const auto row_of_blocks = [&](double height) {
      return (across - 1) * block(height, columns) +
             block(height, work_.n - (across - 1) * columns);
    };
    const double all = work_.count * ((down - 1) * row_of_blocks(rows) +
                                      row_of_blocks(work_.m - (down - 1) * rows));

    const double blocks = work_.count * down * across;
    const double cores = cpu_.matrix_cores;
    if (blocks == 1 || cores == 1 || all < kParallelCycles) return all + other_launches(1);
    // Two bounds on when the last core finishes.
    const double largest = block(rows, columns);
    const double last =
        std::min(divide_up(blocks, cores) * largest, (all - largest) / cores + largest);
    return last + kTeam + other_launches(cores);
  }

 private:
  /// For each line of an operand of that size, which is as far away as its size makes it.
  [[nodiscard]] double per_line(double bytes, Distances cost) const {
    const auto past = [&](double capacity) { return std::clamp(bytes / capacity - 0.5, 0.0, 1.0); };
    return past(cpu_.matrix_buffer) * cost.shared +
           past(cpu_.shared_cache / 2.0) * (cost.memory - cost.shared);
  }

  [[nodiscard]] double per_vector(double bytes, Distances cost) const {
    return per_line(bytes, cost) * lanes_ * format_.group * bytes_ / 64;
  }

  /// How much slower a row-major B is read, for its rows being cut.
  [[nodiscard]] double cut_rows(double columns) const { return 1 + kRunBytes / (columns * bytes_); }

  [[nodiscard]] bool turns_a() const {
    return operation_.a.order != Order::row && !repacks_a(schedule_.strategy);
  }

  [[nodiscard]] Order b_order() const {
    if (!repacks_b(schedule_.strategy)) return operation_.b.order;
    return narrow_ ? Order::column : Order::packed;
  }

  [[nodiscard]] double block(double rows, double columns) const {
    const bool dots = b_order() == Order::column && (few_rows_ || narrow_);
    const double product = dots        ? as_dots(rows, columns)
                           : few_rows_ ? as_few_rows(rows, columns)
                                       : as_panels(rows, columns);
    // The forms for few rows read and convert B anew for each tile, and prefetch no A.
    const double misused = few_rows_ && work_.m > 2.0 * schedule_.outer.m ? 1.2 : 1;
    return (kBlock + product + reading_a(rows) + writing(rows, columns)) * misused;
  }

  [[nodiscard]] double reading_a(double rows) const {
    constexpr double kTurn = 16;
    const double fetch = per_vector(a_bytes_, kPrefetched);
    return rows * words_ / lanes_ * (turns_a() ? kTurn + fetch : 0.43 * fetch);
  }

  [[nodiscard]] double writing(double rows, double columns) const {
    constexpr double kRow = 18, kVector = 5.2, kShareIfDirect = 0.075;
    const double size = size_of(operation_.out);
    const double line = per_line(work_.count * work_.m * work_.n * size, kPrefetched);
    const bool direct = depth_ >= words_ && may_write_directly(operation_, schedule_);
    return rows * (kRow + divide_up(columns, lanes_) * (kVector + line * size / 5)) *
           (direct ? kShareIfDirect : 1);
  }

  /// At two a cycle. A lone row or vector has too few sums to hide their latency.
  [[nodiscard]] double multiplying(double rows, double vectors) const {
    return std::max(rows, 2.0) * (vectors + std::fmod(vectors, 2) / 2) * words_ / 2;
  }

  [[nodiscard]] double as_panels(double rows, double columns) const {
    const double vectors = divide_up(columns, lanes_);
    const Order order = b_order();
    const double pack = order == Order::packed ? 1.05 : order == Order::row ? 6.9 : 9.1;
    const double convert = format_.dtype == operation_.a.dtype ? 0 : 1.5 * divide_up(columns, 256);
    const double a_vectors = rows * words_ / lanes_;
    const double fetch_a = a_vectors * per_vector(a_bytes_, kStreamed);
    const double fetch_b = vectors * words_ * per_vector(b_bytes_, kStreamed) *
                           (order == Order::row ? cut_rows(columns) : 1);
    // The sums, and each operand that is copied, both as a copy and on its way.
    const double spilled =
        overflow(((rows + 2 * depth_) * vectors * lanes_ + (turns_a() ? 2 * rows * depth_ : 0)) * 4,
                 0.7 * cpu_.matrix_buffer);
    const double steps = divide_up(words_, depth_);
    return overlapped(multiplying(rows, vectors) * (1 + 0.055 * spilled), fetch_a + fetch_b) +
           0.4 * fetch_b / steps + a_vectors * convert + vectors * words_ * pack +
           steps * rows * (1 + vectors * (2.4 + 3.5 * spilled));
  }

  [[nodiscard]] double as_few_rows(double rows, double columns) const {
    constexpr double kSlab = 38, kSlabRow = 4.4, kInterleave = 2.5;
    const double vectors = divide_up(columns, lanes_);
    const bool panels = b_order() == Order::packed;
    const double slabs = divide_up(words_, panels ? 128 : rows > 24 ? 64 : 32);
    // Only in a single panel does the prefetching carry on into the next block.
    const double slowdown =
        panels ? 1 + (columns > kColumnUnit ? 0.64 / slabs : 0) : cut_rows(columns);
    const double fetch = vectors * words_ * per_vector(b_bytes_, kStreamed) * slowdown;
    if (!panels && rows <= 2) {
      return overlapped(vectors * words_ * (0.4 + 1.5 * rows) * slowdown + slabs * kSlab, fetch);
    }
    const double spilled = overflow(rows * vectors * lanes_ * 4, 0.155 * cpu_.matrix_buffer);
    return overlapped(multiplying(rows, vectors) + (panels ? 0 : vectors * words_ * kInterleave) +
                          slabs * (kSlab + rows * (kSlabRow + vectors * (0.93 + 2.5 * spilled))),
                      fetch);
  }

  [[nodiscard]] double as_dots(double rows, double columns) const {
    const double few = std::min(rows, columns);
    const double many = std::max(rows, columns);
    const double steps = divide_up(words_, lanes_);
    const bool packs = few > 4;
    const double padded = packs ? std::max(divide_up(few, 4) * 4, 10.0) : std::max(few, 3.0);
    const double chunks = packs ? divide_up(words_ * divide_up(few, 16), 2048) : 1;
    const double per_row = 1.15 * padded * steps / 2 + chunks * (0.3 * padded + (packs ? 7.8 : 70));
    return overlapped(divide_up(many, 6) * 6 * per_row + (packs ? 5.6 * few * steps : 0),
                      many * steps * per_vector(rows > columns ? a_bytes_ : b_bytes_, kStreamed));
  }

  [[nodiscard]] double other_launches(double cores) const {
    constexpr double kLineOfA = 25, kLineOfB = 100, kPartialSums = 9.6;
    const auto repacking = [&](double bytes, double line) {
      return kTeam + bytes / 64 * (line + 3 * per_line(bytes, kPrefetched)) / cores;
    };
    const double partial = work_.count * work_.m * work_.n / lanes_;
    return (repacks_a(schedule_.strategy) ? repacking(a_bytes_, kLineOfA) : 0) +
           (repacks_b(schedule_.strategy) ? repacking(b_bytes_, kLineOfB) : 0) +
           (schedule_.splits > 1 ? kTeam / 2 + partial * kPartialSums : 0);
  }

  const Operation& operation_;
  const Schedule& schedule_;
  const Architecture& cpu_;
  Work work_;
  PackedFormat format_;
  bool few_rows_;
  bool narrow_;
  /// Of an element, and in a vector.
  double bytes_, lanes_;
  /// Along k: in all, and in one step of a block.
  double words_, depth_;
  double a_bytes_, b_bytes_;
};

}  // namespace

double cpu_cycles(const Problem& problem, const Schedule& schedule, const Architecture& cpu) {
  return CpuCost(problem, schedule, cpu).total();
}

}  // namespace tilewright::gemm
