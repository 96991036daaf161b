#include "core/dispatch/memory_check.hpp"

#include <fmt/core.h>

#include "core/model/inference.hpp"

namespace aicf::core {

MemoryCheck::MemoryCheck(const Problem& problem) {
  const Op& op = problem.op();
  std::vector<Extent> extents(op.operand_count());
  for (uint32_t slot = 0; slot < extents.size(); ++slot) {
    if (!problem.operand(slot)) continue;
    const TensorDesc tensor = formats::describe(*problem.operand(slot), nullptr, {});
    extents[slot] = *extent_of(ByteView(tensor, packed_size(op, slot, tensor)).get());
    if (!extents[slot].empty()) with_elements_.push_back(slot);
  }
  const auto is_written = [&](size_t slot) { return op.operand(slot).role != AICF_ROLE_IN; };
  for (const uint32_t written : with_elements_) {
    if (!is_written(written)) continue;
    for (const uint32_t other : with_elements_) {
      // An aliased input is an output's view, so that output's hazards stand for it.
      const bool aliased = (problem.aliased_inputs() >> other & 1) != 0;
      if (aliased && problem.memory_of(other) == problem.memory_of(written)) {
        hazards_.push_back({written, other, 1, UINTPTR_MAX});
      }
      if (aliased || (is_written(other) && other >= written)) continue;
      const int64_t nearest = extents[written].begin - extents[other].end + 1;
      const int64_t width = extents[written].end - extents[other].begin - nearest;
      hazards_.push_back(
          {written, other, static_cast<uintptr_t>(nearest), static_cast<uintptr_t>(width)});
    }
  }
}

void MemoryCheck::operator()(const RequestView& request) const {
  const Op& op = request.op();
  const auto tensors = request.tensors();
  for (const size_t slot : with_elements_) {
    if (tensors[slot]->data != nullptr) continue;
    refuse(op, fmt::format("{} has elements, but its data is null", op.operand(slot).name));
  }
  for (const Hazard& hazard : hazards_) {
    const TensorDesc& written = *tensors[hazard.written];
    const TensorDesc& other = *tensors[hazard.other];
    if (!hazard.is_met(written.data, other.data)) continue;
    if (!overlap(written, ByteView(other, packed_size(op, hazard.other, other)).get())) continue;
    refuse(op, fmt::format("{} is written, but partly overlaps {}", op.operand(hazard.written).name,
                           op.operand(hazard.other).name));
  }
}

}  // namespace aicf::core
