// What a kernel takes: the operands that it accepts, and the arguments that it is passed.
#pragma once

#include "expression.hpp"
#include "ops.hpp"

namespace aicf::jit {

enum class Ordering { kContiguous, kRowMajor, kColumnMajor, kStrided };

/// "b: T[k, n] column_major align=16"
struct Operand {
  std::string name;
  AicfDtype dtype = AICF_DTYPE_NONE;  // none: T
  Names lengths;                      // each a name or a number
  Ordering layout = Ordering::kContiguous;
  int64_t alignment = 1;
  bool optional = false;
  bool output = false;
  uint32_t index = 0;  // among the call's inputs or outputs

  static Operand parse(std::string_view text);

  [[nodiscard]] AicfDtype dtype_with(AicfDtype t) const {
    return dtype == AICF_DTYPE_NONE ? t : dtype;
  }
  /// Null when it is absent.
  [[nodiscard]] const TensorDesc* in(const sdk::Call& call) const {
    if (!output) return call.optional_input(index);
    return index < call.raw().num_outputs ? &call.output(index) : nullptr;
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
  int operand = -1;                      // a position in the description's operands
  const Attribute* attribute = nullptr;  // a float that is read at each launch
  Names expressions{};

  static Argument parse(const std::string& text, const std::vector<Operand>& operands,
                        const BuiltInOp* op, const Values& values);
};

/// Rejects a name that is not that of a dtype of whole bytes.
AicfDtype parse_dtype(std::string_view name);

}  // namespace aicf::jit
