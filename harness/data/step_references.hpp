// The references of a fused op's steps, over intermediates in host memory.
#pragma once

#include <span>
#include <vector>

#include "core/model/expansion.hpp"

namespace aicf::harness {

class StepReferences {
 public:
  /// Elements of one result of a step.
  struct Question {
    size_t step;
    uint32_t operand;                  // among those of the step's op
    std::vector<int64_t> positions{};  // row-major and ascending
  };
  struct Answers {
    std::vector<double> values;
    std::vector<double> bounds;  // negative where the op gives none
  };

  /// The call is as an op's `reference` gets it, and must outlive this.
  StepReferences(const core::Op& op, const AicfCall& call, AicfPrecision precision, size_t threads);

  /// Which step gives an out or in-out operand of the fused op, and as which of its own.
  [[nodiscard]] Question source_of(uint32_t operand) const;
  [[nodiscard]] Question output_of(size_t step) const;
  [[nodiscard]] bool reads(size_t step, size_t earlier) const;

  /// What a step gives. It is dense, and holds what was last stored there.
  [[nodiscard]] TensorDesc result(size_t step);
  /// The multiply-adds that one element of it takes.
  [[nodiscard]] double work_per_element(size_t step) const;
  /// Those of all the steps.
  [[nodiscard]] double work() const;

  [[nodiscard]] Answers ask(const Question& question) const;

 private:
  [[nodiscard]] size_t value_of(size_t step) const {
    return expansion_.decomposition.steps[step].outputs[0];
  }

  const core::Op* op_;
  const void* attr_;
  AicfPrecision precision_;
  size_t threads_;
  core::Expansion expansion_;
  std::vector<std::vector<std::byte>> storage_;  // by step
  std::vector<void*> data_;                      // by value
};

}  // namespace aicf::harness
