// A whole problem written down, and its binding to the operands and attributes of an op.
#pragma once

#include <aicf/abi.h>

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/attributes.hpp"
#include "formats/tensor_spec.hpp"

namespace aicf::formats {

/// A problem as people write it, which needs no op to be loaded.
struct ProblemSpec {
  std::string op;
  /// Required inputs by position or name; optional inputs and outputs by name. An output that is
  /// left out is dense.
  std::vector<TensorSpec> operands{};
  std::vector<AttributeText> attributes{};

  bool operator==(const ProblemSpec&) const = default;
};

/// Reads words that are each an operand or an attribute: {"f32:4x8", "bias=f32:8", "alpha=2"}.
ProblemSpec parse_problem(std::string op, std::span<const std::string> words);

/// Reads such words between spaces, as in the `samples` of a variant or an op.
ProblemSpec parse_sample(std::string op, std::string_view line);

/// Reads what `to_string` writes, or a call as messages show it: "add(f32[4,8], f32[8])".
ProblemSpec parse_line(std::string_view line);

/// The words that `parse_problem` reads.
std::vector<std::string> to_words(const ProblemSpec& problem);

/// The line that `parse_sample` reads: "f32:4x8 'my b.npy' alpha=2".
std::string to_sample(const ProblemSpec& problem);

/// The op and the sample: "gemm f32:4x8 f32:8x2 alpha=2".
std::string to_string(const ProblemSpec& problem);

/// A problem in the slots of an AicfCall. Each spec has its name, dtype, shape and strides.
struct BoundProblem {
  std::vector<std::optional<TensorSpec>> inputs;   // empty where an optional one is absent
  std::vector<std::optional<TensorSpec>> outputs;  // empty where the op's `infer` is to decide
  Attributes attributes;

  /// The slot of the input whose memory `operand` shares, which itself shares no other's.
  [[nodiscard]] std::optional<size_t> source_of(const TensorSpec& operand) const;
};

/// Reads the headers of files. Throws INVALID_ARGUMENT for a missing, repeated or unknown
/// operand or attribute. Whether the shapes suit the op is left to its `infer`.
BoundProblem bind(const ProblemSpec& problem, const AicfOpDesc& op);

/// The shortest spec that binds to `problem`: no needless names, dense outputs or defaults.
ProblemSpec unbind(const BoundProblem& problem, const AicfOpDesc& op);

/// The problem of a live call, from its tensors' `alignment` and its `aliased_inputs`.
ProblemSpec spec_of(const AicfCall& call, const AicfOpDesc& op);

}  // namespace aicf::formats
