// Operands and problems as command lines and stored winners spell them.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "tilewright/gemm.h"

namespace tilewright::gemm {

/// Such as "fp16:row" and "int8:nZ".
std::string to_string(const Matrix& matrix);

/// Such as "matmul(a=fp16:row, b=fp16:packed, out=fp16, m=1, n=768, k=768, count=1)". It leaves
/// out the bias, and the dtypes of the other vectors.
std::string to_string(const Problem& problem);

/// The problem that has this text, with no bias and the manifest's dtypes for the other vectors.
std::optional<Problem> parse_problem(std::string_view text);

}  // namespace tilewright::gemm
