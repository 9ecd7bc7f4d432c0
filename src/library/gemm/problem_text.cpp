#include "library/gemm/problem_text.h"

#include <array>
#include <charconv>

#include "ir/text.h"

namespace tilewright::gemm {
namespace {

std::string_view function_of(const Operation& operation) {
  if (operation.form == Form::grouped_rows) return "grouped_matmul";
  if (operation.form == Form::grouped_free) return "grouped_matmul_list";
  return operation.scale ? "quant_matmul" : "matmul";
}

/// What follows " NAME=" or "(NAME=", up to the next separator.
std::string_view field(std::string_view text, const std::string& name) {
  const std::size_t start = std::min(text.find(' ' + name + '='), text.find('(' + name + '='));
  if (start == text.npos) return {};
  text.remove_prefix(start + name.size() + 2);
  return text.substr(0, text.find_first_of(",)"));
}

std::int64_t number(std::string_view text) {
  std::int64_t value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value);
  return value;
}

Matrix matrix_named(std::string_view text) {
  for (int dtype = 0; dtype < kDTypeCount; ++dtype) {
    for (const Order order : {Order::row, Order::column, Order::zn, Order::nz, Order::packed}) {
      const Matrix matrix{static_cast<DType>(dtype), order};
      if (to_string(matrix) == text) return matrix;
    }
  }
  return {};
}

}  // namespace

std::string to_string(const Matrix& matrix) {
  constexpr std::array<std::string_view, 5> kOrders{":row", ":column", ":zN", ":nZ", ":packed"};
  return std::string(short_name(matrix.dtype)).append(kOrders[static_cast<int>(matrix.order)]);
}

std::string to_string(const Problem& problem) {
  const auto& [operation, size, count] = problem;
  const bool plain = operation.activation == Activation::none;
  return cat(function_of(operation), "(a=", to_string(operation.a), ", b=", to_string(operation.b),
             ", out=", short_name(operation.out),
             plain ? "" : cat(", activation=", name(operation.activation)), ", m=", size.m,
             ", n=", size.n, ", k=", size.k, ", count=", count, ")");
}

std::optional<Problem> parse_problem(std::string_view text) {
  Operation operation{.a = matrix_named(field(text, "a")),
                      .b = matrix_named(field(text, "b")),
                      .out = matrix_named(cat(field(text, "out"), ":row")).dtype};
  using enum Activation;
  for (const Activation activation : {relu, silu, gelu, gelu_tanh}) {
    if (field(text, "activation") == name(activation)) operation.activation = activation;
  }
  if (text.starts_with("quant_matmul(")) operation.scale = operation.token_scale = DType::float16;
  if (text.starts_with("grouped_matmul_list(")) operation.form = Form::grouped_free;
  if (text.starts_with("grouped_matmul(")) {
    operation.form = Form::grouped_rows;
    operation.offsets = DType::int64;
  }
  const Problem problem{
      operation,
      {number(field(text, "m")), number(field(text, "n")), number(field(text, "k"))},
      number(field(text, "count"))};
  // Whatever could not be read shows as a difference.
  return to_string(problem) == text ? std::optional(problem) : std::nullopt;
}

}  // namespace tilewright::gemm
