// What a problem cannot settle, and each call must: where its tensors lie.
#pragma once

#include <cstdint>
#include <vector>

#include "core/model/overlap.hpp"
#include "core/model/problem.hpp"
#include "core/model/request.hpp"

namespace aicf::core {

class MemoryCheck {
 public:
  explicit MemoryCheck(const Problem& problem);

  /// Throws INVALID_ARGUMENT if a tensor with elements has no data, or one that is written shares
  /// memory with another that is not the very same view. The request is of that problem.
  void operator()(const RequestView& request) const;

  /// A range of distances between two operands' addresses that calls for a closer look: those at
  /// which their extents meet, or for an aliased input, all but zero.
  struct Hazard {
    uint32_t written;
    uint32_t other;
    uintptr_t nearest;
    uintptr_t width;

    [[nodiscard]] bool is_met(const void* written_data, const void* other_data) const {
      const uintptr_t distance =
          reinterpret_cast<uintptr_t>(other_data) - reinterpret_cast<uintptr_t>(written_data);
      return distance - nearest < width;
    }
  };
  [[nodiscard]] const std::vector<Hazard>& hazards() const { return hazards_; }

 private:
  std::vector<uint32_t> with_elements_;
  std::vector<Hazard> hazards_;
};

}  // namespace aicf::core
