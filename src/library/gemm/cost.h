#pragma once

#include <algorithm>
#include <cmath>

#include "tilewright/gemm.h"

namespace tilewright::gemm {

inline double divide_up(double a, double b) { return std::ceil(a / b); }

/// A problem as `count` products of m x n x k, none of them empty. Each split counts as one.
struct Work {
  Work(const Problem& problem, const Schedule& schedule);

  double count, m, n, k;
};

double cpu_cycles(const Problem& problem, const Schedule& schedule, const Architecture& cpu);

}  // namespace tilewright::gemm
