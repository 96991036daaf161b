#include "harness/data/buffers.hpp"
#include "core/model/overlap.hpp"
#include "formats/op_facts.hpp"

namespace aicf::harness {
namespace {

bool same_view(const TensorDesc& left, const TensorDesc& right) {
  if (left.dtype != right.dtype || left.alignment != right.alignment ||
      !std::ranges::equal(base::shape_of(left), base::shape_of(right))) {
    return false;
  }
  for (int dim = 0; dim < left.ndim; ++dim) {
    if (left.shape[dim] > 1 && left.stride[dim] != right.stride[dim]) return false;
  }
  return true;
}

}  // namespace

Buffers::Buffers(const core::Op& definition, const AicfCall& problem, size_t guard)
    : definition_(&definition),
      problem_(problem),
      slots_(problem.num_inputs + problem.num_outputs) {
  const AicfOpDesc& op = definition.descriptor();
  for (uint32_t index = 0, slot = 0; index < op.num_operands; ++index) {
    const AicfOperandDesc& operand = *op.operands[index];
    if (operand.role == AICF_ROLE_OUT) continue;
    const uint32_t input = slot++;
    if (input >= problem.num_inputs || problem.inputs[input] == nullptr) continue;
    const bool aliased = (problem.aliased_inputs >> input & 1) != 0;
    const size_t buffer = place(operand, *problem.inputs[input], aliased, guard);
    if (const AicfFormatDesc* format =
            formats::find_format(op, input, problem.inputs[input]->format)) {
      const TensorDesc& tensor = buffers_[buffer].tensor;
      buffers_[buffer].format = format;
      buffers_[buffer].placement = Placement::of(
          core::ByteView(tensor, format->size(format->user_data, &tensor)).get(), guard);
    }
    if (aliased) shared_.push_back(buffer);
    if (!buffers_[buffer].input) buffers_[buffer].input = input;
    if (operand.role == AICF_ROLE_IN_OUT) buffers_[buffer].result = index;
    slots_[input] = buffer;
  }
  for (uint32_t index = 0, output = 0; index < op.num_operands; ++index) {
    if (op.operands[index]->role != AICF_ROLE_OUT) continue;
    const size_t buffer = place(*op.operands[index], *problem.outputs[output], true, guard);
    buffers_[buffer].result = index;
    slots_[problem.num_inputs + output++] = buffer;
  }
}

size_t Buffers::place(const AicfOperandDesc& operand, const TensorDesc& tensor, bool shared,
                      size_t guard) {
  const auto existing = std::ranges::find_if(shared_, [&](size_t buffer) {
    return shared && !buffers_[buffer].result && same_view(buffers_[buffer].tensor, tensor);
  });
  if (existing != shared_.end()) return *existing;
  buffers_.push_back({&operand, tensor, Placement::of(tensor, guard)});
  buffers_.back().tensor.data = nullptr;
  return buffers_.size() - 1;
}

Binding::Binding(const Buffers& layout, std::span<std::byte* const> bases)
    : tensors_(layout.slots().size()), pointers_(tensors_.size()), call_(layout.problem()) {
  for (size_t slot = 0; slot < tensors_.size(); ++slot) {
    const std::optional<size_t> buffer = layout.slots()[slot];
    if (!buffer) continue;
    std::byte* base = bases[*buffer];
    tensors_[slot] =
        slot < call_.num_inputs ? *call_.inputs[slot] : *call_.outputs[slot - call_.num_inputs];
    tensors_[slot].data =
        base != nullptr ? base + layout.buffers()[*buffer].placement.origin : nullptr;
    pointers_[slot] = &tensors_[slot];
  }
  call_.inputs = pointers_.data();
  call_.outputs = pointers_.data() + call_.num_inputs;
}

Binding Binding::for_op(const Buffers& layout, std::span<std::byte* const> bases) {
  Binding binding(layout, bases);
  for (size_t slot = 0; slot < binding.tensors_.size(); ++slot) {
    binding.tensors_[slot].device = {AICF_DEVICE_CPU, 0};
    if (slot >= binding.call_.num_inputs) binding.tensors_[slot].data = nullptr;
  }
  return binding;
}

}  // namespace aicf::harness
