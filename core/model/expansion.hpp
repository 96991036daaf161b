// One call of a fused op, as problems of the ops that it stands for.
#pragma once

#include <optional>
#include <vector>

#include "core/model/problem.hpp"
#include "formats/decomposition.hpp"

namespace aicf::core {

struct Expansion {
  /// It reads no data. Intermediates are dense. Throws INVALID_ARGUMENT if a step is invalid, or
  /// gives another dtype or shape than the fused op's output has, or if they cannot run in place.
  Expansion(const Op& fused, const AicfCall& call, const Device& device);

  formats::Decomposition decomposition;
  std::vector<std::optional<formats::TensorSpec>> values;  // empty where an input is absent
  std::vector<Problem> problems;                           // one for each step

  /// Points a frame of a step's problem at the values' data. Its run-time attributes become those
  /// of the fused call, in `attributes`.
  void bind(size_t step, std::span<void* const> data, const void* fused_attr, CallFrame& frame,
            formats::Attributes& attributes) const;
};

}  // namespace aicf::core
