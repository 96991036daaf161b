// What a kernel takes: the operands that it accepts, and the arguments that it is passed.
#pragma once

#include <aicf/base/expression.hpp>

#include "messages.hpp"

namespace aicf::jit {

using base::Expression;

enum class Ordering { kContiguous, kRowMajor, kColumnMajor, kStrided };

/// "b: T[k, n] column_major align=16"
struct Operand {
  std::string name;
  AicfDtype dtype = AICF_DTYPE_NONE;  // none: T
  std::vector<Expression> lengths;
  Ordering layout = Ordering::kContiguous;
  int64_t alignment = 1;
  uint32_t format = AICF_FORMAT_STRIDED;
  bool optional = false;
  bool has_exact_rank = false;
  bool output = false;
  std::string place;  // the start of a message about it

  static Operand parse(std::string_view text);

  [[nodiscard]] AicfDtype dtype_with(AicfDtype t) const {
    return dtype == AICF_DTYPE_NONE ? t : dtype;
  }
};

/// "tma_load(a, BLOCK_M, 64)"
struct Argument {
  /// Those up to kTmaStore are written as functions, in this order.
  enum class Kind {
    kI32,
    kI64,
    kF32,
    kF64,
    kSpan,
    kMatrix,
    kTmaLoad,
    kTmaStore,
    kPointer,
    kWorkspace,
    kAttributes
  };

  std::string text;
  Kind kind = Kind::kI64;
  int operand = -1;  // a position in the description's operands
  std::vector<Expression> expressions{};

  static Argument parse(const std::string& text, const std::vector<Operand>& operands);
};

/// The name of `stride(operand, dimension)` in an expression.
inline std::string stride_name(std::string_view operand, size_t dimension) {
  return cat("stride(", operand, ", ", dimension, ")");
}

/// Whether it is a plain name, which an operand's shape may give its value.
inline bool is_plain_name(const Expression& length) { return base::is_identifier(length.text); }

}  // namespace aicf::jit
