// A problem's operands on its device: seeded noise, or the .npy files that it names.
#pragma once

#include <memory>
#include <vector>

#include "core/model/problem.hpp"
#include "harness/data/test_data.hpp"

namespace aicf::harness {

/// The problem must outlive this, and its device be current throughout.
class Operands {
 public:
  Operands(const core::Problem& problem, uint64_t seed, size_t copies = 1);

  /// Enough copies that inputs have left the L2 cache before they are used again.
  static size_t copies_past_cache(const core::Problem& problem);

  [[nodiscard]] TestData& data() const { return *data_; }
  /// The problem's call with one copy's tensors, ready but for state, workspace and stream.
  [[nodiscard]] AicfCall call(size_t copy) const;
  /// A request for dispatch on the first copy.
  [[nodiscard]] AicfRequest request() const;

  /// Whether a launch changes what the next one on the same copy reads.
  [[nodiscard]] bool updates_in_place() const;
  /// Gives every copy its first contents. Returns whether that changed a read-only input of `copy`.
  bool repair(size_t copy, Stream stream);

 private:
  [[nodiscard]] bool is_written(size_t input) const;
  [[nodiscard]] std::vector<size_t> input_hashes(size_t copy, Stream stream) const;

  const core::Problem* problem_;
  core::CallFrame frame_;
  std::unique_ptr<TestData> data_;
};

}  // namespace aicf::harness
