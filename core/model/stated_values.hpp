// The values that a problem states for its index operands, which timing and costs go by.
#pragma once

#include <vector>

#include "core/model/problem.hpp"

namespace aicf::core {

/// Dense tensors in host memory.
class StatedValues {
 public:
  /// Throws INVALID_ARGUMENT for values of an operand that is no index, or too few or too many.
  StatedValues(const Op& op, const formats::BoundProblem& bound);
  StatedValues(const StatedValues&) = delete;
  StatedValues& operator=(const StatedValues&) = delete;

  /// By input; null where nothing is stated.
  [[nodiscard]] std::span<const TensorDesc* const> inputs() const { return pointers_; }

 private:
  struct Tensor {
    formats::TensorSpec spec;
    std::vector<int64_t> storage;
    TensorDesc descriptor;
  };

  std::vector<Tensor> tensors_;
  std::vector<const TensorDesc*> pointers_;
};

/// The problem of a live request, stating what its index vectors hold. For those on a GPU it waits
/// for the stream, and states nothing while that is capturing. Throws for a wrong index.
Problem with_values_of(const Problem& problem, const AicfRequest& request);

}  // namespace aicf::core
