// The instructions of a whole warp. The fragments are those of the PTX manual's sections "Matrix
// Fragments for mma.m16n8k16 with floating point type" and "Matrix Fragments for mma.m16n8k32",
// with its names: lane = 4 * group + member, and i counts the elements of a lane's fragment.

#include <algorithm>
#include <cmath>
#include <cstring>

#include "device.h"

namespace harness {
namespace {

template <class T>
T element(const void* fragment, int i) {
  T value;
  std::memcpy(&value, static_cast<const char*>(fragment) + i * sizeof(T), sizeof(T));
  return value;
}

template <class T>
void set_element(void* fragment, int i, T value) {
  std::memcpy(static_cast<char*>(fragment) + i * sizeof(T), &value, sizeof(T));
}

double factor(Factor type, const void* fragment, int i) {
  if (type == Factor::s8) return element<std::int8_t>(fragment, i);
  if (type == Factor::u8) return element<std::uint8_t>(fragment, i);
  return decode(element<std::uint16_t>(fragment, i), type == Factor::f16 ? 10 : 7);
}

void shuffle(const Operands* lanes) {
  for (int lane = 0; lane < kWarpSize; ++lane) {
    set_element(lanes[lane].out, 0, element<Word>(lanes[lane ^ lanes->mode].in[0], 0));
  }
}

/// Lanes 8j to 8j + 7 give the rows of matrix j. Four consecutive lanes receive a row, or a column
/// if it is transposed.
void distribute_matrices(const Operands* lanes) {
  for (int lane = 0; lane < kWarpSize; ++lane) {
    for (int i = 0; i < 8; ++i) {
      int row = lane / 4;
      int column = lane % 4 * 2 + i % 2;
      if (lanes->mode != 0) std::swap(row, column);
      set_element(lanes[lane].out, i, element<std::uint16_t>(lanes[i / 2 * 8 + row].in[0], column));
    }
  }
}

void multiply(const Operands* lanes) {
  const auto of_a = static_cast<Factor>(lanes->mode / 4);
  const auto of_b = static_cast<Factor>(lanes->mode % 4);
  const bool bytes = of_a == Factor::s8 || of_a == Factor::u8;
  double a[16][32];
  double b[32][8];
  for (int lane = 0; lane < kWarpSize; ++lane) {
    const int group = lane >> 2;
    const int member = lane % 4;
    for (int i = 0; i < 8 && !bytes; ++i) {
      const int row = i < 2 || (4 <= i && i < 6) ? group : group + 8;
      const int column = member * 2 + (i & 1) + (i < 4 ? 0 : 8);
      a[row][column] = factor(of_a, lanes[lane].in[0], i);
      if (i < 4)
        b[member * 2 + (i & 1) + (i < 2 ? 0 : 8)][group] = factor(of_b, lanes[lane].in[1], i);
    }
    for (int i = 0; i < 16 && bytes; ++i) {
      const int row = i < 4 || (8 <= i && i < 12) ? group : group + 8;
      const int column = member * 4 + (i & 3) + (i < 8 ? 0 : 16);
      a[row][column] = factor(of_a, lanes[lane].in[0], i);
      if (i < 8)
        b[member * 4 + (i & 3) + (i < 4 ? 0 : 16)][group] = factor(of_b, lanes[lane].in[1], i);
    }
  }
  for (int lane = 0; lane < kWarpSize; ++lane) {
    for (int i = 0; i < 4; ++i) {
      const int row = i < 2 ? lane >> 2 : (lane >> 2) + 8;
      const int column = lane % 4 * 2 + (i & 1);
      double sum = 0;
      for (int k = 0; k < (bytes ? 32 : 16); ++k) sum += a[row][k] * b[k][column];
      void* c = lanes[lane].out;
      if (bytes) {
        set_element(c, i, element<Word>(c, i) + static_cast<Word>(static_cast<int>(sum)));
      } else {
        set_element(c, i, static_cast<float>(element<float>(c, i) + sum));
      }
    }
  }
}

}  // namespace

float decode(Word bits, int mantissa_bits) {
  const int top = (1 << (15 - mantissa_bits)) - 1;
  const int exponent = static_cast<int>(bits & 0x7fff) >> mantissa_bits;
  const int fraction = static_cast<int>(bits) & ((1 << mantissa_bits) - 1);
  const double special = fraction == 0 ? INFINITY : NAN;
  const double magnitude = exponent == top
                               ? special
                               : std::ldexp(fraction + (exponent == 0 ? 0 : 1 << mantissa_bits),
                                            std::max(exponent, 1) - top / 2 - mantissa_bits);
  return static_cast<float>((bits & 0x8000) != 0 ? -magnitude : magnitude);
}

Word encode(float value, int mantissa_bits) {
  if (std::isnan(value)) return 0x7fff;
  const int top = (1 << (15 - mantissa_bits)) - 1;
  const int exponent = std::clamp(std::ilogb(value), 1 - top / 2, top);
  const double steps =
      std::nearbyint(std::ldexp(std::abs(double{value}), mantissa_bits - exponent));
  const double code = std::ldexp(exponent + top / 2 - 1, mantissa_bits) + steps;
  return (std::signbit(value) ? 0x8000 : 0) |
         static_cast<Word>(std::min<double>(code, top << mantissa_bits));
}

Word shuffle_xor(Word value, int bits) {
  Word result = 0;
  with_warp(shuffle, {{&value}, &result, bits % kWarpSize});
  return result;
}

void load_matrices(Word* to, const void* row, bool transposed) {
  touch(row, 16, Touch::read_for_warp, Space::shared);
  with_warp(distribute_matrices, {{row}, to, transposed ? 1 : 0});
}

void mma(Factor of_a, Factor of_b, void* c, const Word* a, const Word* b) {
  with_warp(multiply, {{a, b}, c, static_cast<int>(of_a) * 4 + static_cast<int>(of_b)});
}

}  // namespace harness
