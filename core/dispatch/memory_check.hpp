// What a problem cannot settle, and each call must: where its tensors lie.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "core/overlap.hpp"
#include "core/problem.hpp"
#include "core/request.hpp"

namespace aicf::core {

/// The data pointer of each of an op's inputs, and then of each of its outputs.
using Addresses = std::array<void*, kMaxOperands>;

class MemoryCheck {
 public:
  explicit MemoryCheck(const Problem& problem);

  /// Throws INVALID_ARGUMENT if a tensor with elements has no data, or one that is written shares
  /// memory with another that is not the very same view. The request is of that problem.
  void operator()(const RequestView& request) const;

  /// Whether tensors at these addresses alias as the problem has it, and otherwise lie well apart.
  [[nodiscard]] bool plainly_passes(const Addresses& addresses) const {
    for (const auto& [input, output] : aliases_) {
      if (addresses[input] != addresses[output]) return false;
    }
    for (const Pair& pair : pairs_) {
      if (pair.extents_meet(addresses[pair.written], addresses[pair.other])) return false;
    }
    return true;
  }

 private:
  struct Pair {
    size_t written;
    size_t other;
    uintptr_t nearest;  // the least distance between the two addresses at which the extents meet
    uintptr_t width;    // the number of distances at which they do

    [[nodiscard]] bool extents_meet(const void* written_data, const void* other_data) const {
      const uintptr_t distance =
          reinterpret_cast<uintptr_t>(other_data) - reinterpret_cast<uintptr_t>(written_data);
      return distance - nearest < width;
    }
  };

  std::vector<size_t> with_elements_;
  std::vector<Pair> pairs_;
  std::vector<std::pair<size_t, size_t>> aliases_;
};

}  // namespace aicf::core
