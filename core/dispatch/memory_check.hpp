// What a problem cannot settle, and each call must: where its tensors lie.
#pragma once

#include <cstdint>
#include <vector>

#include "core/overlap.hpp"
#include "core/problem.hpp"
#include "core/request.hpp"

namespace aicf::core {

class MemoryCheck {
 public:
  explicit MemoryCheck(const Problem& problem);

  /// Throws INVALID_ARGUMENT if a tensor with elements has no data, or one that is written shares
  /// memory with another that is not the very same view. The request is of that problem.
  void operator()(const RequestView& request) const {
    const auto tensors = request.tensors();
    for (const size_t slot : with_elements_) {
      if (tensors[slot]->data == nullptr) refuse_null(request, slot);
    }
    for (const Pair& pair : pairs_) {
      const uintptr_t apart = reinterpret_cast<uintptr_t>(tensors[pair.other]->data) -
                              reinterpret_cast<uintptr_t>(tensors[pair.written]->data);
      if (apart - pair.nearest < pair.width) look_closely(request, pair);
    }
  }

 private:
  /// Two extents meet when their data pointers are apart by `nearest` plus less than `width`.
  struct Pair {
    size_t written;
    size_t other;
    uintptr_t nearest;
    uintptr_t width;
  };

  [[noreturn]] static void refuse_null(const RequestView& request, size_t slot);
  static void look_closely(const RequestView& request, const Pair& pair);

  std::vector<size_t> with_elements_;
  std::vector<Pair> pairs_;
};

}  // namespace aicf::core
