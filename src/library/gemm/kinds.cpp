// The kinds of kernels, and their names.

#include "library/gemm/kinds.h"

#include <algorithm>
#include <array>
#include <charconv>

namespace tilewright::gemm {
namespace {

using enum Form;
using enum Strategy;

// clang-format off
//                                 m           n           outer k     inner k    step swizzle
constexpr AscendSpace kBasic    {{ 32, 128}, {128, 256}, {128, 256}, {32,  64}, 16, {3, 0}, 2};
constexpr AscendSpace kOptimized{{ 32, 256}, {128, 256}, {128, 256}, {32,  64}, 16, {3, 0}, 2};
constexpr AscendSpace kGrouped  {{128, 256}, {128, 256}, {128, 256}, {32,  64}, 16, {3, 1}, 4};
constexpr AscendSpace kQuant    {{128, 256}, {128, 512}, {128, 512}, {32, 128}, 32, {3, 1}, 2};
constexpr AscendSpace kGelu     {{ 64, 320}, {128, 256}, { 64, 256}, {32, 128}, 16, {3, 0}, 2};
constexpr AscendSpace k950      {{128, 256}, {128, 256}, {128, 256}, {32,  64}, 16, {3, 1}, 2};
constexpr AscendSpace kFewRows  {{ 16,  64}, { 64, 256}, {128, 256}, {32,  64}, 16, {3, 1}, 2};

/// The first that fits names a kernel.
constexpr std::array<Kind, 12> kKinds{{
    {"02_grouped_matmul_slice_m",           grouped_rows, Extra::none,   basic,     kGrouped},
    {"08_grouped_matmul",                   grouped_free, Extra::none,   basic,     kGrouped},
    {"12_quant_matmul",                     batched,      Extra::scales, basic,     kQuant},
    {"27_matmul_gelu",                      batched,      Extra::gelu,   basic,     kGelu},
    {"00_basic_matmul",                     batched,      Extra::none,   basic,     kBasic},
    {"06_optimized_matmul_without_padding", batched,      Extra::none,   preload,   kOptimized},
    {"06_optimized_matmul_padding_a_only",  batched,      Extra::none,   repack_a,  kOptimized},
    {"06_optimized_matmul_padding_b_only",  batched,      Extra::none,   repack_b,  kOptimized},
    {"06_optimized_matmul_padding_ab",      batched,      Extra::none,   repack_ab, kOptimized},
    {"43_ascend950_basic_matmul",           batched,      Extra::none,   ascend950, k950},
    {"small_m_matmul",                      batched,      Extra::none,   small_m,   kFewRows},
    {"split_k_matmul",                      batched,      Extra::none,   split_k,   kFewRows},
}};
// clang-format on

std::string text(const Matrix& matrix) {
  return std::string(short_name(matrix.dtype)).append("x").append(name(matrix.order));
}

std::string text(const Extents& tile) {
  return std::to_string(tile.m) + 'x' + std::to_string(tile.n) + 'x' + std::to_string(tile.k);
}

std::string_view suffix(Strategy strategy) {
  constexpr std::array<std::string_view, 8> kSuffixes{"_basic",     "_preload",    "_padding_a",
                                                      "_padding_b", "_padding_ab", "_950",
                                                      "_small_m",   "_split_k"};
  return kSuffixes[static_cast<int>(strategy)];
}

/// If `text` holds `mark`, reads the number after it and moves past that.
template <class Number>
void read_after(std::string_view mark, std::string_view& text, Number& number) {
  const std::size_t place = text.find(mark);
  if (place == text.npos) return;
  text.remove_prefix(place + mark.size());
  text.remove_prefix(std::from_chars(text.begin(), text.end(), number).ptr - text.begin());
}

Schedule read_tail(Strategy strategy, std::string_view tail) {
  Schedule schedule{strategy};
  for (Extents* tile : {&schedule.outer, &schedule.inner}) {
    read_after(tile == &schedule.outer ? "" : "_", tail, tile->m);
    read_after("x", tail, tile->n);
    read_after("x", tail, tile->k);
  }
  read_after("_swizzle", tail, schedule.swizzle.offset);
  read_after("x", tail, schedule.swizzle.direction);
  read_after("_splits", tail, schedule.splits);
  read_after("_stages", tail, schedule.stages);
  return schedule;
}

}  // namespace

std::span<const Kind> kinds() { return kKinds; }

const Kind& kind_of(const Operation& operation, Strategy strategy) {
  return *std::ranges::find_if(kKinds, [&](const Kind& kind) {
    if (kind.form != operation.form) return false;
    if (kind.extra == Extra::scales) return operation.scale && operation.token_scale;
    if (kind.extra == Extra::gelu) return operation.activation == Activation::gelu_tanh;
    return !kind.is_plain() || kind.strategy == strategy;
  });
}

std::string_view short_name(DType dtype) {
  if (dtype == DType::float16) return "fp16";
  if (dtype == DType::bfloat16) return "bf16";
  return dtype == DType::float32 ? "fp32" : tilewright::name(dtype);
}

std::string_view name(Order order) {
  constexpr std::array<std::string_view, 5> kNames{"RowMajor", "ColumnMajor", "zN", "nZ", "Packed"};
  return kNames[static_cast<int>(order)];
}

std::string_view name(Activation activation) {
  constexpr std::array<std::string_view, 5> kNames{"none", "relu", "silu", "gelu", "gelu_tanh"};
  return kNames[static_cast<int>(activation)];
}

std::string name_head(const Kind& kind, const Operation& operation) {
  return "catlass_gemm_" + std::string(kind.name) + '_' + text(operation.a) + '_' +
         text(operation.b) + '_' + text(Matrix{operation.out}) + '_';
}

std::string name_tail(const Kind& kind, const Entry& entry) {
  const auto& [operation, schedule] = entry;
  std::string tail = text(schedule.outer) + '_' + text(schedule.inner) + "_swizzle" +
                     std::to_string(schedule.swizzle.offset) + 'x' +
                     std::to_string(schedule.swizzle.direction);
  // The rest says how it differs from the plainest of its kind.
  if (schedule.strategy != kind.strategy) tail += suffix(schedule.strategy);
  if (schedule.splits != 1) tail += "_splits" + std::to_string(schedule.splits);
  if (schedule.stages != 2) tail += "_stages" + std::to_string(schedule.stages);
  const auto vector = [&](const char* role, std::optional<DType> dtype,
                          std::optional<DType> usual) {
    if (dtype && dtype != usual) tail.append(role).append(short_name(*dtype));
  };
  const auto scales = kind.extra == Extra::scales ? std::optional(DType::float16) : std::nullopt;
  vector("_scale_", operation.scale, scales);
  vector("_token_scale_", operation.token_scale, scales);
  vector("_bias_", operation.bias, {});
  vector("_offsets_", operation.offsets, DType::int64);
  if (operation.activation != Activation::none && kind.extra != Extra::gelu) {
    tail.append("_").append(name(operation.activation));
  }
  return tail;
}

std::string_view kind(const Entry& entry) {
  return kind_of(entry.operation, entry.schedule.strategy).name;
}

std::string name(const Entry& entry) {
  const Kind& own = kind_of(entry.operation, entry.schedule.strategy);
  return name_head(own, entry.operation) + name_tail(own, entry);
}

std::optional<Schedule> parse_schedule(const Operation& operation, std::string_view text) {
  for (const Kind& plain : kKinds) {
    const std::string head = name_head(kind_of(operation, plain.strategy), operation);
    if (!plain.is_plain() || !text.starts_with(head)) continue;
    const Schedule schedule = read_tail(plain.strategy, text.substr(head.size()));
    // Whatever could not be read shows as a difference.
    if (name({operation, schedule}) == text) return schedule;
  }
  return std::nullopt;
}

}  // namespace tilewright::gemm
