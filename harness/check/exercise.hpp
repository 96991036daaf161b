// One problem with one set of inputs, and the judgement of what a launch made of them.
#pragma once

#include <optional>
#include <vector>

#include "core/model/problem.hpp"
#include "harness/check/report.hpp"
#include "harness/check/rig.hpp"

namespace aicf::harness {

class Exercise {
 public:
  Exercise(core::Problem problem, size_t guard, const DataOptions& data, AicfPrecision precision);
  Exercise(const Exercise&) = delete;
  Exercise& operator=(const Exercise&) = delete;

  [[nodiscard]] const core::Problem& problem() const { return problem_; }
  [[nodiscard]] const Buffers& layout() const { return layout_; }
  [[nodiscard]] const HostData& data() const { return data_; }

  /// Otherwise the first `judge` does. `share` is of the usual number of samples.
  void consult_reference(double share = 1) const;

  /// The first of: a write outside the results, a changed input, a wrong value.
  [[nodiscard]] std::optional<Finding> judge(const Snapshot& snapshot) const;
  /// The first two alone.
  [[nodiscard]] std::optional<Finding> judge_memory(const Snapshot& snapshot) const;
  /// Whether the errors are small, and would be right for a kernel that computed in bf16.
  [[nodiscard]] bool is_merely_imprecise(const Snapshot& snapshot) const;
  /// Whether the results have the same bits in both, any NaN being as good as another.
  [[nodiscard]] bool same_results(const Snapshot& one, const Snapshot& other) const;
  /// Whether the results are still as Rig::load left them.
  [[nodiscard]] bool is_untouched(const Snapshot& snapshot) const;

 private:
  [[nodiscard]] std::optional<Finding> judge_memory(size_t buffer, const Snapshot& snapshot) const;
  [[nodiscard]] std::optional<Finding> judge_values(const Expected& expected,
                                                    const Snapshot& snapshot) const;

  [[nodiscard]] std::optional<Finding> ask_validator(const Snapshot& snapshot) const;

  core::Problem problem_;
  core::CallFrame frame_;
  Buffers layout_;
  HostData data_;
  uint64_t seed_;
  AicfPrecision precision_;
  mutable std::vector<Expected> expected_;
};

}  // namespace aicf::harness
