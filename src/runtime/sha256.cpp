#include "runtime/sha256.h"

#include <array>
#include <bit>
#include <cstdint>

namespace tilewright {
namespace {

using Word = std::uint32_t;
constexpr std::size_t kBlockBytes = 64;

/// The standard's constants: the first 32 bits of the fraction of a root of each prime.
template <std::size_t kCount>
constexpr std::array<Word, kCount> root_fractions(int degree) {
  std::array<Word, kCount> fractions{};
  int number = 1;
  for (Word& fraction : fractions) {
    for (bool prime = false; !prime;) {
      ++number;
      prime = true;
      for (int factor = 2; factor * factor <= number; ++factor) prime &= number % factor != 0;
    }
    std::uint64_t root = 0;
    for (std::uint64_t bit = std::uint64_t{1} << 36; bit != 0; bit >>= 1) {
      __uint128_t power = 1;
      for (int i = 0; i < degree; ++i) power *= root | bit;
      if (power <= static_cast<__uint128_t>(number) << (32 * degree)) root |= bit;
    }
    fraction = static_cast<Word>(root);
  }
  return fractions;
}

constexpr std::array<Word, 8> kInitial = root_fractions<8>(2);
constexpr std::array<Word, 64> kRounds = root_fractions<64>(3);

void absorb(std::array<Word, 8>& state, const char* block) {
  using std::rotr;
  std::array<Word, 64> w{};
  for (std::size_t i = 0; i < kBlockBytes; ++i) {
    w[i / 4] = w[i / 4] << 8 | static_cast<unsigned char>(block[i]);
  }
  for (int i = 16; i < 64; ++i) {
    const Word far = w[i - 15];
    const Word near = w[i - 2];
    w[i] = w[i - 16] + (rotr(far, 7) ^ rotr(far, 18) ^ far >> 3) + w[i - 7] +
           (rotr(near, 17) ^ rotr(near, 19) ^ near >> 10);
  }
  std::array<Word, 8> v = state;
  for (int i = 0; i < 64; ++i) {
    const auto [a, b, c, d, e, f, g, h] = v;
    const Word first =
        h + (rotr(e, 6) ^ rotr(e, 11) ^ rotr(e, 25)) + ((e & f) ^ (~e & g)) + kRounds[i] + w[i];
    const Word second = (rotr(a, 2) ^ rotr(a, 13) ^ rotr(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
    v = {first + second, a, b, c, d + first, e, f, g};
  }
  for (int i = 0; i < 8; ++i) state[i] += v[i];
}

}  // namespace

std::string sha256(std::string_view data) {
  std::string padded = std::string(data) + '\x80';
  while (padded.size() % kBlockBytes != kBlockBytes - 8) padded += '\0';
  for (int shift = 56; shift >= 0; shift -= 8)
    padded += static_cast<char>(data.size() * 8 >> shift);

  std::array<Word, 8> state = kInitial;
  for (std::size_t at = 0; at < padded.size(); at += kBlockBytes) absorb(state, &padded[at]);
  std::string digits;
  for (const Word word : state) {
    for (int shift = 28; shift >= 0; shift -= 4) digits += "0123456789abcdef"[word >> shift & 15];
  }
  return digits;
}

}  // namespace tilewright
