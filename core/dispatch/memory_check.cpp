#include "core/dispatch/memory_check.hpp"

#include <fmt/core.h>

namespace aicf::core {

MemoryCheck::MemoryCheck(const Problem& problem) {
  const Op& op = problem.op();
  std::vector<Extent> extents(op.operand_count());
  for (size_t slot = 0; slot < extents.size(); ++slot) {
    if (!problem.operand(slot)) continue;
    extents[slot] = *extent_of(formats::describe(*problem.operand(slot), nullptr, {}));
    if (!extents[slot].empty()) with_elements_.push_back(slot);
  }
  const auto is_written = [&](size_t slot) { return op.operand(slot).role != AICF_ROLE_IN; };
  for (const size_t written : with_elements_) {
    if (!is_written(written)) continue;
    for (const size_t other : with_elements_) {
      // An aliased input is an output's view, so that output's pairs stand for it.
      const bool aliased = (problem.aliased_inputs() >> other & 1) != 0;
      if (aliased || (is_written(other) && other >= written)) continue;
      const int64_t nearest = extents[written].begin - extents[other].end + 1;
      const int64_t width = extents[written].end - extents[other].begin - nearest;
      pairs_.push_back(
          {written, other, static_cast<uintptr_t>(nearest), static_cast<uintptr_t>(width)});
    }
  }
}

void MemoryCheck::refuse_null(const RequestView& request, size_t slot) {
  refuse(request.op(),
         fmt::format("{} has elements, but its data is null", request.op().operand(slot).name));
}

void MemoryCheck::look_closely(const RequestView& request, const Pair& pair) {
  if (!overlap(*request.tensors()[pair.written], *request.tensors()[pair.other])) return;
  const Op& op = request.op();
  refuse(op, fmt::format("{} is written, but partly overlaps {}", op.operand(pair.written).name,
                         op.operand(pair.other).name));
}

}  // namespace aicf::core
