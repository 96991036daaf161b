// The ops that a fused op stands for, read from its descriptor:
//
//   h = rms_norm(x, gain, eps=eps); out = gemm(h, weight.T, bias=bias, activation=silu)
//   h = gain ? vendor.norm(x, gain) : x; out = scales ? gemm_quantized(...) : gemm(...)
#pragma once

#include <aicf/abi.h>

#include <optional>
#include <span>
#include <vector>

#include "formats/attributes.hpp"

namespace aicf::formats {

/// A *value* is a tensor: one of the fused op's inputs, then its outputs, then the intermediates.
struct Decomposition {
  struct Argument {
    size_t value;
    bool transposed;
  };
  /// An attribute of a step that is one of the fused op's.
  struct Link {
    const AicfAttrDesc* from;
    const AicfAttrDesc* to;
  };
  struct Step {
    const AicfOpDesc* op;
    std::vector<std::optional<Argument>> inputs{};
    std::vector<size_t> outputs{};  // values
    Attributes attributes{};        // with what is written as a constant
    std::vector<Link> links{};

    /// The in-out input that a value is given as, if any.
    [[nodiscard]] std::optional<size_t> slot_that_updates(size_t value) const;
  };

  size_t value_count = 0;
  std::vector<Step> steps;
};

/// The op has one, whose steps are among `ops`. Bit i of `absent` says that input i is, which
/// decides the choices. Throws INVALID_ARGUMENT for a mistake in it, also in what is not chosen.
Decomposition decomposition_of(const AicfOpDesc& fused, std::span<const AicfOpDesc* const> ops,
                               uint64_t absent = 0);

}  // namespace aicf::formats
