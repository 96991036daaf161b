// Integer expressions, such as "ceil_div(n, BLOCK_N)". They have C's operators and precedence.
#pragma once

#include <map>
#include <optional>

#include "text.hpp"

namespace aicf::jit {

/// No value: it is not known yet, or it comes from an overflow or a division by zero.
using Value = std::optional<int64_t>;
using Values = std::map<std::string, Value, std::less<>>;

/// The name under which Values holds `stride(operand, dimension)`.
std::string stride_name(std::string_view operand, int64_t dimension);

/// Rejects bad syntax and names that `values` lacks.
Value evaluate(std::string_view expression, const Values& values);

/// Evaluates the expression at the scanner's position, and returns its text.
std::string read_expression(Scanner& scanner, const Values& values);

}  // namespace aicf::jit
