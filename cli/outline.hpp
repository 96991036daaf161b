// What the kernel of a new project takes, worked out from its op's description.
#pragma once

#include <aicf/base/expression.hpp>

#include "core/model/registry.hpp"

namespace aicf::cli {

/// What `aicf new` has to go on besides the op. sdk/templates/README.md describes starters.
struct OutlineOptions {
  bool on_gpu = false;
  bool has_formula = false;
  std::string signature{};  ///< narrower than the op's, if the formula needs that
  std::string strided{};    ///< the operands that it takes with any strides, between spaces
};

struct Outline {
  struct Operand {
    const AicfOperandDesc* descriptor;
    size_t slot;                        ///< among the call's inputs or outputs
    AicfDtype dtype = AICF_DTYPE_NONE;  ///< none: T
    bool dtype_is_implied = false;      ///< by the op, given those before it
    /// Each a name or a number. Unless the rank is exact, the first has all leading dimensions.
    std::vector<std::string> lengths{};
    bool rank_is_exact = false;
    bool is_strided = false;  ///< or else contiguous

    [[nodiscard]] std::string name() const { return descriptor->name; }
    [[nodiscard]] bool is_output() const { return descriptor->role == AICF_ROLE_OUT; }
    [[nodiscard]] bool is_written() const { return descriptor->role != AICF_ROLE_IN; }
    [[nodiscard]] bool is_optional() const {
      return (descriptor->flags & AICF_OPERAND_OPTIONAL) != 0;
    }
    [[nodiscard]] AicfDtype dtype_with(AicfDtype t) const {
      return dtype == AICF_DTYPE_NONE ? t : dtype;
    }
  };

  std::vector<Operand> operands;  ///< the inputs, and then the outputs
  std::vector<const AicfAttrDesc*> attributes;
  std::vector<AicfDtype> dtypes;              ///< of T; on the CPU there is one
  std::vector<base::Expression> conditions;   ///< on attributes
  std::vector<formats::ProblemSpec> samples;  ///< the op's, fitted to the first dtype

  static Outline of(const core::Registry& registry, const core::Op& op,
                    const OutlineOptions& options);
};

}  // namespace aicf::cli
