// What a schedule costs on a CPU. The constants are cycles, fitted on Zen 5.

#include "library/gemm/cost.h"
#include "library/gemm/operation.h"

namespace tilewright::gemm {
double P[64] = {
    /*0 pack rows*/ 4.8,    /*1 pack columns*/ 6.4,
    /*2 panels*/ 0.918,     /*3 L3*/ 1.6,
    /*4 memory*/ 4.0,
    /*5 stage A*/ 1.68,     /*6 turn A*/ 9.6,
    /*7 visit*/ 2.14,       /*8 spill*/ 4.48,
    /*9 fit*/ 0.7,
    /*10 few visit*/ 0.816, /*11 few convert*/ 2.0,
    /*12 stream L3*/ 1.56,  /*13 stream mem*/ 11.0,
    /*14 row run*/ 218.0,
    /*15 dot rate*/ 1.15,   /*16 dot reduce*/ 0.469,
    /*17 block*/ 93.8,      /*18 jitter*/ 0.0134,
    /*19 team*/ 6400.0,
    /*20 overlap*/ 0.21,    /*21 repack*/ 105.0,
    /*22 few spill*/ 2.79,  /*23 few fit*/ 0.174,
    /*24 write*/ 6.55,      /*25 A fetch*/ 0.547,
    /*26 slab*/ 36.6,       /*27 row start*/ 43.8,
    /*28 split*/ 6.7,       /*29 first slab*/ 0.448,
    /*30 b spill*/ 0.0493,  /*31 */ 0.698,
    /*32 dot row*/ 12.5,    /*33 dot pack*/ 3.91,
    /*34 direct*/ 0.0938,   /*35 out*/ 0.893,
    /*36 out row*/ 32.0,    /*37 pack run*/ 179.0,
    /*38 first*/ 0.571,     /*41 sweep*/ 1,
    /*42 sweep run*/ 200,   /*43 sweep row*/ 0.5,
    /*40 dot lone*/ 20,     /*39 strip*/ 2.69};
namespace {

class CpuCost {
 public:
  CpuCost(const Problem& problem, const Schedule& schedule, const Architecture& cpu)
      : operation_(problem.operation),
        schedule_(schedule),
        cpu_(cpu),
        work_(problem, schedule),
        format_(cpu_format(operation_.b.dtype)),
        bytes_(size_of(operation_.b.dtype)),
        lanes_(cpu.vector_bytes_per_cycle / 4),
        words_(work_.k / format_.group) {}

  [[nodiscard]] double total() const {
    const Extents& tile = schedule_.outer;
    const bool fixed_rows =
        has_few_rows(schedule_.strategy) || operation_.form == Form::grouped_rows;
    const double rows =
        std::min<double>(work_.m, fixed_rows ? tile.m : even_tile(work_.m, tile.m, kRowUnit));
    const double columns = std::min<double>(
        work_.n, tile.n < kColumnUnit ? tile.n : even_tile(work_.n, tile.n, kColumnUnit));
    const double down = divide_up(work_.m, rows);
    const double across = divide_up(work_.n, columns);
    const double last_rows = work_.m - (down - 1) * rows;
    const double last_columns = work_.n - (across - 1) * columns;
    const double largest = block(rows, columns);
    const double all =
        work_.count *
        ((down - 1) * (across - 1) * largest + (down - 1) * block(rows, last_columns) +
         (across - 1) * block(last_rows, columns) + block(last_rows, last_columns));
    const double blocks = work_.count * down * across;
    const double cores = cpu_.matrix_cores;
    if (blocks == 1 || cores == 1 || all < kParallelCycles) return all + extra(1);
    const double rounds = std::min(divide_up(blocks, cores) * largest,
                                   all / cores + largest * (1 - 1 / cores) * P[31]);
    return std::max(rounds, largest) + P[18] * largest + P[19] + extra(cores);
  }

 private:
  static constexpr double kParallelCycles = 20000;

  /// 0 if that many bytes fit a core's own cache, 1 for the shared one, and 2 for memory.
  [[nodiscard]] double by_level(double bytes, double shared, double memory) const {
    const double own = cpu_.matrix_buffer;
    const auto past = [&](double capacity) { return std::clamp(bytes / capacity - 0.5, 0.0, 1.0); };
    return past(own) * shared + past(cpu_.shared_cache / 2.0) * (memory - shared);
  }

  /// The share of a working set that does not stay in `capacity`.
  static double overflow(double bytes, double capacity) {
    return std::max(0.0, 1 - capacity / bytes);
  }

  [[nodiscard]] double b_bytes() const { return work_.count * work_.n * work_.k * bytes_; }
  [[nodiscard]] double a_bytes() const { return work_.count * work_.m * work_.k * bytes_; }
  [[nodiscard]] double lines_per_vector() const { return lanes_ * format_.group * bytes_ / 64; }

  [[nodiscard]] Order a_order() const {
    return repacks_a(schedule_.strategy) ? Order::row : operation_.a.order;
  }
  [[nodiscard]] Order b_order() const {
    if (!repacks_b(schedule_.strategy)) return operation_.b.order;
    return schedule_.outer.n < kColumnUnit ? Order::column : Order::packed;
  }

  [[nodiscard]] double block(double rows, double columns) const {
    const bool few = has_few_rows(schedule_.strategy);
    const double vectors = divide_up(columns, lanes_);
    const double depth = std::min<double>(words_, schedule_.outer.k / format_.group);
    const double a_vectors = rows * words_ / lanes_;
    const bool direct =
        !few && depth >= words_ && is_bare(operation_) && operation_.out == sum_type(operation_);
    const double out_bytes = size_of(operation_.out);
    double cycles =
        P[17] + rows * vectors * (direct ? P[34] : 1) *
                    (P[24] +
                     P[35] * by_level(work_.count * work_.m * work_.n * out_bytes, P[3], P[4]) *
                         out_bytes / 4 +
                     P[36] / vectors);
    cycles += a_vectors * (a_order() == Order::row
                               ? P[25] * by_level(a_bytes(), P[3], P[4]) * lines_per_vector()
                               : P[6] + by_level(a_bytes(), P[3], P[4]) * lines_per_vector());
    if (b_order() == Order::column && (few || schedule_.outer.n < kColumnUnit))
      return cycles + dots(rows, columns);

    // A lone vector has too few sums to hide the latency of the multiplications.
    const double odd = std::fmod(vectors, 2) * 0.5;
    const double multiply = std::max(rows, 2.0) * (vectors + odd) * words_ / 2;
    const double sums = rows * vectors * lanes_ * 4;
    const double b_vectors = vectors * words_;
    if (few) {
      const bool panels = b_order() == Order::packed;
      const double slabs = divide_up(words_, panels ? 128 : 32);
      if (!panels && rows <= 2) {
        const double run = 1 + P[42] / (columns * bytes_);
        return cycles +
               overlapped(b_vectors * (P[41] + P[43] * rows) * run + slabs * P[26],
                          b_vectors * lines_per_vector() * by_level(b_bytes(), P[12], P[13]) * run);
      }
      const double compute =
          multiply + b_vectors * P[11] * !panels +
          slabs * (P[26] + rows * P[27] / 10 +
                   rows * vectors * (P[10] + P[22] * overflow(sums, P[23] * cpu_.matrix_buffer)));
      const double run =
          panels ? 1 + P[29] / slabs * (vectors > 4) : 1 + P[14] / (columns * bytes_);
      return cycles + overlapped(compute, b_vectors * lines_per_vector() *
                                              by_level(b_bytes(), P[12], P[13]) * run);
    }
    const bool staged = format_.dtype != operation_.a.dtype;
    const double held = sums + depth * vectors * lanes_ * 4 * 2;
    const double spilled = overflow(held, P[9] * cpu_.matrix_buffer);
    const double pack = b_order() == Order::packed ? P[2] : b_order() == Order::row ? P[0] : P[1];
    const double run = b_order() == Order::row ? 1 + P[37] / (columns * bytes_) : 1;
    const double fetch_b = b_vectors * lines_per_vector() * by_level(b_bytes(), P[12], P[13]) * run;
    const double fetch_a = a_vectors * lines_per_vector() * by_level(a_bytes(), P[12], P[13]);
    // The first step of a block has nothing to hide its loads behind.
    const double steps = divide_up(words_, depth);
    return cycles + overlapped(multiply * (1 + P[30] * spilled), fetch_b + fetch_a) +
           fetch_b * P[38] / steps + a_vectors * staged * P[5] * divide_up(columns, 256) +
           b_vectors * pack + steps * (rows * vectors * (P[7] + P[8] * spilled) + rows * P[39]);
  }

  [[nodiscard]] double dots(double rows, double columns) const {
    const double few = std::min(rows, columns), many = std::max(rows, columns);
    const double steps = divide_up(words_, lanes_);
    const bool packs = few > 4;
    const double padded = packs ? std::max(divide_up(few, 4) * 4, 10.0) : std::max(few, 3.0);
    const double chunks = packs ? divide_up(words_ * divide_up(few, 16), 2048) : 1;
    const double compute =
        divide_up(many, 6) * 6 *
            (padded * steps / 2 * P[15] + chunks * (padded * P[16] + (packs ? P[32] : P[40]))) +
        packs * few * steps * P[33];
    const double memory = many * steps * lines_per_vector() *
                          by_level(rows > columns ? a_bytes() : b_bytes(), P[12], P[13]);
    return overlapped(compute, memory);
  }

  static double overlapped(double a, double b) { return std::max(a, b) + P[20] * std::min(a, b); }

  /// The launches before and after the product.
  [[nodiscard]] double extra(double cores) const {
    double cycles = 0;
    if (repacks_a(schedule_.strategy))
      cycles += P[19] + a_bytes() / 64 * (P[21] + by_level(a_bytes(), P[3], P[4]) * 3) / cores;
    if (repacks_b(schedule_.strategy))
      cycles += P[19] + b_bytes() / 64 * (P[21] + by_level(b_bytes(), P[3], P[4]) * 3) / cores;
    if (schedule_.splits > 1)
      cycles += P[19] / 2 + work_.count * work_.m * work_.n / lanes_ * P[28];
    return cycles;
  }

  const Operation& operation_;
  const Schedule& schedule_;
  const Architecture& cpu_;
  Work work_;
  PackedFormat format_;
  double bytes_;
  double lanes_;
  double words_;
};

}  // namespace

double cpu_cycles(const Problem& problem, const Schedule& schedule, const Architecture& cpu) {
  return CpuCost(problem, schedule, cpu).total();
}

}  // namespace tilewright::gemm
